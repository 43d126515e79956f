import struct
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from fatwood.binary import elf_tables
from fatwood.binary.object_file import WEAK, ObjectFile


def test_an_edited_object_reads_back_the_same_with_pyelftools(build, tmp_path):
    path = build(tmp_path / "m.o", 'extern "C" { int other(); int own() { return other(); } }', "-c")
    file = ObjectFile(path.read_bytes())
    assert "other" in file.undefined and not file.defined("other")
    file.symbols.append(file.named(file.defined("own"), "alias").bound(WEAK))
    path.write_bytes(file.content())
    with path.open("rb") as stream:
        symbols = {symbol.name: symbol for symbol in ELFFile(stream).get_section_by_name(".symtab").iter_symbols()}
    assert list(symbols)[-1] == "alias"
    assert dict(symbols["alias"]["st_info"]) == {"bind": "STB_WEAK", "type": "STT_FUNC"}
    assert symbols["alias"]["st_size"] == symbols["own"]["st_size"] == file.defined("own").size


@pytest.mark.parametrize(
    ("table", "bits", "is_little_endian"),
    [
        (struct.pack("<IBBHQQ", 1, 0x12, 2, 7, 64, 8), 64, True),
        (struct.pack(">IBBHQQ", 1, 0x12, 2, 7, 64, 8), 64, False),
        (struct.pack("<IIIBBH", 1, 64, 8, 0x12, 2, 7), 32, True),
    ],
    ids=["64-bit", "big-endian", "32-bit"],
)
def test_each_layout_gives_the_same_symbol(table, bits, is_little_endian):
    assert list(elf_tables.unpack_symbols(table, bits, is_little_endian)) == [(1, 0x12, 2, 7, 64, 8)]


def test_reading_symbols_imports_no_pyelftools():
    code = "import sys, fatwood.binary.object_file; sys.exit('elftools' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
