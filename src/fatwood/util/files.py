"""Writing files. No reader, and no crash, ever sees half of one that is published."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from fatwood.hook.locked_files import move_aside

_RENAME_PAUSES = (0.01, 0.05, 0.25, 1.0) if os.name == "nt" else ()


def replace(source: Path, destination: Path) -> None:
    """Rename over the destination. On Windows a virus scanner or indexer may hold a new file for a moment."""
    for pause in _RENAME_PAUSES:
        try:
            return os.replace(source, destination)
        except PermissionError:
            time.sleep(pause)
    if _RENAME_PAUSES and destination.is_file():  # held all this while: some process has loaded it
        move_aside(str(destination))
    return os.replace(source, destination)


@contextlib.contextmanager
def publishing(destination: Path) -> Iterator[Path]:
    """Yields a draft's path beside the destination, and renames the draft into place if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        yield draft
        replace(draft, destination)
    finally:
        draft.unlink(missing_ok=True)


def publish(destination: Path, content: bytes) -> None:
    with publishing(destination) as draft:
        draft.write_bytes(content)


def write_texts(texts: Mapping[str, str]) -> None:
    """By path, into folders that nobody reads yet."""
    for parent in set(map(os.path.dirname, texts)):
        os.makedirs(parent, exist_ok=True)
    for path, text in texts.items():
        with open(path, "wb") as file:
            file.write(text.encode("utf-8", "surrogateescape"))
