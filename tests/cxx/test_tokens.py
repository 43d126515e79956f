"""Masking, brackets and line markers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.cxx.markers import Location, Source, by_file, escaped, unescaped
from fatwood.cxx.tokens import group_end, group_start, mask_preprocessed, words_in

ANY_TEXT = st.lists(st.sampled_from([*"\"'\\/*#()\n aR1{", 'R"x(', ')x"', "//", "/*", "*/", "u8"])).map("".join)
CONTENT = st.text("ab{}();/*#' ", max_size=8)
LITERALS = st.one_of(
    CONTENT.map('"{}"'.format),
    CONTENT.map('"{}\\""'.format),
    CONTENT.map('R"x({}"\n)x"'.format),
    st.sampled_from(["'{'", "'\\''", "'\"'", "u8';'", "L'}'"]),
)
GROUPS = st.recursive(
    st.sampled_from(["", "a", ", "]),
    lambda inner: st.tuples(st.sampled_from(["()", "[]", "{}"]), st.lists(inner, max_size=3)).map(
        lambda parts: parts[0][0] + "".join(parts[1]) + parts[0][1]
    ),
)
PATHS = st.text('ab/\\" .\né', min_size=1, max_size=8)


@given(ANY_TEXT)
def test_masking_keeps_every_offset(text):
    assert len(mask_preprocessed(text)) == len(text)


@given(st.lists(LITERALS, min_size=1, max_size=5))
def test_masking_hides_what_literals_hold_and_nothing_else(literals):
    masked = mask_preprocessed("".join(f"kept({literal});" for literal in literals))
    assert masked.count("kept(") == masked.count(";") == len(literals)
    assert not set("{}#/ab") & set(masked)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("int a = 1'000, b = 2'000;", "int a b 1 2 000"),
        ("case'a': b;", "case b"),
        ("a // b \\\n c\nd", "a d"),
        ("a /* ' */ b /* ' */", "a b"),
        ('a "//" b', "a b"),
        ('R"(")" a', "R a"),
        ('# 1 "a.h"\nb\n#pragma c\n', "b"),
    ],
)
def test_words_that_masking_leaves(text, words):
    assert words_in(mask_preprocessed(text)) == set(words.split())


@given(GROUPS, GROUPS, GROUPS)
def test_brackets_pair_up_in_both_directions(before, inner, after):
    code = f"{before}({inner}){after}"
    end = len(code) - len(after)
    assert group_end(code, len(before)) == end
    assert group_start(code, end) == len(before)


@given(PATHS)
def test_a_path_survives_escaping(path):
    assert unescaped(escaped(path)) == path


@given(st.lists(st.tuples(PATHS, st.integers(1, 9999), st.integers(0, 3)), min_size=1, max_size=5))
def test_each_token_has_the_file_and_line_of_its_marker(parts):
    text = "".join(
        f'\n# {line} "{escaped(path)}" 1 3\n' + "\n" * blank + f" token{index}"
        for index, (path, line, blank) in enumerate(parts)
    )
    source = Source(text)
    for index, (path, line, blank) in enumerate(parts):
        offset = text.index(f"token{index}")
        assert source.location(offset) == Location(path, line + blank)
        moved = source.marker(offset) + "token"
        assert Source(moved).location(moved.rindex("token")) == source.location(offset)
    pieces = list(by_file(text))
    assert "".join(piece for _, piece in pieces) == "\n" + text
    assert [path for path, piece in pieces if "token" in piece] == [path for path, _, _ in parts]


def test_a_gap_in_msvc_output_is_no_change_of_file():
    text = '#line 1 "c:\\\\a.cpp"\nint a;\n#line 9 "c:\\\\a.cpp"\nint b;\n  #line 1 "b.h"\nint c;\n'
    assert [path for path, _ in by_file(text)] == ["c:\\a.cpp", "b.h"]


def test_an_excerpt_neither_enters_nor_leaves_a_file():
    text = 'a\n# 1 "b.h" 1 3\nb\n# 2 "a.h" 2\nc'
    assert Source(text).excerpt(0, len(text)) == 'a\n# 1 "b.h" 3\nb\n# 2 "a.h"\nc'
