"""Restores shuffles and votes without `_sync`, which CUDA has lacked since compute capability 7.0.

This is a remedy from the catalogue of faults, not a rule: it follows an error of nvcc or ptxas. This module supplies
the declarations of the shuffles, and `compilers.pascal_ptx` makes ptxas accept their instructions.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from fatwood.model.flags.warps import PASCAL_FLAG, SHUFFLES_HEADER
from fatwood.repair.model import CompileUnit

TITLE = "Warp intrinsics without `_sync`"
DESCRIPTION = """\
`__shfl`, `__shfl_up`, `__shfl_down`, `__shfl_xor`, `__any`, `__all` and `__ballot`, and `shfl` and `vote` without `.sync`
in inline PTX, rely on the threads of a warp running together. From compute capability 7.0 they don't, and no mask for
the `_sync` forms is right in every place. So when nvcc or ptxas refuses them, fatwood declares the shuffles as CUDA did,
keeps the old instructions, and sets the target of that file's PTX to `sm_60`. ptxas then compiles it for each of your
architectures with the old scheduling, as it does for NVIDIA's `-arch=compute_60 -code=sm_90`, which CUDA 13 no longer
takes. Embedded PTX has the same target. Other files are compiled as usual.

The build stops, with the reason and the fix, if such a file also has one of these:

- an instruction of 7.0 or later, which may come from a header: bfloat16, atomics on `half`, CUB's reductions of integers,
  or `tanhf` under `--use_fast_math`;
- with `-rdc`, a device function that is visible to other files or is not inlined, or a call through a pointer;
- kernels of CUB or Thrust, since their host code tunes them by the PTX's target. Before CUDA 13, or with
  `-static-global-template-stub=false`, including a header that brings CUB's `EmptyKernel` is enough."""
NOT_IN_A_PATCH = "give its shuffles and votes their _sync forms, each with the mask of the threads that reach it"

# Each shuffle has its instruction's mode, the type of its second argument, and the bound of a lane within its segment.
_SHUFFLES = {
    "__shfl": ("idx", "int", 31),
    "__shfl_up": ("up", "unsigned", 0),
    "__shfl_down": ("down", "unsigned", 31),
    "__shfl_xor": ("bfly", "int", 31),
}
_TYPES = ("int", "unsigned", "float", "double", "long", "unsigned long", "long long", "unsigned long long")

# The host's pass still has CUDA's declarations.
_OPENING = """\
#pragma once
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
struct __half;
struct __half2;
template <typename T> struct __fatwood_half {};
template <> struct __fatwood_half<__half> { typedef __half type; };
template <> struct __fatwood_half<__half2> { typedef __half2 type; };
"""
_WORDS = """\
template <typename T> static __device__ __forceinline__ T __fatwood{name}(T value, int lane, int width) {{
  unsigned words[(sizeof(T) + 3) / 4] = {{}};
  memcpy(words, &value, sizeof(T));
  for (unsigned i = 0; i < (sizeof(T) + 3) / 4; i++)
    asm volatile("shfl.{mode}.b32 %0, %0, %1, %2;" : "+r"(words[i]) : "r"(lane), "r"((32 - width) << 8 | {bound}));
  memcpy(&value, words, sizeof(T));
  return value;
}}
"""
# These are the overloads that CUDA had, so that arguments convert as they did. As templates, they give way to a
# project's function with the same parameters.
_OVERLOAD = """\
template <{parameter}> static __device__ __forceinline__ {result} {name}({value} value, {lane} lane, int width = 32) {{
  return __fatwood{name}(value, lane, width);
}}
"""


def supplied(includes: Iterable[str]) -> dict[str, str]:
    """Return the text of each of a remedy's headers that is fatwood's own."""
    return {SHUFFLES_HEADER: _header()} if SHUFFLES_HEADER in includes else {}


def withdrawn(unit: CompileUnit) -> CompileUnit:
    """Return the unit without this remedy, which can't work without fatwood."""
    return replace(
        unit,
        flags=unit.flags.without(lambda item: item.words == (PASCAL_FLAG,)),
        prelude=tuple(piece for piece in unit.prelude if SHUFFLES_HEADER not in piece),
    )


def _header() -> str:
    forms = [("typename = void", name, name) for name in _TYPES]
    forms.append(("typename T", "typename __fatwood_half<T>::type", "T"))
    parts = [_OPENING]
    for name, (mode, lane, bound) in _SHUFFLES.items():
        parts += [f"#ifndef {name}\n", _WORDS.format(name=name, mode=mode, bound=bound)]
        for parameter, result, value in forms:
            parts.append(_OVERLOAD.format(parameter=parameter, result=result, name=name, value=value, lane=lane))
        parts.append("#endif\n")
    return "".join([*parts, "#endif\n"])
