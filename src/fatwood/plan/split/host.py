"""The host half: kernels as declarations, launches as the calls that nvcc makes of them, and no device code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fatwood.cxx.edits import Edit, edited
from fatwood.plan.model import InDoubt
from fatwood.plan.split.cuts import cut
from fatwood.plan.split.libraries import NVCC_NAMESPACES
from fatwood.plan.split.spaces import Macros, Marked, marked_in
from fatwood.source.closure import Closure
from fatwood.source.file import WORD, SourceFile
from fatwood.source.statements import Unbalanced, statements, without_directives

# The host compiler sees CUDA's headers as nvcc's host pass does, with __CUDACC__ defined. That keeps each `#ifdef`,
# and above all the overloads: without <math.h> a launcher's pow(float, float) would turn into pow(double, double).
# Only the qualifiers go, and CUDA's redeclarations of std's functions, which no compiler but nvcc accepts. So does
# the macro `__noinline__` of CUDA 12, since libstdc++ has an attribute of that name.
# clang checks the PTX in device functions that are never called, so each `asm` turns into a call of an undefined
# function. If the object then needs that, host code had one.
PRELUDE = """\
#ifndef FATWOOD_HOST_HALF
#define FATWOOD_HOST_HALF
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <crt/host_config.h>
#include <crt/host_defines.h>
#undef __location__
#define __location__(space)
#undef __annotate__
#define __annotate__(attribute)
#undef __noinline__
#include <math.h>
#include <stdlib.h>
#include <cmath>
#include <cstdlib>
#include <builtin_types.h>
namespace fatwood_cuda_std { using namespace ::std; }
#define std fatwood_cuda_std
#include <crt/math_functions.h>
#undef std
#undef __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <cuda_runtime.h>
#ifdef __clang__
extern "C" int fatwood_inline_assembly();
enum { fatwood_asm };
#define asm fatwood_asm
#define fatwood_asm(...) fatwood_inline_assembly()
#define volatile(...) + fatwood_inline_assembly()
#endif
#endif
"""

_LAUNCH = re.compile(r"(?<!operator)(?<!operator )<\s*<\s*<")
_LAUNCH_END = re.compile(r">\s*>\s*>(?=[\s\\]*\()")
_CALLEE_NAME = re.compile(r"(?:::[\s\\]*)?\w+(?:[\s\\]*(?:::|##)[\s\\]*(?:template\s+)?\w+)*[\s\\]*\Z")
_KEYWORDS = re.compile(r"\A(?:else|return|do)\b\s*")
_NEEDS_BODY = re.compile(r"\b(?:constexpr|consteval|auto)\b")
_NOT_FOR_EXTERN = frozenset({"__managed__", "__shared__", "constexpr", "auto", "template", "extern", "inline"})
_STATIC = re.compile(r"\bstatic\b")
_ALIAS = re.compile(
    r"using\s+namespace\b.*|(?:using|namespace)\s+(\w+)\s*=.*|(?:typedef|using)\b.*\b(\w+)\s*;", re.DOTALL
)


class _Optional(NamedTuple):
    """A declaration that the host half has only if it uses the name."""

    name: str
    removed: Edit
    declared: Edit | None  # what it gets otherwise
    kept: str  # the code that is then left


@dataclass
class HostHalf:
    texts: dict[str, str] = field(default_factory=dict)
    kernels: dict[str, int] = field(default_factory=dict)  # how many definitions each name has
    device_only: set[str] = field(default_factory=set)  # functions that the host may not call
    variables: set[str] = field(default_factory=set)  # that it declares, and the device half defines


def host_half(closure: Closure, macros: Macros) -> HostHalf:
    half = HostHalf()
    out_of_reach: set[str] = set()  # variables
    edits: dict[str, list[Edit]] = {}
    optional: list[_Optional] = []
    for file in closure.files.values():
        marked = [item for item in marked_in(file, macros) if item.space != "both"]
        outermost = _outermost(file) if marked or file.words & NVCC_NAMESPACES else {}
        edits[file.path] = []
        for item in marked:
            start = item.start + len(item.head) - len(item.head.lstrip())
            is_free = item.end in outermost and not item.qualified
            if not item.is_function and start in outermost.values() and (extern := _extern(file, item, macros)):
                half.variables.add(item.name)
                optional.append(
                    _Optional(item.name, cut(file, start, item.end), cut(file, start, item.end, extern), extern)
                )
            elif not item.is_function:
                out_of_reach.add(item.name)
                edits[file.path].append(cut(file, start, item.end))
            elif item.space == "device" and is_free and item.name != "operator":
                half.device_only.update([item.name] * (not _NEEDS_BODY.search(item.head)))
                declared = cut(file, *item.body, ";") if item.body and not _NEEDS_BODY.search(item.head) else None
                optional.append(
                    _Optional(
                        item.name,
                        cut(file, start, item.end),
                        declared,
                        file.code[start : item.end if not declared else declared.start],
                    )
                )
            else:
                edits[file.path] += _declared_only(file, item, start, is_free, half)
        for end, start in outermost.items():
            text = file.code[start:end]
            if (alias := _ALIAS.fullmatch(text)) and NVCC_NAMESPACES.intersection(WORD.findall(text)):
                optional.append(_Optional(alias[1] or alias[2] or "", cut(file, start, end), None, text))

    def texts(more: list[Edit]) -> dict[str, SourceFile]:
        return {
            path: SourceFile(path, edited(file.text, [*edits[path], *(edit for edit in more if edit.path == path)]))
            for path, file in closure.files.items()
        }

    # What only device code uses goes altogether, since its types may be ones that only nvcc can compile.
    essential = texts([item.removed for item in optional])
    used = macros.expand(word for file in essential.values() for word in WORD.findall(without_directives(file)))
    while (
        more := {word for item in optional if item.name in used for word in macros.expand(WORD.findall(item.kept))}
        - used
    ):
        used |= more
    final = texts([edit for item in optional if (edit := item.declared if item.name in used else item.removed)])
    half.texts = {path: edited(file.text, [*_launches(file), *_without_noinline(file)]) for path, file in final.items()}
    if shared := out_of_reach & used:
        raise InDoubt(f"its host code uses the device variable {min(shared)}")
    if "texture" in used and any(re.search(r"\btexture\s*<", file.code) for file in final.values()):
        raise InDoubt("it has a texture reference")
    return half


def _outermost(file: SourceFile) -> dict[int, int]:
    """The start of each statement at namespace scope, by its end."""
    try:
        return {statement.end: statement.start for statement in statements(without_directives(file))}
    except Unbalanced:
        raise InDoubt(f"the branches of an #if in {file.path} don't each close their brackets") from None


def _extern(file: SourceFile, variable: Marked, macros: Macros) -> str | None:
    """A declaration of the stand-in that nvcc registers for it, whose address is all that `cudaMemcpyToSymbol` needs.

    None unless it is an ordinary variable that is defined by itself. Of a constant, the host could read the value.
    """
    head, whole = " ".join(variable.head.split()), file.code[variable.start : variable.end]
    words = macros.expand(WORD.findall(head))
    outside_brackets = re.sub(r"\{.*\}|\(.*\)", "", whole, flags=re.DOTALL)
    is_constant = "const" in WORD.findall(head.rpartition("*")[2])
    if not variable.name or words & _NOT_FOR_EXTERN or is_constant or "," in outside_brackets or "[]" in head:
        return None
    guard = f'static_assert(!::std::is_const<decltype({variable.name})>::value, "a constant for the device");'
    return f"extern {_STATIC.sub('', head)}; {guard}"


def _declared_only(file: SourceFile, item: Marked, start: int, is_free: bool, half: HostHalf) -> Iterator[Edit]:
    if item.space == "kernel" and re.match(r"\s*(?:extern\s+)?template\b(?!\s*<)", item.head):
        yield cut(file, start, item.end)  # an explicit instantiation
    elif item.body and item.space == "kernel":
        if not is_free:
            raise InDoubt(f"the kernel {item.name} is defined in a class, or outside its namespace")
        half.kernels[item.name] = half.kernels.get(item.name, 0) + 1
        yield cut(file, *item.body, ";")
    elif item.body and not _NEEDS_BODY.search(item.head):
        yield cut(file, *item.body, ";" if is_free else "{ __builtin_trap(); }")


def _without_noinline(file: SourceFile) -> Iterator[Edit]:
    for qualifier in re.finditer(r"\b__noinline__\b(?!\s*[]),])", file.code):
        if not re.search(r"(?:define|def|defined)\s*\Z", file.code[max(0, qualifier.start() - 20) : qualifier.start()]):
            yield Edit(file.path, *qualifier.span(), "")


def _launches(file: SourceFile) -> Iterator[Edit]:
    """`k<<<c>>>(a)` becomes `(__cudaPushCallConfiguration(c)) ? (void)0 : k(a)`, also within a macro's definition."""
    for opening in _LAUNCH.finditer(file.code):
        closing = _LAUNCH_END.search(file.code, opening.end())
        start = _callee_start(file.code, opening.start())
        if closing is None or start is None or ";" in file.code[opening.end() : closing.start()]:
            raise InDoubt(f"fatwood can't read the launch at {file.path}:{file.line_of(opening.start())}")
        callee, configuration = file.text[start : opening.start()], file.text[opening.end() : closing.start()]
        if "#" in re.sub(r"##", "", file.code[start : closing.start()]):
            raise InDoubt("it has an #if within a launch")
        yield Edit(
            file.path, start, closing.end(), f"(__cudaPushCallConfiguration({configuration})) ? (void)0 : {callee}"
        )


def _callee_start(code: str, end: int) -> int | None:
    position = len(code[:end].rstrip(" \t\r\n\\"))
    pair = {">": "<", ")": "(", "]": "["}.get(code[position - 1])
    if pair:
        closer, depth = code[position - 1], 0
        while position and (depth := depth + (code[position - 1] == closer) - (code[position - 1] == pair)):
            position -= 1
            if code[position] in ";{}":
                return None
        position -= 1
    window = max(0, position - 200)
    name = _CALLEE_NAME.search(code, window, position)
    if name is None or name[0].strip() in ("else", "return", "do"):
        return position if pair == "(" else None
    keyword = _KEYWORDS.match(name[0])
    before = code[: name.start()].rstrip()
    return None if before.endswith((".", "->", ">::")) else name.start() + (keyword.end() if keyword else 0)
