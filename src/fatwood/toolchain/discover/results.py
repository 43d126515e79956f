"""Turns the results of probes into a list of candidates."""

from __future__ import annotations

from fatwood.toolchain.candidate import Candidate, Problem, T
from fatwood.toolchain.model import Toolkit


def candidate_for(origin: str, path: str, result: T | Problem) -> Candidate[T]:
    return Candidate(origin, path, defect=result) if isinstance(result, Problem) else Candidate(origin, path, result)


def without_duplicates(candidates: list[Candidate[T]]) -> list[Candidate[T]]:
    """Keep the first candidate for each program, which may have many names.

    Every candidate that the user named stays too, since each variable gives its program a role.
    """
    kept, seen = [], set()
    for candidate in candidates:
        found = candidate.found
        identity = (found.version, found.programs[1:3], found.include_dirs) if found else candidate.path
        if candidate.named or identity not in seen:
            kept.append(candidate)
        if not candidate.named or isinstance(found, Toolkit):
            seen.add(identity)
    return kept
