"""A decision as rows: each candidate, whether it is used, and if not, why."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from fatwood.toolchain.candidate import Candidate, Objection, T
from fatwood.toolchain.select.choose import compiler_objections, toolkit_objections
from fatwood.toolchain.select.decision import Decision

Kind = Literal["toolkit", "compiler"]


@dataclass(frozen=True)
class Row:
    kind: Kind
    name: str  # "CUDA 13.0"; empty where nothing was found
    place: str
    used: bool
    named: bool
    objections: tuple[Objection, ...]
    judged: bool = False  # it was measured against a torch

    @property
    def title(self) -> str:
        return f"{self.name} ({self.place})" if self.name else self.place

    @property
    def refusal(self) -> Objection | None:
        """The first objection that rules it out."""
        return next((objection for objection in self.objections if objection.weight == "never"), None)

    @property
    def status(self) -> str:
        if self.used:
            return "used"
        if self.objections:
            return "unfit" if self.refusal else "risky"
        return "fits" if self.judged else "found"

    @property
    def verdict(self) -> str:
        return ": ".join(filter(None, [self.status, "; ".join(objection.reason for objection in self.objections)]))


def rows(decision: Decision) -> list[Row]:
    demands, choice = decision.demands, decision.choice
    chosen = [part for part in (choice.toolkit, choice.host, choice.cuda_host) if part] if choice else []
    toolkit = decision.toolkit.found if decision.toolkit else None

    def judged(kind: Kind, one: Candidate[T], objections: tuple[Objection, ...]) -> Row:
        return replace(row(kind, one), used=any(one is part for part in chosen), objections=objections, judged=True)

    return [
        *(judged("toolkit", one, toolkit_objections(one, demands)) for one in decision.toolkits),
        *(judged("compiler", one, compiler_objections(one, toolkit, demands)) for one in decision.compilers),
    ]


def row(kind: Kind, one: Candidate[T]) -> Row:
    """With no torch to measure it against."""
    place = f"{one.origin}={one.path}" if one.named else one.path
    return Row(kind, str(one.found or ""), place, False, one.named, (one.defect,) if one.defect else ())
