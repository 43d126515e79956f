"""Rewrites calls that torch 0.4 to 1.4 accepted, and that have another form today."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from fatwood.cxx.edits import Edit
from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.diagnostics import AMBIGUOUS
from fatwood.repair.model import Place, Repair, Rule, RuleContext, edit_repairs

_AT = r"\b(?:at|torch)\s*::\s*"
_CONTEXT = rf"(?:{_AT})?\bglobalContext\s*\(\s*\)\s*\.\s*"
_TYPE = r"(?:(?:\.|->)\s*type\s*\(\s*\)|\b(?:CPU|CUDA)\s*\([^()]*\))(?:\s*\.\s*toScalarType\s*\([^()]*\))?"
_FACTORIES = "zeros ones empty rand randn"
_METHODS = {"tensor": "empty", "zeros": "zeros", "ones": "ones", "tensorFromBlob": "from_blob"}
_C_TYPES = "Byte Char Short Int Long Float Double"
_ARGSORT = rf"(?:[.>]\s*argsort\s*\(|{_AT}argsort\s*\([^(),]*,)\s*(-?\d+)\s*\)"
_PROPERTIES = "DeprecatedTypeProperties"
_CUDA_CONTEXT = "#include <ATen/cuda/CUDAContext.h>"


class _Replacement(NamedTuple):
    """This describes a call that one pattern is enough to rewrite."""

    words: str  # Only files that have one of these words are searched.
    error_pattern: str
    pattern: str
    replacement: str
    note: str
    include: str  # This directive declares the replacement, if that needs one.


_REPLACEMENTS = (
    _Replacement(
        "globalContext",
        "Context.*getCurrentCUDAStream|getCurrentCUDAStream.*Context",
        _CONTEXT + r"""getCurrentCUDAStream(?:OnDevice)?\s*\(([^()"']*)\)""",
        r"at::cuda::getCurrentCUDAStream(\1).stream()",
        "the context's stream is now at::cuda's",
        _CUDA_CONTEXT,
    ),
    _Replacement(
        "globalContext",
        "Context.*DeviceProperties|DeviceProperties.*Context",
        _CONTEXT + r"(get(?:Current)?DeviceProperties)\b",
        r"at::cuda::\1",
        "the context's device properties are now at::cuda's",
        _CUDA_CONTEXT,
    ),
    _Replacement(
        " ".join(f"toC{name}" for name in _C_TYPES.split()),
        r"Tensor.*\btoC[A-Z]|\btoC[A-Z].*Tensor",
        rf"(?<=[.>])toC({_C_TYPES.replace(' ', '|')})(?=\s*\(\s*\))",
        r"item().to\1",
        "toCFloat() and its kin are now item()",
        "",
    ),
    _Replacement(
        "elementSizeInBytes",
        "Properties.*elementSizeInBytes|elementSizeInBytes.*Properties",
        r"\btype\s*\(\s*\)\s*\.\s*elementSizeInBytes\b",
        "element_size",
        "type().elementSizeInBytes() is now element_size()",
        "",
    ),
    _Replacement(
        "is_variable",
        "TensorOptions.*is_variable|is_variable.*TensorOptions",
        r"\.\s*is_variable\s*\(\s*(?:true|false)\s*\)",
        "",
        "the option is_variable is dropped, since every tensor is one",
        "",
    ),
    _Replacement(
        "RegisterOperators",
        r"RegisterOperators|\bjit\b",
        r'\btorch\s*::\s*jit\s*::\s*(RegisterOperators)(?=\s*\w*\s*\(\s*(?:"|\)\s*\.))',
        r"torch::\1",
        "torch::jit::RegisterOperators is now torch::RegisterOperators",
        "#include <ATen/core/op_registration/op_registration.h>",
    ),
)


def _update(context: RuleContext) -> Iterator[Repair]:
    if context.unit.language == "c" or not context.uses_torch:
        return
    for words, error_pattern, pattern, replacement, note, include in _REPLACEMENTS:
        occurrences = context.find_unambiguous_at(context.errors_matching(error_pattern), words, pattern)
        yield from edit_repairs(
            note, (occurrence.edit(occurrence.match.expand(replacement)) for occurrence in occurrences), include
        )
    yield from _swapped_arguments(context)
    yield from _factory_methods(context)
    yield from edit_repairs("toType() given a tensor's type is now type_as() or to()", _conversions(context))
    yield from edit_repairs("DeviceGuard given a tensor now takes its device", _guards(context))
    yield from edit_repairs("at::Type is now at::DeprecatedTypeProperties", _type_references(context))
    dims = context.find_unambiguous_at(context.errors_matching("argsort", AMBIGUOUS), "argsort", _ARGSORT)
    edits = (occurrence.edit(f"int64_t({occurrence.match[1]})", 1) for occurrence in dims)
    yield from edit_repairs("argsort's dimension is told from its new option `stable`", edits)


def _swapped_arguments(context: RuleContext) -> Iterator[Repair]:
    """Put a factory's sizes before its type. The sizes are what moves, since another rule may edit the type."""
    call = rf"{_AT}(?:{_FACTORIES.replace(' ', '|')})\s*\("
    for file, match in context.find_at(context.errors_matching(_PROPERTIES), _FACTORIES, call):
        spans, closing = file.arguments(match.end() - 1), file.closing(match.end() - 1)
        if len(spans) > 1 and closing and re.fullmatch(rf"[^{{}}]*{_TYPE}\s*", file.code[slice(*spans[0])]):
            sizes = syntax.on_one_line(file, spans[1][0], closing)
            edits = (Edit(file.path, *match.span(), f"{match[0]}{sizes}, "), Edit(file.path, spans[0][1], closing, ""))
            yield Repair("a factory's type now comes after its sizes", (Place(file.path, match.start()),), edits=edits)


def _factory_methods(context: RuleContext) -> Iterator[Repair]:
    errors = context.errors_matching(_PROPERTIES, rf"\b(?:{'|'.join(_METHODS)})\b")
    call = rf"{_TYPE}\s*(\.)\s*({'|'.join(_METHODS)})\s*\("
    for file, match in context.find_unambiguous_at(errors, " ".join(_METHODS), call):
        start, closing = syntax.receiver_start(file, match.start(1)), file.closing(match.end() - 1)
        if start is None or closing is None:
            continue
        # A tensor's options also say which GPU it is on, as the device guard of its type once did.
        kind = re.sub(r"\btype\s*\(\s*\)\s*\Z", "options()", file.text[start : match.start(1)])
        sizes = "" if file.code[match.end() : closing].strip() else "{0}"
        edits = (
            Edit(file.path, start, match.end(), f"at::{_METHODS[match[2]]}({sizes}"),
            Edit(file.path, closing, closing, f", {kind}"),
        )
        yield Repair("a type's factory methods are now functions", (Place(file.path, start),), edits=edits)


def _conversions(context: RuleContext) -> Iterator[Edit]:
    for occurrence in context.find_unambiguous_at(
        context.errors_matching(_PROPERTIES), "toType", rf"(?<=[.>])(toType)\s*\(([\w:\[\]\s]*?)({_TYPE})\s*\)"
    ):
        of_tensor = re.fullmatch(r"\.\s*type\s*\(\s*\)", occurrence.match[3])
        yield occurrence.edit(f"type_as({occurrence.match[2]})") if of_tensor else occurrence.edit("to", 1)


def _type_references(context: RuleContext) -> Iterator[Edit]:
    """Replace `at::Type`, which now names TorchScript's types, where it is used as a tensor's type."""
    errors = context.errors_matching(r"\b(?:c10|at)::Type\b|\bconst Type\b")
    references = list(context.written.find("Type", rf"({_AT}Type)\s*(?:const\s*)?&\s*(\w+)")) if errors else []
    for occurrence in context.find_at(errors, "Type", rf"({_AT}Type)\s*(?:const\s*)?&\s*\w+\s*=[^;]*{_TYPE}\s*;"):
        yield occurrence.edit("at::DeprecatedTypeProperties", 1)
    for name in {occurrence.match[2] for occurrence in references}:
        member = rf"\b{name}\s*\.\s*(?:scalarType|toScalarType|is_cuda|backend|options)\s*\("
        for file, use in context.find_at(errors, name, member):
            earlier = [
                occurrence
                for occurrence in references
                if occurrence.file is file and occurrence.match.start() < use.start()
            ]
            yield from [
                occurrence.edit("at::DeprecatedTypeProperties", 1)
                for occurrence in earlier
                if occurrence.match[2] == name
            ][-1:]


def _guards(context: RuleContext) -> Iterator[Edit]:
    errors = context.errors_matching(r"\b(?:c10|at|torch)::DeviceGuard", "Tensor")
    for occurrence in context.find_unambiguous_at(errors, "DeviceGuard", r"\bDeviceGuard\s+\w+\s*[({]\s*(\w+)\s*[)}]"):
        if syntax.declared_type(occurrence.file, occurrence.match[1], occurrence.match.start()) == "Tensor":
            yield occurrence.edit(f"{occurrence.match[1]}.device()", 1)


RULE = Rule(
    "Calls in their old form",
    "`at::zeros(torch::CUDA(at::kFloat), sizes)`, `x.type().tensor(sizes)`, `tensorFromBlob`, `x.toType(y.type())`,"
    " `x.toCFloat()`, `x.argsort(0)`, `x.type().elementSizeInBytes()`, `at::Type&`, `options.is_variable(false)`,"
    " `at::DeviceGuard` given a tensor, the stream and device properties of `at::globalContext()`, and"
    " `torch::jit::RegisterOperators` given a function are rewritten.",
    _update,
)
