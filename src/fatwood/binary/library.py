"""Opens a library of either format. A file that can't be read as one is the user's mistake, and says why."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fatwood.binary.model import Library
from fatwood.util.errors import UsageError


def read_library(path: str | os.PathLike[str]) -> Library:
    with _opened(path) as (stream, is_elf):
        if is_elf:
            from fatwood.binary import elf

            return elf.read(stream, Path(path))
        from fatwood.binary import pe

        return pe.read(Path(path))


def read_sections(path: str | os.PathLike[str]) -> list[tuple[str, int, int]]:
    """The name, offset and size of each section, also of an ELF object file."""
    with _opened(path) as (stream, is_elf):
        if is_elf:
            from fatwood.binary import elf

            return elf.sections(stream)
        from fatwood.binary import pe

        return pe.sections(Path(path))


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, bool]]:
    try:
        stream = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}.") from None
    with stream:
        magic = stream.read(4)
        if magic != b"\x7fELF" and not magic.startswith(b"MZ"):
            hint = "it is empty" if not magic else "unpack it first" if magic[:2] == b"PK" else "it is not ELF or PE"
            raise UsageError(f"{path} is no .so or .pyd: {hint}.")
        try:
            yield stream, magic == b"\x7fELF"
        except Exception as error:  # on damaged input, pyelftools and pefile raise errors of every type
            raise UsageError(f"{path} is damaged, or is no shared library: {error or type(error).__name__}.") from None
