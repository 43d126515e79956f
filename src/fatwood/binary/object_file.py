"""Reads and edits the symbol table of an ELF object file."""

from __future__ import annotations

from fatwood.binary import elf_tables
from fatwood.binary.elf_tables import SECTION_LAYOUT, SYMBOL_LAYOUT, SymbolEntry

LOCAL, GLOBAL, WEAK = 0, 1, 2  # These are the bindings of symbols.
HIDDEN = 2  # This is a visibility, which `SymbolEntry.other` holds.
_SYMBOL_TABLE = 2


class UnknownObject(Exception):
    """The object file is of a kind whose symbols fatwood can't edit."""


class ObjectFile:
    """An object file in memory. Change or extend `symbols`, then call `content` for the edited file."""

    def __init__(self, content: bytes) -> None:
        header = elf_tables.unpack_header(content)
        if header is None:
            raise UnknownObject("its objects are of an unknown kind")
        self._content = content
        self._sections_offset = start = header.sections_offset
        self._sections = elf_tables.unpack_sections(content[start : start + header.section_count * SECTION_LAYOUT.size])
        types = [section.type for section in self._sections]
        if _SYMBOL_TABLE not in types:
            raise UnknownObject("its object has too many sections")
        self._symbols_section = types.index(_SYMBOL_TABLE)
        self._names_section = self._sections[self._symbols_section].link
        self._names = bytearray(self._section_data(self._names_section))
        self.symbols = list(elf_tables.unpack_symbols(self._section_data(self._symbols_section)))
        # This maps the name of each original symbol to its position in `symbols`.
        self.index = {elf_tables.symbol_name(symbol, self._names): index for index, symbol in enumerate(self.symbols)}

    def _section_data(self, index: int) -> bytes:
        section = self._sections[index]
        return self._content[section.offset : section.offset + section.size]

    @property
    def undefined(self) -> list[str]:
        """The names of the symbols that the object uses and doesn't define."""
        return [name for name, index in self.index.items() if name and not self.symbols[index].section]

    def defined(self, name: str) -> SymbolEntry | None:
        """Return the symbol of this name, or None if the object doesn't define it."""
        symbol = self.symbols[self.index[name]] if name and name in self.index else None
        return symbol if symbol and symbol.section else None

    def named(self, symbol: SymbolEntry, name: str) -> SymbolEntry:
        """Add a name to the string table, and return a copy of the symbol that has this name."""
        offset = len(self._names)
        self._names += name.encode() + b"\0"
        return symbol._replace(name_offset=offset)

    def content(self) -> bytes:
        """Return the edited file. The symbol and string tables are appended at its end, since they may have grown."""
        content = bytearray(self._content)
        symbols = b"".join(SYMBOL_LAYOUT.pack(*symbol) for symbol in self.symbols)
        for index, data in ((self._symbols_section, symbols), (self._names_section, bytes(self._names))):
            content += bytes(-len(content) % 8)
            section = self._sections[index]._replace(offset=len(content), size=len(data))
            SECTION_LAYOUT.pack_into(content, self._sections_offset + index * SECTION_LAYOUT.size, *section)
            content += data
        return bytes(content)
