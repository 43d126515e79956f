"""What an entry of the catalogue is made of."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from fatwood.diagnose.finding import Evidence, Finding, Remedy

if TYPE_CHECKING:
    from fatwood.diagnose.clue import Clue

Facts = Callable[[str], str]  # a fact by its name; empty where it isn't known


class Rank(IntEnum):
    """Findings of one rank keep the order of the log."""

    SWEEPING = 0  # breaks every compile, so errors in the sources mean nothing beside it
    CAUSE = 1
    INFERRED = 2  # likely, from less than a message that says so
    MASK = 3  # hides the real error
    FOLLOW_ON = 4  # what any earlier failure leads to: a cause only where there is none


@dataclass(frozen=True)
class Sign:
    """One way in which a fault shows: any of the wordings (see pattern.py), where the condition holds."""

    wordings: Sequence[str]
    when: Callable[[Clue], object] | None = None
    last_resort: bool = False  # only for a message that no other sign claims
    in_warning: bool = False


def says(*wordings: str, when: Callable[[Clue], object] | None = None, last_resort: bool = False) -> Sign:
    return Sign(wordings, when, last_resort)


@dataclass(frozen=True)
class Fault:
    """In the texts, `{fact|words}` gives the words where the fact isn't known, and `[[ {fact}]]` gives nothing."""

    key: str  # the id; `id/form` where one fault needs other words in another setting
    cause: str
    fix: str
    signs: Sequence[Sign] = ()
    avoid: str = ""
    automatic: str = ""
    rank: Rank = Rank.CAUSE
    derive: Callable[[Facts], dict[str, str]] | None = None  # facts that follow from others
    remedy: Callable[[Sequence[Facts]], Remedy | None] | None = None  # from the facts of each place where it shows
    explains: Sequence[str] = ()  # keys of faults that are consequences of this one

    @property
    def id(self) -> str:
        return self.key.partition("/")[0]

    def finding(self, places: Sequence[Facts], evidence: Sequence[Evidence] = ()) -> Finding:
        derived = self.derive(places[0]) if self.derive else {}

        def facts(name: str) -> str:
            return derived.get(name) or places[0](name)

        cause, fix, avoid = (_fill(text, facts) for text in (self.cause, self.fix, self.avoid))
        remedy = self.remedy(places) if self.remedy else None
        return Finding(self.id, cause, fix, tuple(evidence), remedy, avoid, self.automatic)


_SLOT = re.compile(r"\[\[(.*?)\]\]|\{(\w+)(?:\|([^{}]*))?\}")


def _fill(template: str, facts: Facts) -> str:
    def slot(found: re.Match[str]) -> str:
        if found[1] is not None:
            return _fill(found[1], facts) if all(map(facts, re.findall(r"\{(\w+)\}", found[1]))) else ""
        # Facts come from logs and binaries: they must not end a code span or drive the terminal.
        value = "".join(char if char.isprintable() else " " for char in facts(found[2])).replace("`", "'")
        return (value if len(value) <= 400 else f"{value[:397]}...") or found[3] or ""

    return _SLOT.sub(slot, template)
