"""The symbol table of an ELF object, read and changed in place."""

from __future__ import annotations

import struct
from typing import NamedTuple

# 64-bit little-endian ELF, the only kind that CUDA has. pyelftools can't write, and is slow to read so many symbols.
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMBOL_TABLE = 2
LOCAL, GLOBAL, WEAK = 0, 1, 2
HIDDEN = 2


class UnknownObject(Exception):
    """The object is of a kind whose symbols can't be changed here."""


class Symbol(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def binding(self) -> int:
        return self.info >> 4

    def bound(self, binding: int) -> Symbol:
        return self._replace(info=binding << 4 | self.info & 15)


class ObjectFile:
    def __init__(self, content: bytes) -> None:
        if content[:6] != b"\x7fELF\x02\x01":
            raise UnknownObject("its objects are of an unknown kind")
        self._content = bytearray(content)
        (self._headers,), (count,) = struct.unpack_from("<Q", content, 0x28), struct.unpack_from("<H", content, 0x3C)
        self._sections = [
            list(_SECTION.unpack_from(content, self._headers + index * _SECTION.size)) for index in range(count)
        ]
        self._table = next((index for index, section in enumerate(self._sections) if section[1] == _SYMBOL_TABLE), None)
        if self._table is None:
            raise UnknownObject("its object has too many sections")
        self._names = bytearray(self._data(self._sections[self._table][6]))
        self.symbols = [Symbol(*fields) for fields in _SYMBOL.iter_unpack(self._data(self._table))]
        self.index = {self._name(symbol): index for index, symbol in enumerate(self.symbols)}

    def _data(self, index: int) -> bytes:
        offset, size = self._sections[index][4:6]
        return bytes(self._content[offset : offset + size])

    def _name(self, symbol: Symbol) -> str:
        return self._names[symbol.name : self._names.index(0, symbol.name)].decode(errors="replace")

    @property
    def undefined(self) -> list[str]:
        return [name for name, index in self.index.items() if name and not self.symbols[index].section]

    def defined(self, name: str) -> Symbol | None:
        symbol = self.symbols[self.index[name]] if name and name in self.index else None
        return symbol if symbol and symbol.section else None

    def named(self, symbol: Symbol, name: str) -> Symbol:
        offset = len(self._names)
        self._names += name.encode() + b"\0"
        return symbol._replace(name=offset)

    def content(self) -> bytes:
        """With the changed tables appended, since they may have grown."""
        assert self._table is not None
        content = bytearray(self._content)
        symbols = b"".join(_SYMBOL.pack(*symbol) for symbol in self.symbols)
        for index, data in ((self._table, symbols), (self._sections[self._table][6], bytes(self._names))):
            content += bytes(-len(content) % 8)
            section = [*self._sections[index][:4], len(content), len(data), *self._sections[index][6:]]
            _SECTION.pack_into(content, self._headers + index * _SECTION.size, *section)
            content += data
        return bytes(content)
