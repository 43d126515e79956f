"""Compares what two libraries do when they are loaded, to find a static initializer that is lost or runs twice.

Each file's initializers are merged into one function, along with those of its headers, which may rightly differ. So an
initializer is known by the project's variables that it touches, and by the C functions that it calls.
"""

from __future__ import annotations

import re
from collections import Counter

from fatwood.fastpath.verify.host_code import HostCode, Symbol
from fatwood.fastpath.verify.names import is_generated, is_own, readable

_MERGED = re.compile(r"_GLOBAL__(?:sub_)?I_|__static_initialization_and_destruction|__cxx_global_var_init")
_COUNTER = re.compile(r"_?\d+$")  # Macros number their variables with __COUNTER__, which the headers advance.
_TIMES = {0: "none", 1: "one"}


def initializer_differences(fast: HostCode, plain: HostCode, device_names: set[str]) -> list[str]:
    """Return a sentence for each symbol that the two builds use in a different number of initializers."""
    ours, theirs = _uses(fast, device_names), _uses(plain, device_names)
    return [
        f"static initializers that use {name}: {_TIMES.get(ours[name], ours[name])} in the fast build, "
        f"and {_TIMES.get(theirs[name], theirs[name])} in the plain one"
        for name in sorted({*ours, *theirs})
        if ours[name] != theirs[name]
    ]


def _uses(code: HostCode, device_names: set[str]) -> Counter[str]:
    """Count for each of the project's variables, and each imported C function, how many initializers use it."""

    def callees(function: Symbol) -> list[Symbol]:
        calls = code.calls(function)
        return [item for item in calls if _MERGED.search(item.name) or is_own(item.name)]

    uses: Counter[str] = Counter()
    for initializer in code.initializers():
        if is_generated(initializer.name) and not _MERGED.search(initializer.name):
            continue
        functions = code.reachable(initializer, callees)
        targets = {item.target for function in functions for item in code.instructions(function) if item.target}
        names = (readable(target.name) for target in targets if _is_evidence(target))
        uses.update(_COUNTER.sub("", name) for name in names if name not in device_names)
    return uses


def _is_evidence(symbol: Symbol) -> bool:
    """Return whether both builds are sure to keep a use of this symbol.

    A function of the library itself may be inlined in one build only, and a constant may be folded.
    """
    is_import = not symbol.address and symbol.is_function and not symbol.name.startswith("_Z")
    return is_own(symbol.name) and (is_import or symbol.is_writable)
