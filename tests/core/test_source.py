import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.source.closure import Reader
from fatwood.source.declarations import declared_by
from fatwood.cxx.edits import Edit, edited
from fatwood.source.file import SourceFile
from fatwood.source.mentions import mentions, scope_of
from fatwood.source.statements import Unbalanced, readings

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


def declared(text):
    ((code, found), *_) = readings(SourceFile("x.h", text))
    return [("::".join((*item.namespace, item.name)), item.kind) for part in found for item in declared_by(code, part)]


@given(SOUP)
def test_any_text_is_read_with_its_offsets_kept(text):
    file = SourceFile("x.h", text)
    assert len(file.code) == len(text)
    assert all(ours in (theirs, " ") for ours, theirs in zip(file.code, text, strict=True))
    assert all(text[include.start + 1 : include.end - 1] == include.name for include in file.includes)
    with contextlib.suppress(Unbalanced):
        declared(text)


@pytest.mark.parametrize(
    "text",
    ['"a \\" NAME"', "// x \\\nNAME", "/* \n NAME */", 'R"x( )" NAME )x"', "1'000 + '\"' + \"NAME\"", "'\\'' /*NAME*/"],
)
def test_comments_and_literals_are_not_code(text):
    assert SourceFile("x.h", f"before {text}\nafter").words - {"R"} == {"before", "after"}


def test_declarations_at_namespace_scope():
    assert declared("""
        namespace a::b { inline namespace v1 {
        template <class T, int N = (1 > 2)> struct API_EXPORT S : Base<T> { int member(); };
        struct Later;
        [[nodiscard]] std::vector<int> f(int x = {}) noexcept { int local; }
        enum Colour { red, green = 2 };
        using Alias = S<int>;
        constexpr int k[2] = {1, 2};
        bool operator==(S<int>, S<int>);
        template <> struct S<void> {};
        } }
        extern "C" { void g(); }
    """) == [
        *[("a::b::S", "type"), ("a::b::Later", "forward"), ("a::b::f", "function"), ("a::b::Colour", "type")],
        *[("a::b::red", "value"), ("a::b::green", "value"), ("a::b::Alias", "alias"), ("a::b::k", "value")],
        *[("a::b::", "attached"), ("a::b::S", "attached"), ("g", "function")],
    ]


def test_branches_that_each_open_a_brace_are_read_one_at_a_time():
    assert declared("#if A\nint f(int) {\n#else\nint f(long) {\n#endif\n}\nint g();") == [
        ("f", "function"),
        ("g", "function"),
    ]


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        ("at::f();", True),
        ("f(x);", True),
        ("f<int>();", True),
        ("using namespace at; f();", True),
        ("f();", False),  # no argument leads to its namespace
        ("int f;", False),
        ("x.f(y);", False),
        ("X<T>::f(y);", False),
    ],
)
def test_what_may_mean_a_function_of_another_namespace(code, meant):
    ((header, (statement,)), *_) = readings(SourceFile("x.h", "namespace at { int f(Tensor x = {}); }"))
    (declaration,) = declared_by(header, statement)
    scope = scope_of([code], SourceFile("x.cpp", code).words)
    assert any(scope.may_mean(mention, declaration) for mention in mentions(code) if mention.name == "f") == meant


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
    closure = Reader([]).closure(str(tmp_path / "src/a.cu"), [str(tmp_path / "include")])
    assert list(closure.files) == [str(tmp_path / name) for name in files]
    assert closure.outside == ("vector",)
