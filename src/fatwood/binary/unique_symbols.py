"""Lists the STB_GNU_UNIQUE symbols of an ELF library, which the hook unshares when it loads a second build of it.

This runs on every warm load, so it reads the two tables directly: importing pyelftools would take longer than the load.
"""

from __future__ import annotations

import os
import re
import struct
from typing import BinaryIO, NamedTuple

_ELF_64_LITTLE = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<40xQ12xH2x")  # The fields are e_shoff and e_shnum.
_SECTION = struct.Struct("<4xI16xQQI20x")
_SHT_DYNSYM = 11
_SYMBOL_SIZE, _ST_INFO_OFFSET = 24, 4
_UNIQUE_INFO = rb"[\xa0-\xaf]"  # The high half of st_info is the binding, and STB_GNU_UNIQUE is 10.
_STB_WEAK = 2


class UniqueSymbol(NamedTuple):
    name: str
    offset: int  # The symbol's st_info byte is at this offset in the file.
    weak_byte: int  # Writing this value there makes the symbol weak.


class _Section(NamedTuple):
    type: int
    offset: int
    size: int
    link: int


def unique_symbols(path: str) -> list[UniqueSymbol]:
    """Return no symbols for a file that is not a readable 64-bit ELF library. Loading it reports what is wrong."""
    try:
        with open(path, "rb") as file:
            return _read_symbols(file)
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        return []


def _read_symbols(file: BinaryIO) -> list[UniqueSymbol]:
    header = file.read(_HEADER.size)
    if not header.startswith(_ELF_64_LITTLE):
        return []
    start, count = _HEADER.unpack(header)
    sections = [_Section(*fields) for fields in _SECTION.iter_unpack(_read(file, start, count * _SECTION.size))]
    table = next((section for section in sections if section.type == _SHT_DYNSYM), None)
    if table is None:
        return []
    entries = _read(file, table.offset, table.size)
    names = _read(file, sections[table.link].offset, sections[table.link].size)
    symbols = []
    for match in re.finditer(_UNIQUE_INFO, entries[_ST_INFO_OFFSET::_SYMBOL_SIZE]):
        entry = match.start() * _SYMBOL_SIZE
        (name_start,) = struct.unpack_from("<I", entries, entry)
        name = os.fsdecode(names[name_start : names.index(0, name_start)])
        symbols.append(UniqueSymbol(name, table.offset + entry + _ST_INFO_OFFSET, _STB_WEAK << 4 | match[0][0] & 0xF))
    return symbols


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    if offset + size > file.seek(0, os.SEEK_END):
        raise ValueError("The library is truncated.")
    file.seek(offset)
    return file.read(size)
