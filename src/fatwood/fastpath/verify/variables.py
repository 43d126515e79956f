"""Reads the data in a cubin: device variables, tables and literals, with their initial values."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Symbol, SymbolTableSection

from fatwood.fastpath.verify.names import readable

_SECTIONS = (".nv.constant3", ".nv.global.init", ".nv.global")


class Variable(NamedTuple):
    """This record holds a device variable's demangled name and its initial value."""

    name: str
    value: bytes


class CubinData:
    """This class reads the variables of one cubin, and the table of addresses by which its kernels reach them."""

    def __init__(self, cubin: ELFFile) -> None:
        self._cubin = cubin
        symbols = cubin.get_section_by_name(".symtab")
        assert isinstance(symbols, SymbolTableSection)
        self._symbols = symbols
        self._bytes_of: Callable[[int], bytes] = functools.cache(lambda index: cubin.get_section(index).data())

    def variables(self) -> set[Variable]:
        sections = {self._cubin.get_section_index(name) for name in _SECTIONS}
        symbols = self._symbols.iter_symbols()
        return {self._variable(symbol) for symbol in symbols if symbol["st_shndx"] in sections and symbol["st_size"]}

    def address_table(self) -> dict[int, str]:
        """Return a description of what each slot of the table of addresses points to, by the slot's offset."""
        targets = {}
        for section in self._cubin.iter_sections():
            if isinstance(section, RelocationSection) and section.name.endswith(".nv.constant4"):
                for slot in section.iter_relocations():
                    name, value = self._variable(self._symbols.get_symbol(slot["r_info_sym"]))
                    targets[slot["r_offset"]] = f"{name}={value.hex()}+{slot.entry.get('r_addend', 0)}"
        return targets

    def _variable(self, symbol: Symbol) -> Variable:
        data = self._bytes_of(symbol["st_shndx"]) if isinstance(symbol["st_shndx"], int) else b""
        value = data[symbol["st_value"] : symbol["st_value"] + symbol["st_size"]]
        if not symbol.name.startswith(("$str", "__unnamed_")):
            return Variable(readable(symbol.name), value)
        value = re.sub(rb"\A.*/(?=[^/]+\.[chi]\w*\0\Z)", b"", value)  # Drop the folder of an assertion's file.
        value = value.partition(b" [with ")[0]  # Drop the types of its function, which may be spelled otherwise.
        return Variable("a literal", value)  # A literal's own name is only a number.
