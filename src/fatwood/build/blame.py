"""Chooses what to show when a source still fails after repairs: the errors of the file as it is written."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from fatwood.cxx.includes import IncludeClosure
from fatwood.cxx.markers import Location
from fatwood.execute.failure import StepFailed
from fatwood.repair.analysis.diagnostics import Diagnostic
from fatwood.repair.model import CompileUnit
from fatwood.repair.stage import PRELUDE, SUPPLIED

_OUR_FAULT = "fatwood tried a repair, which didn't compile; the full log has that attempt."


class FailedCompile(NamedTuple):
    unit: CompileUnit
    failure: StepFailed
    errors: list[Diagnostic]


def failure_as_written(attempts: Sequence[FailedCompile], closure: IncludeClosure, scratch: str) -> StepFailed:
    """Return the last failure without the errors that fatwood's own text may have caused.

    If that leaves none, it returns the earlier errors that the repair was meant to cure.
    """
    last = attempts[-1]
    if len(attempts) == 1 and not (last.unit.prelude or last.unit.edits):
        return last.failure
    appendix = f"\nWith all of fatwood's repairs:\n{last.failure.log}"
    own: list[list[Diagnostic]] = []
    for attempt in attempts:
        own.append(_as_written(attempt, [error for errors in own for error in errors], closure, scratch))
    for attempt, errors in zip(reversed(attempts), reversed(own), strict=True):
        if attempt is last and errors == attempt.errors:
            return last.failure
        if errors:
            touched = {place for error in last.errors for place in error.locations}
            shown = [error for error in errors if error.location in touched] or errors
            is_ours = attempt is not last or len(errors) < len(last.errors)
            result = attempt.failure.result._replace(output="".join(error.text for error in shown))
            return StepFailed(attempt.failure.what, result, _OUR_FAULT if is_ours else "", appendix)
    note = "These errors come from text that fatwood added. FATWOOD_REPAIR=0 shows those of the file as it is written."
    return StepFailed(last.failure.what, last.failure.result, note)


def _as_written(
    attempt: FailedCompile, earlier: Sequence[Diagnostic], closure: IncludeClosure, scratch: str
) -> list[Diagnostic]:
    """Return the attempt's errors that are the project's own, each in the words of the first attempt that gave it."""
    known: dict[tuple[Location | None, str], Diagnostic] = {}
    for error in earlier:
        known.setdefault((error.location, error.message), error)
    edited = {
        Location(edit.path, line)
        for edit in attempt.unit.edits
        for file in [closure.files[edit.path]]
        for line in range(file.line_of(edit.start), file.line_of(edit.end) + 1)
    }
    own, follows_ours = [], False
    for error in attempt.errors:
        is_ours = any(place in edited or _is_added(place, scratch) for place in error.locations)
        if before := known.get((error.location, error.message)):
            own.append(before)
        elif not is_ours and not follows_ours:
            own.append(error)
        else:
            follows_ours = True  # An error in fatwood's text may cause the errors after it.
    return own


def _is_added(place: Location, scratch: str) -> bool:
    """Return whether the place is in text that a repair added. The scratch folder also has slim copies of torch's."""
    return place.path.startswith(scratch) and not {PRELUDE, SUPPLIED}.isdisjoint(
        PurePath(place.path[len(scratch) :]).parts
    )
