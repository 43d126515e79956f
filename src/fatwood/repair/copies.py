"""Checks that the compiler reads edited copies as it would read the project's files with the edits.

The includes in the copies are rewritten from fatwood's own search for headers, which may differ from the compiler's.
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
    """Return whether a `__has_include` has an argument that can't be redirected to a copy, such as a macro."""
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
    """Return how the preprocessor includes other files for the copies than for the originals, or None."""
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
    """Return an edit, with its repair, that would be lost because another repair moves the text that it changes."""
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
