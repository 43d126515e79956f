"""The host's member functions in a class that kernels use, such as a constructor from tensors."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from fatwood.cxx.edits import Edit
from fatwood.plan.split.cuts import cut
from fatwood.plan.split.spaces import Macros
from fatwood.source.file import WORD, SourceFile
from fatwood.source.statements import statements

_FUNCTION = re.compile(r"(?:(?:public|protected|private)\s*:\s*)*(?P<head>[^(){};=~]*?\b(?P<name>\w+)\s*\()")
_DEFINED = re.compile(r"\)(?:\s|const\b|noexcept\b|&)*(?:\{|:(?!:))")
# These may decide the class's layout or how it is passed, or be called by the device.
_ESSENTIAL = frozenset({"virtual", "operator", "friend", "constexpr", "consteval", "struct", "class", "union", "enum"})


def host_members(
    file: SourceFile, code: str, body: tuple[int, int], class_name: str, heavy: Collection[str], macros: Macros
) -> Iterator[Edit]:
    """Cuts each one that is defined within `body` and names something `heavy`."""
    offset = body[0] + 1
    spans: list[tuple[int, int]] = []
    for statement in statements(code[offset : body[1] - 1]):
        start, end = offset + statement.start, offset + statement.end
        if spans and code[start] in "{,":  # a constructor goes on after an initializer in braces
            start = spans.pop()[0]
        spans.append((start, end))
    for number, (start, end) in enumerate(spans):
        function = _FUNCTION.match(code, start, end)
        closing = function and file.closing(function.end() - 1)
        if not function or not closing or not _DEFINED.match(code, closing, end) or function["name"] in macros:
            continue
        head = macros.expand(WORD.findall(re.sub(r"\btemplate\s*<[^>]*>", "", function["head"])))
        words = macros.expand(WORD.findall(code, start, end)) - {class_name}
        if head & _ESSENTIAL or macros.space(function["head"]) != "host" or words.isdisjoint(heavy):
            continue
        parameters = WORD.findall(code, function.end(), closing)
        if function["name"] != class_name:
            yield cut(file, function.start("head"), end)
        elif parameters and class_name not in parameters:
            # With no constructor left the class would be plain data, which is laid out otherwise as a base.
            yield cut(file, function.start("head"), end, f"{class_name}(char (*)[{number + 1}]);")
