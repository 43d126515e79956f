"""One place where a wording was found, and what a sign's condition may ask about it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from fatwood.diagnose.context import Context
from fatwood.diagnose.log import Log
from fatwood.diagnose.messages import Kind, Message, Messages
from fatwood.diagnose.pattern import Match, search
from fatwood.model.target import Version, parse_version

_BEFORE_WORDS = re.compile(r"(?:\([\d,]+\) ?|:\d+): *(?:(?:fatal )?error ?(?:#[\d-]+D?)?(?::\s*|(?=C\d)))?(?!\d)")


class ParsedLog:
    """A log with all that has been read from it."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.messages = Messages(log)
        self.context = Context(log)
        self.errors_by_step: dict[int, list[Message]] = {}
        for message in self.messages.of_kind(Kind.COMPILE_ERROR):
            self.errors_by_step.setdefault(message.step, []).append(message)
        self._clues: dict[str, list[Clue]] = {}

    def clues(self, wording: str) -> list[Clue]:
        if wording not in self._clues:
            self._clues[wording] = [Clue(self, match) for match in search(self.log, wording)]
        return self._clues[wording]

    def clue_at(self, message: Message) -> Clue:
        return Clue(self, Match(message.start, message.body, {}))

    @cached_property
    def failed(self) -> bool:
        """Whether anything says that a build failed."""
        return bool(self.messages.of_kind(Kind.WRAPPER, Kind.FAILED))

    @cached_property
    def failed_steps(self) -> frozenset[int]:
        return frozenset(heading.step for heading in self.messages.of_kind(Kind.FAILED))

    @cached_property
    def succeeded_at(self) -> int:
        """Where a build last reported success, in a log in which none failed; else 0."""
        successes = [] if self.failed else self.messages.of_kind(Kind.SUCCESS)
        return successes[-1].start if successes else 0


@dataclass
class Clue:
    scene: ParsedLog
    match: Match

    @cached_property
    def message(self) -> Message | None:
        messages, (start, end, _) = self.scene.messages, self.match
        # A wording may begin a little ahead of the word that marks its message, as in "ImportError:".
        ahead = messages.owner(min(start + 16, end - 1))
        return ahead if ahead and ahead.start >= start and ahead.kind is not Kind.COMPLAINT else messages.owner(start)

    @cached_property
    def file(self) -> str:
        return self.scene.messages.file(self.message) if self.message else ""

    def fact(self, name: str) -> str:
        if name in self.match.facts:
            return self.match.facts[name]
        if name == "file":
            return self.file
        if name == "place":
            return f"{self.file}:{self.message.line}" if self.message and self.file else ""
        if name == "message":
            return self._words()
        return self.scene.context.fact(name, self.match.start)

    def _words(self) -> str:
        if not self.message:
            return ""
        quoted = self.scene.messages.quote(self.message.start, self.message.body).text
        return _BEFORE_WORDS.split(quoted, maxsplit=1)[-1] if self.file else quoted

    def version(self, name: str) -> Version:
        return parse_version(self.fact(name))

    def like(self, name: str, pattern: str) -> bool:
        """Whether a fact matches, with or without its underscores, and with either kind of slash."""
        value = self.fact(name).replace("_", "").replace("\\", "/")
        return bool(re.fullmatch(pattern.replace("_", ""), value, re.DOTALL))

    def mentions(self, *wordings: str) -> bool:
        """Whether the log has any of these, anywhere."""
        return any(self.scene.clues(wording) for wording in wordings)

    def follows(self, pattern: str, reach: int) -> bool:
        """Whether a regular expression matches in the folded text just before."""
        return bool(re.search(pattern, self.scene.log.folded[max(0, self.match.start - reach) : self.match.start]))

    def precedes(self, pattern: str, reach: int) -> bool:
        return bool(re.search(pattern, self.scene.log.folded[self.match.end : self.match.end + reach]))

    @property
    def windows(self) -> bool:
        return self.fact("platform") == "windows"

    @property
    def is_error(self) -> bool:
        return bool(self.message and self.message.kind is Kind.COMPILE_ERROR)

    @property
    def in_library(self) -> bool:
        return bool(self.message and self.file and self.scene.messages.in_library(self.message))

    @property
    def step_errors(self) -> list[Message]:
        return self.scene.errors_by_step.get(self.message.step, []) if self.message else []

    @property
    def leads(self) -> bool:
        """Whether no compile error of its step comes before it."""
        return not self.step_errors or self.step_errors[0] is self.message

    @property
    def trusted(self) -> bool:
        """False for an error that follows one inside a library's header, after which any name may seem undeclared."""
        return self.leads or not self.scene.messages.in_library(self.step_errors[0])
