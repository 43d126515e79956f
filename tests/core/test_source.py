import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.cxx.edits import Edit, edited
from fatwood.cxx.includes import IncludeScanner
from fatwood.cxx.source_file import SourceFile

PIECES = [
    *"\"'(){};<>\\\n ",
    "//",
    "/*",
    "*/",
    'R"(',
    ')"',
    "a",
    "1'0",
    "#include ",
    "#if",
    "namespace n",
    "struct",
    "\r\n",
]
SOUP = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@given(SOUP)
def test_any_text_is_read_with_its_offsets_kept(text):
    file = SourceFile("x.h", text)
    assert len(file.code) == len(text)
    assert all(ours in (theirs, " ") for ours, theirs in zip(file.code, text, strict=True))
    assert all(text[include.start + 1 : include.end - 1] == include.name for include in file.includes)


@pytest.mark.parametrize(
    "text",
    ['"a \\" NAME"', "// x \\\nNAME", "/* \n NAME */", 'R"x( )" NAME )x"', "1'000 + '\"' + \"NAME\"", "'\\'' /*NAME*/"],
)
def test_comments_and_literals_are_not_code(text):
    assert SourceFile("x.h", f"before {text}\nafter").words - {"R"} == {"before", "after"}


@given(st.text("ab\n", max_size=20), st.integers(0, 20), st.integers(0, 20))
def test_an_edit_keeps_the_lines(text, start, length):
    assert edited(text, [Edit("x", start, start + length, "X")]).count("\n") == text.count("\n")


def test_the_closure_follows_quotes_folders_and_every_branch(tmp_path):
    files = {
        "src/a.cu": b'\xef\xbb\xbf#include "b.h"\r\n#if 0\r\n#  include <lib/c.h> // \xd6\xd0\r\n#endif\r\n#include <vector>\r\n',
        "src/b.h": b'/* #include "never.h" */\n#include "a.cu"',
        "include/lib/c.h": b'#include "../d.h"',
        "include/d.h": b"",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    closure = IncludeScanner([]).closure(str(tmp_path / "src/a.cu"), [str(tmp_path / "include")])
    assert list(closure.files) == [str(tmp_path / name) for name in files]
    assert closure.outside == ("vector",)
