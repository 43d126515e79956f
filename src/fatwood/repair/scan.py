"""The part of a source and its headers that this build compiles, and the questions that rules ask of it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from fatwood.cxx.edits import Edit
from fatwood.repair import syntax
from fatwood.repair.conditions import UNDEFINED, UNKNOWN, Macro, compiled_part
from fatwood.source.closure import Closure
from fatwood.source.file import WORD, Include, SourceFile

# Macros that a compiler or a library's header may define. Any other is the project's switch, and off unless it is set.
_FOREIGN = re.compile(
    r"_.*|(?:AT|C10|CAFFE2?|TORCH|TH|THC|CU[A-Z]*|CCCL|NV[A-Z]*|NCCL|THRUST|PY[A-Z0-9]*|Py|NPY|EIGEN|BOOST|GLM?|M)_.*"
    r"|.*(?:VERSION|_MAJOR|_MINOR|_MAX|_MIN|_H_*|[a-z]).*"
)


class Hit(NamedTuple):
    file: SourceFile
    match: re.Match[str]

    def edit(self, text: str, group: int | str = 0) -> Edit:
        return Edit(self.file.path, *self.match.span(group), text)


class Scan:
    def __init__(self, closure: Closure, passes: Sequence[Mapping[str, Macro]], in_doubt: bool = True) -> None:
        """`passes` has the macros that are known in each run of the preprocessor. `in_doubt`: keep what may be read."""
        self._closure = closure
        self._passes = passes
        self._in_doubt = in_doubt

    def _macro(self, known: Mapping[str, Macro], name: str) -> Macro:
        if name in self._closure.macros and not (name in known and known[name].defined):
            return UNKNOWN
        return known.get(name, UNDEFINED if self._in_doubt and not _FOREIGN.fullmatch(name) else UNKNOWN)

    @cached_property
    def files(self) -> list[SourceFile]:
        closure = self._closure
        lookups = [functools.cache(functools.partial(self._macro, known)) for known in self._passes]
        included = set(closure.resolved.values())
        waiting = [path for path in closure.files if path == closure.source.path or path not in included]
        views: dict[str, SourceFile] = {}
        while waiting:
            path = waiting.pop(0)
            if path not in views:
                view = views[path] = compiled_part(closure.files[path], lookups, self._in_doubt)
                waiting += filter(None, (closure.target_of(view, include) for include in view.includes))
        return list(views.values())

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(file.words for file in self.files))

    @cached_property
    def outside(self) -> list[tuple[SourceFile, Include]]:
        """The includes that are not the project's. One that it asks about first is left out: it has another way."""
        found = [(file, include) for file in self.files for include in file.includes]
        probed = {include.name for _, include in found if include.probe}
        return [pair for pair in found if pair[1].name not in probed and not self._closure.target_of(*pair)]

    def find(self, words: str, pattern: str) -> Iterator[Hit]:
        """`words` are joined by spaces. Only files that hold one of them are searched."""
        wanted = words.split()
        for file in self.files:
            if not file.words.isdisjoint(wanted):
                yield from (Hit(file, match) for match in re.finditer(pattern, file.code))

    def opens(self, namespace: str) -> bool:
        """Whether it has `using namespace` for it. `namespace` is a pattern."""
        return any(self.find("using", rf"\busing\s+namespace\s+(?:::)?(?:{namespace})\s*;"))

    def declares(self, name: str) -> bool:
        """A qualified name counts only in a file that enters its namespace."""
        *scopes, word = name.split("::")
        if word in self._passes[0] and self._passes[0][word].defined:
            return True
        entering = rf"\bnamespace\s+[\w:]*\b{scopes[-1]}\s*\{{|_NAMESPACE_BEGIN\b" if scopes else ""
        return any(syntax.declares(file, word) and re.search(entering, file.code) for file in self.files)

    def uses(self, name: str) -> list[Hit]:
        """The mentions of a name that the project doesn't declare. One of `at` is also found by way of `torch`."""
        *scopes, word = name.split("::")
        if word not in self.words or self.declares(name):
            return []
        if not scopes:
            return list(filter(self._counts, self.find(word, rf"(?<!\.)(?<!->)\b{word}\b")))
        first = {"at": "(?:at|torch)", "c10": "(?:c10|at|torch)"}.get(scopes[0], scopes[0])
        scope = r"\s*::\s*".join([first, *scopes[1:]])
        found = list(self.find(word, rf"\b{scope}\s*::\s*{word}\b"))
        if word[0].isupper() and self.opens(scope) and not self.declares(word):
            bare = self.find(word, rf"\b{word}(?=\s*[(<])")
            found += [hit for hit in bare if syntax.is_bare(hit.file, hit.match.start())]
        return list(filter(self._counts, found))

    def _counts(self, hit: Hit) -> bool:
        """Not in a condition, an include's name, or a macro that nothing expands."""
        directive = next((item for item in hit.file.directives if item.start <= hit.match.start() < item.end), None)
        macro = directive and directive.name == "define" and WORD.search(hit.file.code, directive.body_start)
        if not macro:
            return directive is None
        mentions = len(list(self.find(macro[0], rf"\b{macro[0]}\b")))
        return mentions > 1 or any(self._pastes(macro[0], file) for file in self.files)

    @staticmethod
    def _pastes(macro: str, file: SourceFile) -> bool:
        return "##" in file.code and any(map(macro.startswith, re.findall(r"(\w+)\s*##", file.code)))
