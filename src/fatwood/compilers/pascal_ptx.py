"""Marks PTX that has shuffles or votes without `.sync` as written for Pascal, the last GPUs that had them.

ptxas then schedules the threads of a warp together on any newer GPU, as it does for `-arch=compute_60 -code=sm_90`. No
mask can do that: the active threads may be fewer than the author relied on, and the whole warp may never arrive.
"""

from __future__ import annotations

import re

_FIRST_WITHOUT = 70
_TARGET = re.compile(r"^(\.target\s+)sm_(\d+)[a-z]?", re.MULTILINE)
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_WITHOUT_SYNC = re.compile(r"(?<![\w$%.])(?:shfl|vote)(?:\.(?!sync\b)\w+)+\s")
# An atomic with no ordering named is relaxed. Pascal has only that spelling.
_RELAXED = re.compile(r"(?<![\w$%.])(atom|red)\.relaxed(?=\.)")
# cuda_fp16.h rounds two floats to half2 with one instruction from 8.0, and with these three before.
_PAIR = re.compile(r"(?<=[{;])\s*cvt\.rn\.f16x2\.f32\s+(%\w+),\s*(%?\w+),\s*(%?\w+);")
_PAIR_IN_STEPS = (
    r"{ .reg .f16 __high, __low; cvt.rn.f16.f32 __high, \2; cvt.rn.f16.f32 __low, \3; mov.b32 \1, {__low, __high}; }"
)
_KERNEL = re.compile(r"\.entry\s+([\w$]+)")
_FUNCTION = re.compile(r"\.func\s*(?:\([^()]*\)\s*)?([\w$]+)")
_RUNTIME_FUNCTION = re.compile(r"vprintf|malloc|free|__assertfail|__internal_\w+")
_CUB_KERNEL = re.compile(r"_ZN(?:\d+\w+?)??(?:3cub|6thrust)\d")


class Unsupported(Exception):
    """The file has something that would go wrong under Pascal's scheduling. The text follows the word "also"."""


def for_pascal(ptx: str, *, relocatable: bool, private_stubs: bool) -> str:
    """Return the PTX with its target lowered. PTX that ptxas takes as it is comes back unchanged.

    `private_stubs` says that no other file can launch this file's instances of a kernel template.
    """
    code = _NOT_CODE.sub(" ", ptx)
    target = _TARGET.search(code)
    if not target or int(target[2]) < _FIRST_WITHOUT or not _WITHOUT_SYNC.search(code):
        return ptx
    if relocatable and _has_calls(code):
        raise Unsupported("has relocatable device functions, which may be linked to code with the newer scheduling")
    if _tunes_by_target(code, private_stubs):
        raise Unsupported("holds kernels of CUB or Thrust, whose host code would tune them for the wrong GPU")
    respelled = _PAIR.sub(_PAIR_IN_STEPS, _RELAXED.sub(r"\1", ptx))
    return _TARGET.sub(r"\1sm_60", respelled, count=1)


def _has_calls(code: str) -> bool:
    """Return whether a call may cross into another file. nvlink joins code of both schedulings without a warning."""
    return ".callprototype" in code or not all(map(_RUNTIME_FUNCTION.fullmatch, _FUNCTION.findall(code)))


def _tunes_by_target(code: str, private_stubs: bool) -> bool:
    """Return whether the file has kernels of CUB or Thrust that a lower target would break.

    CUB's host code chooses block sizes by the target of its EmptyKernel, while the kernels chose theirs by
    `__CUDA_ARCH__`. CUB's headers put EmptyKernel into every file, where it is harmless if no other file can ask about
    it.
    """
    kernels = filter(_CUB_KERNEL.match, _KERNEL.findall(code))
    return any("EmptyKernel" not in name or not private_stubs for name in kernels)
