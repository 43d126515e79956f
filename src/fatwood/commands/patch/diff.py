"""Puts a project's patch together, in git's format."""

from __future__ import annotations

import codecs
import difflib
import io
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fatwood.build import repair_records
from fatwood.commands.patch.flags import Scripts, carry_flags
from fatwood.commands.patch.sources import changed_sources
from fatwood.util.errors import UsageError


class Patch(NamedTuple):
    diff: bytes
    names: list[str]  # of the extensions that it is for
    left: list[str]  # what a diff can't carry
    conditions: list[str]  # what they were built with


def patch_for(folder: Path) -> Patch:
    files = repair_records.project_files(folder)
    records, stale = repair_records.records_for(folder, files)
    if not records:
        reason = f"{', '.join(stale)} changed after the last build" if stale else "fatwood has built nothing"
        raise UsageError(
            f"{reason} in {folder}. Build the project with `fatwood run` or `fatwood install`, then try again."
        )
    left = [f"{name}: its sources changed after the last build, so build it again" for name in stale]
    scripts = Scripts(files)
    for record in records:
        left += [f"{record['name']}: {text}" for text in carry_flags(record, scripts.of(record))]
        left += [f"{record['name']}: {text}" for text in record.get("by_hand", ())]
    # git takes a patch's paths from the top of the checkout, and silently skips those outside the current folder.
    top = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), folder)
    pieces: list[bytes] = []
    for path, text in sorted({**changed_sources(records, folder), **scripts.changed}.items()):
        if path.is_relative_to(folder):
            pieces += _file_diff(path, path.relative_to(top).as_posix(), text)
        else:
            left.append(f"{path} was repaired too, but it lies outside this folder")
    conditions = [
        f"torch {record['torch']}, "
        + " ".join(f"{name}={shlex.quote(value)}" for name, value in record["variables"].items())
        for record in records
    ]
    names = sorted({record["name"] for record in records})
    return Patch(b"".join(pieces), names, list(dict.fromkeys(left)), list(dict.fromkeys(conditions)))


def _quoted(name: str) -> bytes:
    plain = os.fsencode(name)
    escaped = re.sub(rb'[\x00-\x1f"\\]', lambda char: b"\\%03o" % char[0][0], plain)
    return plain if escaped == plain and b" " not in plain else b'"%s"' % escaped


def _file_diff(path: Path, name: str, text: str) -> Iterator[bytes]:
    exists = path.exists()
    old = path.read_bytes() if exists else b""
    new = text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8", "surrogateescape")
    if new == old:
        return
    before, after = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    yield b"diff --git %s %s\n" % (before, after) + b"new file mode 100644\n" * (not exists)
    lines = (io.BytesIO(content).readlines() for content in (old, new))
    for line in difflib.diff_bytes(
        difflib.unified_diff, next(lines), next(lines), before if exists else b"/dev/null", after
    ):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
