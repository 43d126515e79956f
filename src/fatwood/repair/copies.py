"""Checks that edited copies are the project's files with the edits, and nothing else.

The copies' includes are rewritten from our own search for headers, which may differ from the compiler's.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from fatwood.cxx.edits import Edit
from fatwood.cxx.includes import IncludeClosure
from fatwood.repair.analysis.program import Inclusion
from fatwood.repair.model import Repair

_ONCE = re.compile(r"#\s*pragma\s+once")


def has_computed_file_test(closure: IncludeClosure) -> bool:
    """Return whether a condition may test for a file by a name that can't be redirected. It need not include the file."""
    files = closure.files.values()
    tests = sum(len(re.findall(r"\b__has_include(?:_next)?\s*\(", file.code)) for file in files)
    return tests > sum(include.probe for file in files for include in file.includes)


def include_mismatch(
    written: Collection[Inclusion],
    copied: Collection[Inclusion],
    edits: Iterable[Edit],
    closure: IncludeClosure,
    is_copy: Callable[[str], bool],
) -> str | None:
    """Return how the preprocessor reads the copies otherwise than the files as they are written, if it does."""
    before, after = ({inclusion.path for inclusion in inclusions} for inclusions in (written, copied))
    if not before:
        return None
    if not after:
        return "the preprocessor fails on it"
    for path in sorted(before ^ after):
        return f"it would {'not ' if path in before else ''}include {path}, unlike the original"
    edited = {edit.path for edit in edits}
    originals = {inclusion.path for inclusion in copied if inclusion.has_code and not is_copy(inclusion.previous)}
    for path in sorted(originals & closure.files.keys()):
        is_also_copied = any(inclusion.path == path and is_copy(inclusion.previous) for inclusion in copied)
        if path in edited or (is_also_copied and _ONCE.search(closure.files[path].code)):
            return f"an include that fatwood can't redirect leads to the original of {path}"
    return None


def lost_edit(repairs: Sequence[Repair], closure: IncludeClosure) -> tuple[Repair, Edit] | None:
    """Return an edit, with its repair, that lies in text which another repair moves. The old text would live on."""
    for moving in repairs:
        moved = " ".join(edit.text for edit in moving.edits)
        # Only an edit of several tokens has room for another.
        spans = [edit for edit in moving.edits if not _text_of(edit, closure).isidentifier() and edit.start < edit.end]
        for repair in (repair for repair in repairs if spans and repair.note != moving.note):
            for edit in repair.edits:
                is_inside = any(
                    span.path == edit.path and span.start <= edit.start < edit.end <= span.end for span in spans
                )
                if is_inside and _text_of(edit, closure) in moved:
                    return repair, edit
    return None


def _text_of(edit: Edit, closure: IncludeClosure) -> str:
    return closure.files[edit.path].text[edit.start : edit.end]
