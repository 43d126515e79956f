"""MSVC looks for a quoted include beside every file that is open, innermost first. native/ checks it on a compiler."""

import os

import pytest

from fatwood.cxx.edits import Edit
from fatwood.cxx.includes import IncludeScanner
from fatwood.model.flags.options import Flags
from fatwood.repair.model import CompileUnit
from fatwood.repair.stage import copied, stage
from fatwood.util.files import write_texts

SCANNER = {"foreign": [], "searches_includers": True}
CHAIN = {"src/main.cpp": '#include "../a/a.h"', "a/a.h": "#include <b.h>", "b/b.h": '#include "x.h"'}


@pytest.fixture
def scan(tmp_path):
    def closure(files, forced=(), **options):
        write_texts({str(tmp_path / name): text for name, text in files.items()})
        folders = [str(tmp_path / "b"), str(tmp_path / "include")]
        return IncludeScanner(**SCANNER | options).closure(str(tmp_path / "src" / "main.cpp"), folders, forced)

    return closure


def homes(closure):
    return sorted(os.path.basename(os.path.dirname(path)) for path in closure.files if path.endswith("x.h"))


@pytest.mark.parametrize("first", range(4))
def test_the_folders_are_searched_in_microsofts_order(scan, first):
    order = ["b", "a", "src", "include"][first:]
    closure = scan(CHAIN | {f"{folder}/x.h": "" for folder in order})
    assert homes(closure) == order[:1]
    assert not closure.is_ambiguous


def test_only_quotes_and_only_msvc_search_the_includers(scan):
    files = CHAIN | {"a/x.h": "", "include/x.h": ""}
    assert homes(scan(files, searches_includers=False)) == ["include"]
    assert homes(scan(files | {"b/b.h": "#include <x.h>"})) == ["include"]


def test_the_folder_of_a_file_that_is_closed_is_not_searched(scan):
    files = {"src/main.cpp": '#include "../a/a.h"\n#include <b.h>', "a/a.h": "", "a/x.h": "", "include/x.h": ""}
    assert homes(scan(CHAIN | files)) == ["include"]


def test_a_forced_include_is_looked_for_beside_the_source(scan):
    assert homes(scan({"src/main.cpp": "", "src/x.h": "", "include/x.h": ""}, forced=["x.h"])) == ["src"]


def test_an_include_with_two_targets_is_noticed_even_in_a_cycle(scan):
    files = {"src/main.cpp": '#include "../a/a.h"\n#include <b.h>', "a/x.h": '#include "../src/x.h"'}
    closure = scan(CHAIN | files | {"src/x.h": '#include "../a/a.h"'})
    assert homes(closure) == ["a", "src"]
    assert closure.is_ambiguous


def test_a_copy_includes_the_header_that_msvc_would_find(scan, tmp_path):
    closure = scan(CHAIN | {"a/x.h": "int beside;", "include/x.h": "int on_path;"})
    flags = Flags([f"-I{tmp_path / 'b'}", f"-I{tmp_path / 'include'}"])
    unit = CompileUnit(closure.source.path, "c++", flags, edits=(Edit(closure.source.path, 0, 0, " "),))
    scanner = IncludeScanner(**SCANNER)
    text = "".join(copied(*stage(unit, closure, scanner, "torch", "work"), scanner).files.values())
    assert "beside;" in text
    assert "on_path;" not in text
