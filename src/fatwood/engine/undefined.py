"""Names the project's own symbols that a link left undefined.

Such a link succeeds, and it must: a library that was loaded earlier with RTLD_GLOBAL may supply them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from fatwood import console
from fatwood.faults.symbols import demangle, library_of

# Python's, and those of the libraries that torch has loaded by then.
FOUND_AT_IMPORT = re.compile(r"_*Py|cu(?:blas|sparse|solver|dnn|fft|rand)[A-Z]|nccl[A-Z]|omp_|GOMP_")
_MOST_NAMED = 5


def own_symbols(undefined: Iterable[str]) -> list[str]:
    """Return the readable names of the symbols that belong to none of Python, torch, CUDA and the C++ runtime."""
    return [demangle(symbol) for symbol in undefined if not (FOUND_AT_IMPORT.match(symbol) or library_of(symbol))]


def warn(library: str, names: Sequence[str]) -> None:
    if not names:
        return
    listed = "; ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f"; and {len(names) - _MOST_NAMED} more"
    console.detail("warning", f"{library} uses what none of its sources or linked libraries defines: {listed}")
    console.detail("", "It won't load unless a library that is loaded before it, with RTLD_GLOBAL, supplies that.")
    console.detail("", "Otherwise a source or a library is missing, or a declaration differs from its definition.")
