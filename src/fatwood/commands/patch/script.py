"""Edits the literal flags in a setup.py, or in a file that calls `load`."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fatwood.cxx.edits import Edit
from fatwood.cxx.source_file import SourceFile

# This maps each function that builds an extension to the keyword argument that passes it nvcc flags.
_BUILDERS = {"load": "extra_cuda_cflags={}", "load_inline": "extra_cuda_cflags={}"}
_BUILDERS["CUDAExtension"] = 'extra_compile_args={{"cxx": [], "nvcc": {}}}'


def _is_literal(node: ast.expr | None, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text


def _is_for_nvcc(node: ast.Assign | ast.keyword) -> bool:
    if isinstance(node, ast.keyword):
        return node.arg in ("extra_cuda_cflags", "nvcc")
    return _is_literal(getattr(node.targets[0], "slice", None), "nvcc")


class Script:
    """A parsed Python file that collects edits. Creating one raises SyntaxError or ValueError if it doesn't parse."""

    def __init__(self, path: Path) -> None:
        self.text = SourceFile.read(str(path)).text
        self._edits: dict[int, Edit] = {}
        self._lines = re.findall(r".*?(?:\r\n|\r|\n)|.+", self.text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._nodes = list(ast.walk(ast.parse(self.text)))

    def _offset(self, line: int, column: int) -> int:
        """Turn a line and a column in UTF-8 bytes, as `ast` gives them, into an index into the text."""
        return sum(map(len, self._lines[: line - 1])) + len(self._lines[line - 1].encode()[:column].decode())

    def _span(self, node: ast.expr | ast.keyword) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _edit(self, start: int, end: int, text: str) -> None:
        self._edits.setdefault(start, Edit("", start, end, text))

    @property
    def edited(self) -> str:
        """The text with the edits applied.

        Of edits that overlap, only the first is made. Unlike the edits of a C++ source, these may remove lines.
        """
        pieces, position = [], 0
        for edit in sorted(self._edits.values()):
            if edit.start >= position:
                pieces += [self.text[position : edit.start], edit.text]
                position = edit.end
        return "".join([*pieces, self.text[position:]])

    def _strings(self) -> Iterator[tuple[ast.Constant, str]]:
        """Yield the string literals that are not parts of f-strings."""
        formatted = {id(part) for node in self._nodes if isinstance(node, ast.JoinedStr) for part in node.values}
        for node in self._nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in formatted:
                yield node, node.value

    def replace(self, is_selected: Callable[[str], object], change: Callable[[str], str]) -> bool:
        """Change the source text of each literal whose value is selected, and return whether there was one."""
        spans = [self._span(node) for node, value in self._strings() if is_selected(value)]
        for start, end in spans:
            self._edit(start, end, change(self.text[start:end]))
        return bool(spans)

    def remove(self, is_selected: Callable[[str], object], option_names: Sequence[str]) -> bool:
        """Remove the selected literals from lists, and return whether there was one.

        If one of `option_names` stands before such a literal, it is removed too.
        """
        selected = {id(node) for node, value in self._strings() if is_selected(value)}
        found = False
        for items in (node.elts for node in self._nodes if isinstance(node, ast.List)):
            for index in (index for index, item in enumerate(items) if id(item) in selected):
                follows_option = index > 0 and any(_is_literal(items[index - 1], name) for name in option_names)
                first = items[index - 1] if follows_option else items[index]
                start, end = self._span(first)[0], self._span(items[index])[1]
                end += len(re.findall(r"\A(?:\s*,[ \t]*)?", self.text[end:])[0])
                indent, rest = self.text[:start].rpartition("\n")[2], self.text[end:].partition("\n")[0]
                if not indent.strip() and not rest.strip():
                    start, end = start - len(indent), end + len(rest) + 1
                self._edit(start, end, "")
                found = True
        return found

    def _lists(self, node: ast.expr, followed: frozenset[str] = frozenset()) -> Iterator[ast.List]:
        """Yield the list literals that an expression is built from, following variables and sums."""
        if isinstance(node, ast.List):
            yield node
        elif isinstance(node, ast.BinOp):
            yield from list(self._lists(node.left, followed)) or self._lists(node.right, followed)
        elif isinstance(node, ast.Name) and node.id not in followed:
            for other in self._nodes:
                if isinstance(other, ast.Assign) and any(getattr(name, "id", "") == node.id for name in other.targets):
                    yield from self._lists(other.value, followed | {node.id})

    def _nvcc_values(self) -> Iterator[ast.expr]:
        """Yield the expressions that the script gives as nvcc flags."""
        for node in self._nodes:
            if isinstance(node, ast.Dict):
                yield from (
                    value for key, value in zip(node.keys, node.values, strict=True) if _is_literal(key, "nvcc")
                )
            elif isinstance(node, ast.Assign | ast.keyword) and _is_for_nvcc(node):
                yield node.value

    def add_for_nvcc(self, flags: Sequence[str]) -> bool:
        """Add flags to the lists of nvcc flags, or else to the builder calls.

        Return whether there was any such place.
        """
        literals = ", ".join(f'"{flag}"' for flag in flags)
        lists = [found for value in self._nvcc_values() for found in self._lists(value)]
        for node in lists:
            start = self._span(node)[0]
            separator = "," if self.text[start + 1] in "\r\n" else ", "
            self._edit(start, start + 1, f"[{literals}{separator if node.elts else ''}")
        calls = [] if lists else list(self._calls_without_flags())
        for call, keyword in calls:
            arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
            end = max(self._span(argument)[1] for argument in arguments)
            self._edit(end, end, ", " + keyword.format(f"[{literals}]"))
        return bool(lists or calls)

    def _calls_without_flags(self) -> Iterator[tuple[ast.Call, str]]:
        """Yield each call that has no nvcc flags, with a format string for the keyword argument that adds them."""
        for node in self._nodes:
            if isinstance(node, ast.Call) and len(node.args) + len(node.keywords) > 1:
                *owner, name = ast.unparse(node.func).split(".")
                keyword = _BUILDERS.get(name) if owner[-1:] in ([], ["cpp_extension"]) else None
                given = {item.arg for item in node.keywords}  # None stands for `**arguments`, which may hold flags.
                if keyword and None not in given and keyword.partition("=")[0] not in given:
                    yield node, keyword
