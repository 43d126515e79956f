"""What fatwood concluded, and from what."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    line: int  # counted from 1 in the log as it was given; 0 where there is no log
    text: str


@dataclass(frozen=True)
class Remedy:
    """What a build can change by itself before it tries the failed step once more."""

    note: str  # as shown after "repaired"
    includes: tuple[str, ...] = ()  # headers to read before the source: "cstdint"
    nvcc_flags: tuple[str, ...] = ()
    alone: bool = False  # run it with no other step beside it


@dataclass(frozen=True)
class Finding:
    id: str
    cause: str
    fix: str
    evidence: tuple[Evidence, ...] = ()
    remedy: Remedy | None = None
    avoid: str = ""  # the wrong advice that is usually given
    automatic: str = ""  # what `fatwood run` does about it; empty where it can do nothing
