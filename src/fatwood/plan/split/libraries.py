"""Leaves other libraries' headers out of a `.cu` file, or out of the half of one that doesn't use them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable

from fatwood.cxx.edits import Edit, edited
from fatwood.flags.options import values
from fatwood.plan.model import InDoubt
from fatwood.plan.split.spaces import Macros
from fatwood.request import Flags
from fatwood.source.closure import Closure
from fatwood.source.file import WORD, SourceFile
from fatwood.source.mentions import words_in
from fatwood.source.statements import without_directives

Unused = Callable[[str], bool]  # of an included name

# Headers that only nvcc can compile, each with the names that call for it.
_FOR_NVCC = {
    r"thrust/.*": r"thrust|THRUST_\w+",
    r"cub/.*": r"cub|Cub\w+|CUB_\w+",
    r"cooperative_groups.*": r"cooperative_groups",
    r"mma\.h|cuda_pipeline.*|cuda_awbarrier.*": r"nvcuda|__pipeline_\w+",
}
NVCC_NAMESPACES = frozenset({"thrust", "cub", "cooperative_groups", "nvcuda"})
_HALF_TYPES = r"|\w*half\w*|\w*bfloat16\w*|cu\w*Complex|cuC\w+"  # these headers bring those types along
_FOR_HOST = {
    r"(?:Python|struct(?:member|seq)|\w+object|datetime)\.h|(?:pybind11|numpy)/.*": r"_?Py[A-Z_]\w*|PY_\w+|py|pybind11",
    r"cublas.*": r"(?i:cublas)\w+" + _HALF_TYPES,
    r"cuda_(?:fp16|bf16)\.h": r"\w*(?:FP16|BF16)\w*" + _HALF_TYPES,
    r"cusparse.*|cusolver.*|cudnn.*|cudss.*": r"(?i:cusparse|cusolver|cudnn|cudss)\w+",
    r"omp\.h|fmt/.*|nlohmann/.*|\w+intrin\.h": r"omp_\w+|fmt|nlohmann",
}
# The C++ library's headers, apart from those for C's and a few light ones. nvcc includes <cmath> by itself.
_STANDARD = re.compile(r"(?!c(?:std|float|limits|math|assert|string|inttypes)|limits|type_traits|utility)[a-z_]+")
_LIGHT_STANDARD_NAMES = re.compile(
    r"numeric_limits|min|max|swap|move|forward|declval|pair|make_pair|u?int\w+_t|size_t|ptrdiff_t|nullptr_t|is_\w+"
    r"|(?:enable_if|conditional|decay|(?:remove|add|make)_(?:cv|const|reference|pointer|(?:un)?signed)|common_type|void)(?:_t)?"
    r"|\w+_type|\w+_constant|f?abs|f(?:min|max|mod|ma)|a?(?:sin|cos|tan)h?|atan2|exp\w*|log\w*|pow|sqrt|cbrt|hypot|erfc?"
    r"|[lt]gamma|floor|ceil|trunc|l*round|l*rint|nearbyint|is(?:nan|inf|finite)|copysign|signbit|printf|mem(?:cpy|set)"
)
_LIBRARY_MACRO = re.compile(r"(?:CU[A-Z]*|THRUST|_?CCCL|_?LIBCU\w*|PY|Py|PYBIND11|__cpp_lib|_+GLIBCXX|NV)_\w+")
_FLOAT_LIMIT = re.compile(r"(?:FLT|DBL)_(?:MAX|MIN|EPSILON)")
# cuda.h is never left out, and torch's headers include it for nvcc.
_WITH_CUDA_VERSION = frozenset({"cuda.h", "torch/extension.h", "torch/torch.h", "torch/types.h", "ATen/ATen.h"})
_ALWAYS_DEFINED = ("CUDART_VERSION", "CUDA_HAS_FP16", "CUDA_API_PER_THREAD_DEFAULT_STREAM")


def _unused(table: dict[str, str], words: Collection[str]) -> list[str]:
    return [header for header, names in table.items() if not any(map(re.compile(names).fullmatch, words))]


def _any_of(headers: list[str]) -> Unused:
    return lambda include: any(re.fullmatch(header, include) for header in headers)


def unused_by_host(words: Collection[str], code: str) -> Unused:
    unused = _unused(_FOR_NVCC, words)
    if used := [header for header in _FOR_NVCC if header not in unused]:
        raise InDoubt(f"its host code uses {WORD.findall(used[0])[0]}")
    return _any_of(unused)


def unused_by_file(words: Collection[str], code: str) -> Unused:
    """For a file that isn't split."""
    return _any_of(_unused(_FOR_NVCC, words))


def unused_by_device(words: Collection[str], code: str) -> Unused:
    unused = _unused(_FOR_NVCC | _FOR_HOST, words)
    standard = set(re.findall(r"\bstd\s*::\s*(\w+)", code))
    if all(map(_LIGHT_STANDARD_NAMES.fullmatch, standard)):
        unused.append(_STANDARD.pattern)
    return _any_of(unused)


def device_flags(words: Collection[str], defined: Collection[str]) -> tuple[str, ...]:
    """<float.h> often comes along with a header that is left out."""
    limits = {word for word in words if _FLOAT_LIMIT.fullmatch(word)}
    if own := limits.intersection(defined):
        raise InDoubt(f"it defines {min(own)}")
    return ("-include", "float.h") * bool(limits)


def without_unused(
    closure: Closure, macros: Macros, flags: Flags, unused_by: Callable[[Collection[str], str], Unused]
) -> tuple[Closure, Unused]:
    code = "\n".join(without_directives(file, conditions=True) for file in closure.files.values())
    words = macros.expand(words_in(code))
    bodies = (body for name, body in closure.macro_bodies.items() if name in words)
    unused = unused_by(words, "\n".join([code, *bodies]))
    defined = {*closure.macros, *(value.partition("=")[0] for value in values(flags, "-D"))}
    if not _WITH_CUDA_VERSION.isdisjoint(closure.outside):
        defined.add("CUDA_VERSION")
    _check_conditions(closure.files.values(), defined)
    left_out = set(filter(unused, closure.outside))
    texts = {path: edited(file.text, _without_includes(file, left_out)) for path, file in closure.files.items()}
    return closure.with_texts(texts), unused


def _check_conditions(files: Iterable[SourceFile], defined: Collection[str]) -> None:
    """A header that is left out takes its macros along, and `#if` would silently read 0."""
    for file in files:
        for directive in file.directives:
            if directive.name.startswith(("if", "elif")):
                for name in WORD.findall(file.code, directive.body_start, directive.end):
                    if _LIBRARY_MACRO.fullmatch(name) and name not in defined and name not in _ALWAYS_DEFINED:
                        raise InDoubt(f"it tests {name}")


def _without_includes(file: SourceFile, unwanted: Collection[str]) -> list[Edit]:
    includes = (include for include in file.includes if not include.probe and include.name in unwanted)
    return [Edit(file.path, file.text.rindex("#", 0, include.start), include.end, "") for include in includes]
