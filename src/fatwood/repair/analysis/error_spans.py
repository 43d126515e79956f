"""Finds the text of the project's files that an error came out of.

A compiler that is given preprocessed text knows only the line on which a macro is used. So an error points at its
line, at the whole of a macro's use that starts or ends there, and at the definitions of the macros named in those.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from fatwood.cxx.includes import IncludeClosure
from fatwood.cxx.markers import Location
from fatwood.cxx.source_file import WORD, SourceFile
from fatwood.repair.analysis.diagnostics import Diagnostic

_CALL = re.compile(r"\b([A-Za-z_]\w*)\s*\(")


class Span(NamedTuple):
    path: str
    start: int
    end: int

    def touches(self, path: str, start: int, end: int) -> bool:
        return path == self.path and start <= self.end and self.start < max(end, start + 1)


class ErrorSpans:
    """This maps errors and lines to the spans of the project's text that may have produced them."""

    def __init__(self, closure: IncludeClosure) -> None:
        self._closure = closure
        self._spans: dict[Location, list[Span]] = {}
        self._line_starts: dict[str, list[int]] = {}
        self._long_uses: dict[str, list[Span]] = {}

    def spans(self, error: Diagnostic) -> list[Span]:
        """Return the spans of an error. One in a library's template points at the line that instantiated it."""
        own = [place for place in (error.location, *error.expansions) if place and place.path in self._closure.files]
        own = own or [place for place in error.instantiations if place.path in self._closure.files][:1]
        return [span for place in own for span in self.spans_at(place)]

    def spans_at(self, location: Location) -> list[Span]:
        if location not in self._spans:
            spans = []
            if line := self.line(location):
                inside = range(line.start, line.end + 1)
                spans = [line, *(use for use in self._uses(line.path) if use.start in inside or use.end in inside)]
            self._spans[location] = [*spans, *self._definitions_behind(spans)]
        return self._spans[location]

    def line(self, location: Location) -> Span | None:
        path, number = location
        if path not in self._closure.files:
            return None
        if path not in self._line_starts:
            text = self._closure.files[path].text
            self._line_starts[path] = [0, *(match.end() for match in re.finditer("\n", text)), len(text) + 1]
        starts = self._line_starts[path]
        return Span(path, starts[number - 1], starts[number] - 1) if 0 < number < len(starts) else None

    def _uses(self, path: str) -> list[Span]:
        """Return the macro calls that take more than one line. A name in capitals is taken for a library's macro."""
        if path not in self._long_uses:
            file = self._closure.files[path]
            calls = (call for call in _CALL.finditer(file.code) if call[1].isupper() or call[1] in self._closure.macros)
            uses = (Span(path, call.start(), file.closing(call.end() - 1) or call.end()) for call in calls)
            self._long_uses[path] = [use for use in uses if "\n" in file.text[use.start : use.end]]
        return self._long_uses[path]

    @cached_property
    def _definitions(self) -> dict[str, list[Span]]:
        found: dict[str, list[Span]] = {}
        for file in self._closure.files.values():
            for name, span in _macros_of(file):
                found.setdefault(name, []).append(span)
        return found

    def _definitions_behind(self, spans: Iterable[Span]) -> Iterator[Span]:
        waiting = list(spans)
        seen: set[str] = set()
        while waiting:
            path, start, end = waiting.pop()
            code = self._closure.files[path].code[start:end]
            pasted = tuple(re.findall(r"(\w+)\s*##", code))
            names = {*WORD.findall(code), *(name for name in self._definitions if pasted and name.startswith(pasted))}
            for name in sorted((names & self._definitions.keys()) - seen):
                seen.add(name)
                waiting += self._definitions[name]
                yield from self._definitions[name]


def _macros_of(file: SourceFile) -> Iterator[tuple[str, Span]]:
    for item in file.directives:
        if item.name == "define" and (name := WORD.search(file.code, item.body_start, item.end)):
            yield name[0], Span(file.path, name.end(), item.end)
