"""The C++ side of a patch: the edits in place, and each prelude as includes at the top of its source."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fatwood.build.repair_records import Record
from fatwood.cxx.edits import Edit, edited
from fatwood.cxx.source_file import SourceFile

_PREAMBLE = "// Stands in for what torch, CUDA or the compiler no longer provides.\n#pragma once\n"


def _free_names(folder: Path) -> Iterator[Path]:
    paths = (folder / f"compat{f'_{number}' * (number > 1)}.h" for number in itertools.count(1))
    return (path for path in paths if not os.path.lexists(path))


def _top(file: SourceFile) -> int:
    """The start of the first line after the opening comments."""
    first = len(file.code) - len(file.code.lstrip())
    start = file.code.rfind("\n", 0, first) + 1
    newline = file.text.rfind("\n", 0, first) + 1
    return newline if not file.text[newline:first].strip() else start


def _short(pieces: Sequence[str]) -> bool:
    return all(re.fullmatch(r"#include <.*>", piece) for piece in pieces)


def changed_sources(records: Sequence[Record], folder: Path) -> dict[Path, str]:
    """The new text of each file, new headers included."""
    edits: dict[Path, list[Edit]] = defaultdict(list)
    users: dict[str, set[Path]] = defaultdict(set)
    for record in records:
        for name, start, end, text in record["edits"]:
            edits[record["root"] / name].append(Edit("", start, end, text))
        for name, prelude in record["preludes"].items():
            for piece in prelude:
                users[piece].add(record["root"] / name)
    # Pieces that the same sources need share a header. A piece has no more users than one that it relies on.
    groups: dict[frozenset[Path], list[str]] = defaultdict(list)
    for piece, sources in sorted(users.items(), key=lambda pair: -len(pair[1])):
        groups[frozenset(sources)].append(piece)
    texts: dict[Path, str] = {}
    lines: dict[Path, list[str]] = defaultdict(list)
    for group, pieces in groups.items():
        common = Path(os.path.commonpath([source.parent for source in group]))
        header = next(
            path for path in _free_names(common if common.is_relative_to(folder) else folder) if path not in texts
        )
        if not _short(pieces):
            texts[header] = _PREAMBLE + "".join(f"\n{piece}\n" for piece in pieces)
        for source in group:
            spelled = Path(os.path.relpath(header, source.parent)).as_posix()
            lines[source] += pieces if _short(pieces) else [f'#include "{spelled}"']
    for path in {*edits, *lines}:
        file = SourceFile.read(str(path))
        if lines[path]:
            edits[path].append(Edit("", _top(file), _top(file), "\n".join(lines[path]) + "\n"))
        newline = "\r\n" if "\r\n" in file.text else "\n"
        texts[path] = edited(
            file.text, (edit._replace(text=re.sub(r"\r?\n", newline, edit.text)) for edit in edits[path])
        )
    return texts
