"""Presents a decision as rows, which say of each candidate whether it is used, and if not, why."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from fatwood.toolchain.candidate import Candidate, Problem, T
from fatwood.toolchain.select.choose import compiler_problems, toolkit_problems
from fatwood.toolchain.select.decision import Decision

Kind = Literal["toolkit", "compiler"]


@dataclass(frozen=True)
class Row:
    """One candidate, as `fatwood toolchain list`, the doctor and an error message show it."""

    kind: Kind
    name: str  # A name such as "CUDA 13.0". It is empty if no working program was found.
    place: str
    used: bool
    named: bool
    problems: tuple[Problem, ...]
    is_checked: bool = False  # Whether the candidate was checked against a torch.

    @property
    def title(self) -> str:
        return f"{self.name} ({self.place})" if self.name else self.place

    @property
    def refusal(self) -> Problem | None:
        """The first problem that rules the candidate out."""
        return next((problem for problem in self.problems if problem.severity == "fatal"), None)

    @property
    def status(self) -> str:
        if self.used:
            return "used"
        if self.problems:
            return "unfit" if self.refusal else "risky"
        return "fits" if self.is_checked else "found"

    @property
    def verdict(self) -> str:
        """The status, followed by the reason for each problem."""
        return ": ".join(filter(None, [self.status, "; ".join(problem.reason for problem in self.problems)]))


def rows(decision: Decision) -> list[Row]:
    constraints, choice = decision.constraints, decision.choice
    chosen = [part for part in (choice.toolkit, choice.host, choice.cuda_host) if part] if choice else []
    toolkit = decision.toolkit.found if decision.toolkit else None

    def checked_row(kind: Kind, candidate: Candidate[T], problems: tuple[Problem, ...]) -> Row:
        return replace(
            unchecked_row(kind, candidate),
            used=any(candidate is part for part in chosen),
            problems=problems,
            is_checked=True,
        )

    return [
        *(
            checked_row("toolkit", candidate, toolkit_problems(candidate, constraints))
            for candidate in decision.toolkits
        ),
        *(
            checked_row("compiler", candidate, compiler_problems(candidate, toolkit, constraints))
            for candidate in decision.compilers
        ),
    ]


def unchecked_row(kind: Kind, candidate: Candidate[T]) -> Row:
    """Return the row for a candidate that has not been checked against any torch."""
    place = f"{candidate.origin}={candidate.path}" if candidate.named else candidate.path
    return Row(
        kind, str(candidate.found or ""), place, False, candidate.named, (candidate.defect,) if candidate.defect else ()
    )
