"""Gives a rebuilt library its own static data, in a process that has loaded an earlier build of it.

gcc marks the statics of inline functions and templates as unique (STB_GNU_UNIQUE), and the dynamic loader then binds
every library to the first copy that it saw. The new code would run on the old build's constants. The engine lists these
symbols, but only this process can tell which of them an earlier build defines.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import tempfile
from typing import Iterator


@contextlib.contextmanager
def own_statics(path: str, unique_symbols: list[tuple[str, int, int]], earlier: list[str]) -> Iterator[str]:
    """Yield the path to load after the `earlier` builds: the library's own, or that of a temporary patched copy."""
    patches = _patches(unique_symbols, earlier) if earlier and unique_symbols else {}
    if not patches:
        yield path
        return
    with open(path, "rb") as file:
        image = bytearray(file.read())
    for offset, byte in patches.items():
        image[offset] = byte
    beside = os.path.dirname(path)  # The library may look for others relative to its own folder.
    with tempfile.NamedTemporaryFile(
        dir=beside if os.access(beside, os.W_OK) else None, prefix=".", suffix=".draft"
    ) as copy:
        copy.write(image)
        copy.flush()
        yield os.path.realpath(copy.name)


def _patches(unique_symbols: list[tuple[str, int, int]], earlier: list[str]) -> dict[int, int]:
    """Return the bytes, by offset, that make weak each symbol that an `earlier` build defines.

    A symbol that torch or any other library defines stays shared.
    """
    loaded = [ctypes.CDLL(path, os.RTLD_NOLOAD) for path in earlier]
    return {
        offset: weak_byte
        for name, offset, weak_byte in unique_symbols
        if any(_defining_file(library, name) in earlier for library in loaded)
    }


def _defining_file(library: ctypes.CDLL, name: str) -> str | None:
    """Return the file whose copy of the symbol `library` uses. A thread-local copy counts as the library's own."""
    try:
        address = library[name]
    except AttributeError:
        return None
    found = (ctypes.c_char_p * 4)()  # This is a Dl_info, whose first field is the file's name.
    return os.fsdecode(found[0] or b"") if ctypes.CDLL(None).dladdr(address, found) else library._name
