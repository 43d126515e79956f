"""The results of a diagnosis: findings, the evidence for them, and remedies."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    """A line of a log, or another observation, that supports a finding."""

    line: int  # Lines count from 1 in the original log. It is 0 if the evidence comes from no log.
    text: str


@dataclass(frozen=True)
class Remedy:
    """A change that a build can make by itself before it retries the failed step."""

    note: str  # The console shows this after "repaired".
    includes: tuple[str, ...] = ()  # These headers, such as "cstdint", are included before the source.
    nvcc_flags: tuple[str, ...] = ()
    alone: bool = False  # Whether the step must run while no other step does.


@dataclass(frozen=True)
class Finding:
    """A fault that was found, described with the versions and files of the case at hand."""

    id: str
    cause: str
    fix: str
    evidence: tuple[Evidence, ...] = ()
    remedy: Remedy | None = None
    avoid: str = ""  # This warns against the wrong advice that is usually given.
    automatic: str = ""  # This says what `fatwood run` does about the fault. It is empty if it can do nothing.
