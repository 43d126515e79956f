"""Reads an ELF shared library with pyelftools, apart from its symbols, which elf_tables.py unpacks faster."""

from __future__ import annotations

from pathlib import Path
from typing import Any, BinaryIO

from elftools.elf.elffile import ELFFile

from fatwood.binary import elf_tables
from fatwood.binary.model import Library, Section, Symbol

_MACHINES = {"EM_X86_64": "x86_64", "EM_386": "i686", "EM_AARCH64": "aarch64", "EM_PPC64": "ppc64le", "EM_ARM": "arm"}
_BINDINGS = {1: "global", 2: "weak", 10: "unique"}


def read(stream: BinaryIO, path: Path) -> Library:
    file: Any = ELFFile(stream)
    sections = {section["sh_type"]: section for section in file.iter_sections()}
    if "SHT_DYNAMIC" not in sections or "SHT_DYNSYM" not in sections:
        raise ValueError("it has no table of dynamic symbols")
    tags = list(sections["SHT_DYNAMIC"].iter_tags())
    paths = [getattr(tag, kind) for kind in ("runpath", "rpath") for tag in tags if hasattr(tag, kind)]
    needs, defines = (sections.get(f"SHT_GNU_{kind}") for kind in ("verneed", "verdef"))
    imports, exports = _imports_and_exports(file, sections["SHT_DYNSYM"])
    return Library(
        path,
        "ELF",
        _MACHINES.get(file["e_machine"], str(file["e_machine"])),
        tuple(tag.needed for tag in tags if hasattr(tag, "needed")),
        imports,
        exports,
        tuple(paths[0].split(":")) if paths else (),
        {library.name: tuple(version.name for version in versions) for library, versions in _versions(needs)},
        tuple(next(names).name for _, names in _versions(defines)),
    )


def _versions(section: Any) -> Any:
    if section and section["sh_info"] * 8 > section["sh_size"]:
        raise ValueError("its table of versions is damaged")
    return section.iter_versions() if section else ()


def _imports_and_exports(file: Any, table: Any) -> tuple[tuple[Symbol, ...], tuple[Symbol, ...]]:
    names = file.get_section(table["sh_link"]).data()
    imports: list[Symbol] = []
    exports: list[Symbol] = []
    for entry in elf_tables.unpack_symbols(table.data(), file.elfclass, file.little_endian):
        if entry.name_offset and entry.binding in _BINDINGS:
            symbol = Symbol(elf_tables.symbol_name(entry, names), _BINDINGS[entry.binding])
            if entry.section:
                exports.append(symbol)
            else:
                imports.append(symbol)
    return tuple(imports), tuple(exports)


def sections(stream: BinaryIO) -> list[Section]:
    file: Any = ELFFile(stream)
    return [Section(section.name, section["sh_offset"], section["sh_size"]) for section in file.iter_sections()]
