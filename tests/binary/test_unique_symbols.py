"""These tests check the quick reader of unique symbols against pyelftools."""

import subprocess

from elftools.elf.elffile import ELFFile

from fatwood.binary.unique_symbols import unique_symbols

SOURCE = """
inline int& counter() { static int count; return count; }
inline int& local() { static thread_local int count; return count; }
int next() { return ++counter() + ++local(); }
"""


def bindings(path):
    with open(path, "rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        return {symbol.name: (symbol["st_info"]["bind"], symbol["st_info"]["type"]) for symbol in symbols}


def test_the_patches_make_the_unique_symbols_weak_and_change_nothing_else(tmp_path):
    library = tmp_path / "library.so"
    subprocess.run(["g++", "-shared", "-fPIC", "-xc++", "-", "-o", library], input=SOURCE, text=True, check=True)
    before, symbols, image = bindings(library), unique_symbols(str(library)), bytearray(library.read_bytes())
    assert sorted(symbol.name for symbol in symbols) == ["_ZZ5localvE5count", "_ZZ7countervE5count"]
    for symbol in symbols:
        image[symbol.offset] = symbol.weak_byte
    library.write_bytes(image)
    assert bindings(library) == before | {symbol.name: ("STB_WEAK", before[symbol.name][1]) for symbol in symbols}
    for size in range(0, len(image), 499):
        library.write_bytes(image[:size])
        assert unique_symbols(str(library)) == []
