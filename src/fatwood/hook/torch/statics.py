"""Gives a rebuilt library its own static data, in a process that has loaded an earlier build of it.

gcc marks the statics of inline functions and templates as unique (STB_GNU_UNIQUE), and the loader then binds every
library to the first copy that it ever saw. The new code would run on the old build's constants.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import tempfile
from typing import Iterator

_ELF_64_LITTLE = b"\x7fELF\x02\x01"
_DYNAMIC_SYMBOLS = 11
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, link
_SYMBOL = struct.Struct("<IB19x")  # name, binding and type
_UNIQUE, _WEAK = 10, 2


@contextlib.contextmanager
def own_statics(path: str, earlier: list[str]) -> Iterator[str]:
    """The path to load after the `earlier` builds: the library's own, or that of a copy which lasts for the block."""
    image = _unshared(path, earlier) if earlier else None
    if image is None:
        yield path
        return
    beside = os.path.dirname(path)  # where it may look for other libraries
    with tempfile.NamedTemporaryFile(
        dir=beside if os.access(beside, os.W_OK) else None, prefix=".", suffix=".draft"
    ) as copy:
        copy.write(image)
        copy.flush()
        yield os.path.realpath(copy.name)


def _unshared(path: str, earlier: list[str]) -> bytes | None:
    """The library with those symbols made weak that an `earlier` one has claimed; None if there are none.

    What it shares with torch, or with any other library, stays shared.
    """
    with open(path, "rb") as file:
        image = bytearray(file.read())
    if not image.startswith(_ELF_64_LITTLE):
        return None
    loaded = [ctypes.CDLL(name, os.RTLD_NOLOAD) for name in earlier]
    claimed = [
        place for place, name in _unique_symbols(image) if any(_holder(library, name) in earlier for library in loaded)
    ]
    for place in claimed:
        image[place] = _WEAK << 4 | image[place] & 0xF
    return bytes(image) if claimed else None


def _unique_symbols(image: bytearray) -> Iterator[tuple[int, str]]:
    """Where each has its binding, and its name."""
    start, count = struct.unpack_from("<Q12xH", image, 0x28)
    sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
    for kind, offset, size, link in sections:
        if kind == _DYNAMIC_SYMBOLS:
            for index, (name, info) in enumerate(_SYMBOL.iter_unpack(image[offset : offset + size])):
                if info >> 4 == _UNIQUE:
                    text = sections[link][1] + name
                    yield offset + index * _SYMBOL.size + 4, os.fsdecode(bytes(image[text : image.index(0, text)]))


def _holder(library: ctypes.CDLL, name: str) -> str | None:
    """The file whose copy of the symbol `library` uses. A thread's own copy lies in no file, and counts as its."""
    try:
        address = library[name]
    except AttributeError:
        return None
    found = (ctypes.c_char_p * 4)()  # Dl_info, which starts with the file's name
    return os.fsdecode(found[0] or b"") if ctypes.CDLL(None).dladdr(address, found) else library._name
