"""Turns masks of bytes into masks of bools. torch 2.1 and later refuse the former, but only when the code runs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.source_file import SourceFile
from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.model import Repair, Rule, RuleContext, edit_repairs, is_within

_REFUSED_FROM = (2, 1)  # The version decides, since no header shows the change.
_METHODS = "masked_select_out masked_select masked_fill_ masked_fill masked_scatter_ masked_scatter"
_COMPARISONS = "gt_out ge_out lt_out le_out eq_out ne_out"
_MADE = (
    r"\b(?:auto|Tensor)\s+(\w+)\s*=\s*(?:at|torch)::(?:zeros|empty)\s*\([^;?]*?[(,]\s*(?:(?:at|torch|c10)::)?"
    r"(kByte|kUInt8)\s*[,)][^;?]*;"
)
# A comparison returns its result, so it must be a statement of its own.
_FILLED = re.compile(r"(?:[;{})]|\belse)\s*(?:(?:at|torch)\s*::\s*)?\b(?:gt|ge|lt|le|eq|ne)_out\s*\(\Z")
_OPENS_STATEMENTS = re.compile(r"(?:[;{})\]]|\b(?:else|do|try|const|noexcept|override|mutable)|->[^;{}()]*)\Z")
_AS_OPTION = re.compile(r"(?:\A|\b(?:dtype|toScalarType|CPU|CUDA|TensorOptions)\s*\()\s*(?:\w+::)?\Z")
_MASKING = re.compile(r"\bmasked_select_out\s*\([^,()]*,[^,()]*,\Z|\.\s*masked_(?:fill_?|scatter_?|select)\s*\(\Z")


def _only_masks(file: SourceFile, name: str, start: int) -> bool:
    """Return whether, to the end of its block, the tensor only receives comparisons and masks other tensors."""
    depth, masks = 0, False
    for match in re.compile(rf"[{{}}]|\bcatch\b|\b{name}\b").finditer(file.code, start):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if depth < 0:
            return masks and not syntax.after(file, match.end()).startswith("catch")
        if match[0] == "catch":
            return False
        if match[0] == name:
            text = syntax.before(file, match.start())
            masks = masks or bool(_MASKING.search(text))
            is_argument = syntax.after(file, match.end())[:1] in ",)"
            if not is_argument or not (_MASKING.search(text) or _is_filled(file, match.start())):
                return False
    return masks


def _is_filled(file: SourceFile, offset: int) -> bool:
    """Return whether the tensor at the offset is the output of a comparison that is a statement of its own."""
    if not _FILLED.search(syntax.before(file, offset)):
        return False
    closing = file.closing(file.code.rindex("(", 0, offset))
    return closing is not None and syntax.after(file, closing + 1).startswith(";")


def _is_plain_local(occurrence: Occurrence) -> bool:
    """Return whether the statement is in a function, and is one call of a factory that has the type as an option."""
    file, match = occurrence
    opening = file.code.index("(", match.start())
    closing = file.closing(opening)
    if closing is None or not syntax.after(file, closing + 1).startswith(";"):
        return False
    arguments = [(start, end) for start, end in file.arguments(opening) if start <= match.start(2) < end]
    if not arguments or not _AS_OPTION.search(file.code[arguments[0][0] : match.start(2)]):
        return False
    block = syntax.enclosing_brace(file, match.start())
    return block is not None and bool(_OPENS_STATEMENTS.search(syntax.before(file, block)))


def _is_mask_when_expanded(context: RuleContext, occurrence: Occurrence) -> bool:
    """Return whether the preprocessor's output also shows the tensor to be only a mask.

    A macro may use the tensor too, and a function of the project's may have the name of one of torch's.
    """
    program = context.program
    same = [other for other in program.find(_METHODS, _MADE) if other.match[1] == occurrence.match[1]]
    places = (program.location(file, match.start()) for file, match in same)
    same = [
        other
        for other, place in zip(same, places, strict=True)
        if is_within(occurrence, context.error_spans.spans_at(place))
    ]
    return (
        bool(same)
        and all(_is_plain_local(other) and _only_masks(other.file, other.match[1], other.match.end()) for other in same)
        and not any(map(program.declares, f"{_METHODS} {_COMPARISONS} zeros empty".split()))
    )


def _make_bool(context: RuleContext) -> Iterator[Repair]:
    if context.target.torch.release < _REFUSED_FROM:
        return
    occurrences = [
        occurrence
        for occurrence in context.written.find(_METHODS, _MADE)
        if _only_masks(occurrence.file, occurrence.match[1], occurrence.match.end())
    ]
    edits = (occurrence.edit("kBool", 2) for occurrence in occurrences if _is_mask_when_expanded(context, occurrence))
    yield from edit_repairs("a mask of bytes is one of bools", edits)


RULE = Rule(
    "Masks of bytes",
    "From torch 2.1, `masked_fill_` and its kin refuse a `kByte` mask when they run. A local tensor that is only filled"
    " by comparisons and only used as a mask becomes `kBool`. The preprocessor's output must show no other use of it,"
    " no `catch` in its block, and no function of the project's with one of those names. Nothing else can then read the"
    " tensor, so the edit changes only calls that would have raised an error.",
    _make_bool,
)
