"""What must be the same in a fast and a plain build: device code, strong exports, and the calls that do arithmetic.

Identical device code is not enough: a launcher that calls `pow` for `powf` hands the same kernel other numbers. Weak
symbols differ legitimately, as they follow the inline functions that a compiler happened to emit.
"""

from __future__ import annotations

import re

from fatwood.binary.fatbin import device_code
from fatwood.binary.library import read_library
from fatwood.errors import FatwoodError
from fatwood.fastpath.verify.kernels import device_differences
from fatwood.fastpath.verify.names import HASHED, readable

_LIBM = re.compile(
    r"(?:__|_ZGV\w+_)?c?(?:a?(?:sin|cos|tan)(?:h|pi)?|atan2|sincos|exp(?:2|10|m1)?|log(?:2|10|1p|b)?|pow|r?sqrt|cbrt|hypot"
    r"|erfc?|[lt]gamma|floor|ceil|trunc|l*round|l*rint|nearbyint|f(?:abs|dim|ma|max|min|mod|rexp)|remainder|remquo|modf"
    r"|ldexp|scalbn|nextafter|copysign|[jy][01n])[fl]?(?:_finite)?"
)
_OPERATOR = re.compile(r"_ZN2at(?:4_ops|6native)")


def differences(fast: str, plain: str, cuobjdump: str | None) -> list[str]:
    found = []
    for what, read in (("exports", _strong_exports), ("calls", _arithmetic_imports)):
        ours, theirs = read(fast), read(plain)
        found += [f"only the fast build {what} {readable(name)}" for name in sorted(ours - theirs)]
        found += [f"only the plain build {what} {readable(name)}" for name in sorted(theirs - ours)]
    if device_code(fast) != device_code(plain):
        found.append(f"the fast build has code for {device_code(fast)}, and the plain one for {device_code(plain)}")
    elif device_code(fast):
        if cuobjdump is None:
            raise FatwoodError(
                "the check needs cuobjdump, which this toolkit lacks: pip install nvidia-cuda-cuobjdump."
            )
        found += device_differences(fast, plain, cuobjdump)
    return found


def _strong_exports(path: str) -> set[str]:
    exports = read_library(path).exports
    return {symbol.name for symbol in exports if symbol.binding == "global" and not HASHED.search(symbol.name)}


def _arithmetic_imports(path: str) -> set[str]:
    imports = read_library(path).imports
    return {item.name for item in imports if _LIBM.fullmatch(item.name) or _OPERATOR.match(item.name)}
