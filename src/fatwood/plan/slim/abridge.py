"""Headers that nearly every extension needs, each without a part that few use and that costs seconds to read."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from collections.abc import Set as AbstractSet

from fatwood.cxx.edits import Edit, edited, line_marker
from fatwood.plan.slim.index import Index, is_signature
from fatwood.plan.slim.methods import SIGNATURES, TENSOR, with_named_methods
from fatwood.plan.slim.tables import LEFT_BY
from fatwood.source.file import Include, SourceFile
from fatwood.source.statements import statements, without_directives

_GUARD, _TENSOR_LISTS = "ATen/DeviceGuard.h", "ATen/core/IListRef.h"
_CLOCK, _INTRINSICS = "c10/util/ApproximateClock.h", "x86intrin.h"
_ACCESSORS = ("ATen/core/TensorAccessor.h", "torch/headeronly/core/TensorAccessor.h")
_STRIDES, _COLLAPSING = "ATen/cuda/detail/TensorInfo.cuh", "ATen/CollapseDims.h"
_COMPLEX = ("c10/util/complex.h", "c10/util/complex_math.h", "torch/headeronly/util/complex.h")
_NUMBER_TYPE = re.compile(r"(?:c10|torch/headeronly)/util/(?:Half|B?Float\d\w*)\.h")
_STREAMS = ("ostream", "iostream")

_CALLS_FOR_THRUST = re.compile(r"(?i:\w*(?:complex|thrust|cccl|libcu)\w*)|cub|CUB_\w+|__nv_fp\d\w*")
_CUDA_LIBRARIES = ("thrust/", "cub/", "cuda/")
_FUNCTION_BODY = re.compile(r"\)\s*(?:const\s*)?\{")
_PRINTING = re.compile(r"\boperator<<\(\s*std::ostream&[^(){};]*\)\s*\{")
_FOR_HOST = re.compile(r"std::(?:copy|swap)\b|CHECK|irange|IntArrayRef")
_HOST_MEMBER = re.compile(r"(?!.*(?:__device__|DEVICE|constexpr))[^(]*>::\w+\(.*", re.DOTALL)
_TIME_STAMP = "namespace c10 { inline unsigned long long __rdtsc() { return __builtin_ia32_rdtsc(); } }"
_SIZE_LISTS = """\
#include <cstdint>
namespace c10 {
template <class> class ArrayRef;
template <class> class HeaderOnlyArrayRef;
using IntArrayRef = ArrayRef<int64_t>;
using IntHeaderOnlyArrayRef = HeaderOnlyArrayRef<int64_t>;
}
namespace torch { namespace headeronly { using c10::IntHeaderOnlyArrayRef; } }
"""


def does_without(name: str, included: str, device_only: bool) -> bool:
    """Whether a needed header can be abridged so that it doesn't need this one of its includes."""
    for_host = (name in _ACCESSORS and included not in _ACCESSORS) or (name, included) == (_STRIDES, _COLLAPSING)
    return (name, included) == (_GUARD, _TENSOR_LISTS) or (device_only and for_host)


def abridged(
    index: Index,
    needed: Collection[str],
    words: AbstractSet[str],
    members: AbstractSet[str],
    device_only: bool,
    keeps: Callable[[str], bool],
) -> dict[str, str]:
    """The text of each. `words` are the project's, `members` torch's, and `keeps` tells the other headers that stay."""
    texts = {}

    def abridge(names: Collection[str], edits: Callable[[SourceFile], Iterator[Edit]], first: str = "") -> None:
        for name in names:
            if name in needed:
                file = index.source(name)
                texts[name] = first + line_marker(file.path) + edited(file.text, edits(file))

    if TENSOR in needed and SIGNATURES in needed:
        texts |= with_named_methods(index.source(TENSOR), index.source(SIGNATURES), words | members)
    if _TENSOR_LISTS not in needed:
        abridge([_GUARD], _without_tensor_lists)
    if not keeps(_INTRINSICS):
        abridge([_CLOCK], _without_intrinsics)
    if not any(map(keeps, _STREAMS)):
        abridge(list(filter(_NUMBER_TYPE.fullmatch, needed)), _without_printing)
    if device_only:
        abridge(_ACCESSORS, lambda file: _without_host_functions(file, keeps), _SIZE_LISTS)
        abridge([_STRIDES], _without_host_members)
    others = (index[name] for name in needed if name not in _COMPLEX and not is_signature(name))
    if not any(map(_CALLS_FOR_THRUST.fullmatch, words)) and not any(
        include.startswith(_CUDA_LIBRARIES) for header in others for include in header.foreign_includes
    ):
        abridge(_COMPLEX, _without_thrust)
    return texts


def _without_tensor_lists(file: SourceFile) -> Iterator[Edit]:
    """One overload of `device_of` brings in the JIT's types. A call of it then matches no other, and is an error."""
    code = without_directives(file)
    for statement in statements(code):
        if "ITensorListRef" in code[statement.start : statement.end]:
            yield Edit(file.path, statement.start, statement.end, "")


def _without_intrinsics(file: SourceFile) -> Iterator[Edit]:
    """It reads thousands of them for the sake of one."""
    for include in file.includes:
        if include.name == _INTRINSICS:
            yield _in_place_of(file, include, f"#include <{LEFT_BY[_INTRINSICS]}>\n{_TIME_STAMP}")


def _without_printing(file: SourceFile) -> Iterator[Edit]:
    """For device code, which can't call `operator<<`. The C headers that the streams lead to stay."""
    for include in file.includes:
        if include.name in _STREAMS:
            yield _in_place_of(file, include, "#include <iosfwd>\n#include <cstdio>\n#include <cstdlib>")
    for opening in _PRINTING.finditer(file.code):
        if closing := file.closing(opening.end() - 1):
            yield Edit(file.path, opening.end() - 1, closing + 1, ";")


def _in_place_of(file: SourceFile, include: Include, text: str) -> Edit:
    return Edit(file.path, file.text.rindex("#", 0, include.start), include.end, text)


def _without_host_functions(file: SourceFile, keeps: Callable[[str], bool]) -> Iterator[Edit]:
    """Kernels only index an accessor. To use one of its functions for the host is then an error."""
    for include in file.includes:
        if not keeps(include.name):
            yield _in_place_of(file, include, "")
    for opening in _FUNCTION_BODY.finditer(file.code):
        closing = file.closing(opening.end() - 1)
        if closing and _FOR_HOST.search(file.code, opening.end(), closing):
            yield Edit(file.path, opening.end(), closing, 'static_assert(sizeof(*this) == 0, "for the host");')


def _without_host_members(file: SourceFile) -> Iterator[Edit]:
    """Those that are defined after their class, which bring in torch's exceptions and with them strings and streams."""
    code = without_directives(file)
    for statement in statements(code):
        if statement.body and _HOST_MEMBER.fullmatch(code, statement.start, statement.body):
            yield Edit(file.path, statement.start, statement.end, "")


def _without_thrust(file: SourceFile) -> Iterator[Edit]:
    """As a `.cpp` file sees them. Only arithmetic on complex numbers could tell, and the project names none."""
    for name in re.finditer(r"\b__CUDACC__\b", file.code):
        yield Edit(file.path, *name.span(), "FATWOOD_NEEDS_THRUST")
