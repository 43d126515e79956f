"""Makes the C++ part of a patch: applies the edits, and turns each prelude into includes at the top of its source."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fatwood.build.repair_records import RepairRecord
from fatwood.cxx.edits import Edit, edited
from fatwood.cxx.source_file import SourceFile

_HEADER_START = "// Stands in for what torch, CUDA or the compiler no longer provides.\n#pragma once\n"


def _unused_header_paths(folder: Path) -> Iterator[Path]:
    names = itertools.chain(["compat.h"], (f"compat_{number}.h" for number in itertools.count(2)))
    paths = (folder / name for name in names)
    return (path for path in paths if not os.path.lexists(path))


def _start_of_code(file: SourceFile) -> int:
    """Return the offset of the first line after a file's opening comments."""
    first = len(file.code) - len(file.code.lstrip())
    start = file.code.rfind("\n", 0, first) + 1
    newline = file.text.rfind("\n", 0, first) + 1
    return newline if not file.text[newline:first].strip() else start


def _are_only_includes(snippets: Sequence[str]) -> bool:
    return all(re.fullmatch(r"#include <.*>", snippet) for snippet in snippets)


def changed_sources(records: Sequence[RepairRecord], folder: Path) -> dict[Path, str]:
    """Return the new text of each changed source and of each new header."""
    edits: dict[Path, list[Edit]] = defaultdict(list)
    users: dict[str, set[Path]] = defaultdict(set)
    for record in records:
        for name, start, end, text in record["edits"]:
            edits[record["root"] / name].append(Edit("", start, end, text))
        for name, prelude in record["preludes"].items():
            for snippet in prelude:
                users[snippet].add(record["root"] / name)
    # Snippets that the same sources need share a header. The most used come first, which puts each snippet after those
    # that it relies on.
    groups: dict[frozenset[Path], list[str]] = defaultdict(list)
    for snippet, sources in sorted(users.items(), key=lambda pair: -len(pair[1])):
        groups[frozenset(sources)].append(snippet)
    texts: dict[Path, str] = {}
    lines: dict[Path, list[str]] = defaultdict(list)
    for group, snippets in groups.items():
        common = Path(os.path.commonpath([source.parent for source in group]))
        header_folder = common if common.is_relative_to(folder) else folder
        header = next(path for path in _unused_header_paths(header_folder) if path not in texts)
        if not _are_only_includes(snippets):
            texts[header] = _HEADER_START + "".join(f"\n{snippet}\n" for snippet in snippets)
        for source in group:
            relative = Path(os.path.relpath(header, source.parent)).as_posix()
            lines[source] += snippets if _are_only_includes(snippets) else [f'#include "{relative}"']
    for path in {*edits, *lines}:
        file = SourceFile.read(str(path))
        if lines[path]:
            edits[path].append(Edit("", _start_of_code(file), _start_of_code(file), "\n".join(lines[path]) + "\n"))
        newline = "\r\n" if "\r\n" in file.text else "\n"
        texts[path] = edited(
            file.text, (edit._replace(text=re.sub(r"\r?\n", newline, edit.text)) for edit in edits[path])
        )
    return texts
