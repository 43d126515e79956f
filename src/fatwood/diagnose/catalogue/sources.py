"""Code that was right for an older torch, CUDA or gcc."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fatwood.diagnose.catalogue.msvc_sources import FIXED_WIDTH
from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Facts, Fault, Rank, Sign, says
from fatwood.diagnose.finding import Remedy
from fatwood.diagnose.headers import header_for
from fatwood.diagnose.wordings import UNDECLARED, missing_header, qualified, undeclared, undefined_symbol

_IN_A_COPY = "makes that change in a copy of the sources."
_CCCL3 = {
    "cub::Sum": "cuda::std::plus<>",
    "cub::Max": "cuda::maximum<>",
    "cub::Min": "cuda::minimum<>",
    "cub::Equality": "cuda::std::equal_to<>",
    "cub::Inequality": "cuda::std::not_equal_to<>",
    "cub::Difference": "cuda::std::minus<>",
    "cub::Division": "cuda::std::divides<>",
    "cub::TransformInputIterator": "thrust::transform_iterator",
    "cub::CountingInputIterator": "thrust::counting_iterator",
    "cub::ConstantInputIterator": "thrust::constant_iterator",
    "cub::DiscardOutputIterator": "thrust::discard_iterator",
    "cub::LaneId": "cuda::ptx::get_sreg_laneid",
    "cub::CTA_SYNC": "__syncthreads",
    "cub::WARP_SYNC": "__syncwarp",
    "cub::FpLimits": "cuda::std::numeric_limits",
    "thrust::identity": "cuda::std::identity",
    "thrust::optional": "cuda::std::optional",
    "thrust::unary_function": "a plain struct",
    "thrust::binary_function": "a plain struct",
}
_OLD_DEVICE_FIELDS = "clockRate|memoryClockRate|computeMode|deviceOverlap|kernelExecTimeoutEnabled|maxTexture1DLinear"
# Names that the standard library has only from C++17 or C++20, and that torch's headers use.
_NEWER_STD = (
    r"std::(optional|nullopt(_t)?|variant|string_view|basic_string_view|byte|void_t|conjunction|invoke_result(_t)?"
    r"|is_\w+_v|in_place(_t)?|enable_if_t|decay_t|index_sequence|make_unique|bool_constant|span|remove_cvref_t)"
)


def _lacks_its_header(clue: Clue) -> bool:
    name = qualified(clue.fact)
    elsewhere = (clue.windows and re.fullmatch(FIXED_WIDTH.replace("_", ""), name.replace("_", ""))) or (
        clue.in_library and not (clue.leads and clue.like("file", ".*/(torch|pybind11)/.*") and _is_c_name(name))
    )
    return bool(header_for(name)) and clue.trusted and not elsewhere and not clue.precedes("^indevicecode", 12)


def _is_c_name(name: str) -> bool:
    return header_for(name.removeprefix("std::")) in ("cstdint", "cstddef", "cfloat", "climits")


def _includes(places: Sequence[Facts]) -> Remedy | None:
    names = {header_for(name): name for name in reversed([qualified(facts) for facts in places]) if header_for(name)}
    headers = tuple(sorted(names))
    note = "; ".join(f"<{header}> included, for {names[header]}" for header in headers)
    return Remedy(note, includes=headers) if headers else None


def _named(facts: Facts) -> dict[str, str]:
    name = qualified(facts)
    return {"name": name, "include": header_for(name), "instead": _CCCL3.get(name, "")}


FAULTS = (
    Fault(
        "cxx-standard-too-low",
        signs=[
            says(
                "C++{needed:number} or later compatible compiler is required",
                "error<:|> You need C++{needed:number} to compile PyTorch",
                "error<:|> ...<CUB|Thrust|libcu++|CCCL> requires at least C++<|C++>{needed:number}",
                "This file requires compiler and library support for the ISO C++ 20{needed:number}",
            ),
            undeclared(_NEWER_STD, lambda clue: clue.leads and clue.like("file", ".*torch/include/.*")),
        ],
        rank=Rank.SWEEPING,
        cause="The project pins an older C++ standard than torch[[ {torch}]] needs[[, which is C++{needed}]]. Its own "
        "`-std` flag overrides torch's.",
        fix="In setup.py or the `load()` call, change the flag to `-std=c++{needed|17}` for both the C++ compiler and "
        "nvcc (`/std:c++{needed|17}` for cl), or remove it.",
        avoid="Installing a newer compiler, as the message seems to ask.",
        automatic="raises the standard.",
    ),
    Fault(
        "thc-removed",
        signs=[
            missing_header(r"(TH|THC|THNN|THCUNN)/.*|THC?\w*\.c?u?h"),
            undeclared(r"(at::)?(THC[A-Za-z]\w*|TH(Float|Long|Int|Double|Byte)\w+|THArgCheck|THError|THAssert)"),
            says("has no member <named|> <lazyInitCUDA|getTHCState>"),
        ],
        derive=lambda facts: {"name": facts("header") or facts("name")},
        cause="{place|The source} uses {name|THC}, from the TH and THC libraries that torch 1.11 removed.",
        fix="Include ATen/cuda/CUDAContext.h in place of THC/THC.h, and port the calls: `THCudaCheck` to "
        "`C10_CUDA_CHECK`, `THCCeilDiv` to `at::ceil_div`, `THCudaMalloc` to "
        "`c10::cuda::CUDACachingAllocator::raw_alloc`.",
        avoid="Going back to a torch that is too old for your GPU.",
        automatic="supplies the headers and the common calls.",
    ),
    Fault(
        "at-check-removed",
        signs=[undeclared("AT_CHECK"), undefined_symbol("AT_CHECK")],
        cause="{place|The source} uses AT_CHECK, which torch 1.5 removed.",
        fix="Replace `AT_CHECK` with `TORCH_CHECK`, or compile with `-DAT_CHECK=TORCH_CHECK`.",
        avoid="The compiler's suggestion of DCHECK. Going back to an old torch.",
        automatic="supplies the macro.",
    ),
    Fault(
        "dispatch-tensor-type",
        signs=[
            says(
                "<no suitable conversion function from|cannot convert|no viable conversion from|could not convert>"
                "...DeprecatedTypeProperties...to ...ScalarType",
                "C2664: ...scalar_type(...DeprecatedTypeProperties",
            ),
            says("no matching function for call to scalar_type", when=lambda c: c.precedes("deprecatedtypeprop", 900)),
        ],
        cause="{place|The source} passes `tensor.type()` to an AT_DISPATCH macro, which torch[[ {torch}]] no longer "
        "accepts.",
        fix="Pass `tensor.scalar_type()` to the AT_DISPATCH macros.",
        avoid="Changing the CUDA version.",
        automatic=_IN_A_COPY,
    ),
    Fault(
        "missing-transitive-include",
        signs=[Sign(UNDECLARED, _lacks_its_header)],
        derive=_named,
        remedy=_includes,
        cause="{place|The source} uses {name|a name} without including {include|its header}. Other headers used to "
        "bring it in, and those of this CUDA[[ {cuda}]] or compiler don't.",
        fix="Add `#include <{include|HEADER}>` at the top of {file|that file}.",
        avoid="Concluding that the project can't work with this CUDA.",
        automatic="includes the header.",
    ),
    Fault(
        "cccl3-removed-api",
        signs=[undeclared("|".join(_CCCL3))],
        derive=_named,
        cause="{place|The source} uses {name|a part of CUB or Thrust}, which CCCL 3 removed. CUDA 13 comes with CCCL "
        "3.",
        fix="Replace it with {instead|its cuda::std or thrust counterpart}, or build with CUDA 12 and a torch to "
        "match.",
        automatic="supplies the common names.",
    ),
    Fault(
        "cuda-api-removed",
        signs=[
            undeclared(r"cuda(Bind|Unbind)Texture\w*|cudaThreadSynchronize"),
            says("error: {name:word}texture is not a template"),
            says(
                "cudaDeviceProp has no member <named|> {name:word}", when=lambda c: c.like("name", _OLD_DEVICE_FIELDS)
            ),
        ],
        cause="{place|The source} uses {name|a part of CUDA}, which CUDA[[ {cuda}]] has removed.",
        fix="Port it: texture objects for texture references, "
        "`cudaDeviceGetAttribute` for the old cudaDeviceProp fields.",
        automatic="supplies the device fields.",
    ),
    Fault(
        "atomicadd-redefined",
        signs=[says("function atomicAdd(double *, double) has already been defined")],
        cause="{place|The project} defines atomicAdd for double, which CUDA has itself for architecture 6.0 and later.",
        fix="Put the project's definition under `#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600`.",
        automatic=_IN_A_COPY,
    ),
)
