"""Cutting text into declarations, and reading their heads."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fatwood.cxx.heads import Kind
from fatwood.cxx.lookup import SymbolTable
from fatwood.cxx.markers import Source
from fatwood.cxx.outline import outline, walk
from fatwood.cxx.tokens import Unreadable
from fatwood.cxx.unit import Origin, Parser, Piece, TranslationUnit

DECLARATIONS = [
    ("int a;", Kind.VARIABLE, "a"),
    ('const char* const a[] = {"};"};', Kind.VARIABLE, "a"),
    ("int a{1};", Kind.VARIABLE, "a"),
    ("auto a = [] { return 1; }();", Kind.VARIABLE, "a"),
    ("void (*a)(int);", Kind.VARIABLE, "a"),
    ("struct S* a;", Kind.VARIABLE, "a"),
    ("template <class T> constexpr bool a<T*> = true;", Kind.VARIABLE, "a"),
    ("int f(int = g(1, 2));", Kind.FUNCTION, "f"),
    ("int (max)(int a, int b) { return a; }", Kind.FUNCTION, "max"),
    ("auto f() -> decltype(g()) { return g(); }", Kind.FUNCTION, "f"),
    ("S::S() : a{1}, b(2) {}", Kind.FUNCTION, "S"),
    ("S::~S() {}", Kind.FUNCTION, "~S"),
    ("bool operator<(A, A) { return true; }", Kind.FUNCTION, "operator <"),
    ("int S::operator()(int) const { return 1; }", Kind.FUNCTION, "operator ()"),
    ("[[nodiscard]] __attribute__((device)) int f();", Kind.FUNCTION, "f"),
    ("template <class T> requires requires(T t) { t.a; } void f(T) {}", Kind.FUNCTION, "f"),
    ("template <class T, enable_if_t<A<T>{}, int> = 0> void f(T) {}", Kind.FUNCTION, "f"),
    ("template <int N, enable_if_t<N<2, int> = 0> auto f();", Kind.FUNCTION, "f"),
    ("template void f<int>(int);", Kind.FUNCTION, "f"),
    ("inline char (&f(...))[2];", Kind.FUNCTION, "f"),
    ("void (*f(int, void (*)(int)))(int) { return 0; }", Kind.FUNCTION, "f"),
    ("struct alignas(8) S final : B<int>, C { int a; };", Kind.CLASS, "S"),
    ("template <> struct n::S<int> {};", Kind.CLASS, "S"),
    ("typedef struct { int a; } S;", Kind.CLASS, ""),
    ("enum class E : char { a, b };", Kind.ENUM, "E"),
    ("typedef void (*F)(int);", Kind.ALIAS, "F"),
    ("template <class T> using A = B<T, T>;", Kind.ALIAS, "A"),
    ("template <class T> concept C = requires { T(); };", Kind.ALIAS, "C"),
    ("using n::f;", Kind.USING, "f"),
    ("using namespace n::m;", Kind.USING_NAMESPACE, "m"),
    ("namespace m = n;", Kind.NAMESPACE_ALIAS, "m"),
    ('static_assert(1 < 2, "}");', Kind.ASSERTION, ""),
    ("int a, b;", Kind.UNKNOWN, ""),
    ("using a;", Kind.UNKNOWN, ""),
    ("(*a)(int);", Kind.UNKNOWN, ""),
    ("int a = 1, b = 2;", Kind.UNKNOWN, ""),
    ("bool a = b < c, d = e > f;", Kind.UNKNOWN, ""),
    ("char (&f(int))[2], g();", Kind.UNKNOWN, ""),
    ("void f() try { g(); } catch (...) {}", Kind.UNKNOWN, ""),
]
TOKENS = [
    *[
        "template",
        "typename",
        "class",
        "struct",
        "enum",
        "namespace",
        "using",
        "typedef",
        "operator",
        "requires",
        "friend",
        "extern",
        "inline",
    ],
    *[
        "int",
        "auto",
        "const",
        "try",
        "catch",
        "decltype",
        "__attribute__",
        "concept",
        "explicit",
        "public",
        "a",
        "b",
        "0",
    ],
    *[
        "{",
        "}",
        "(",
        ")",
        "[",
        "]",
        "<",
        ">",
        ";",
        ";",
        ";",
        ",",
        "=",
        ":",
        "::",
        "*",
        "&",
        "&&",
        "->",
        "~",
        "...",
        "()",
        "{}",
        "<>",
        "[[a]]",
    ],
    *('"C"', '""', "\n#pragma pack(1)\n", '\n# 1 "a.h"\n'),
]
SOUP = st.lists(st.sampled_from(TOKENS), max_size=12).map(" ".join)
BLOCKS = {"": (), "namespace n {": ("n",), "namespace n::m {": ("n", "m"), 'extern "C" {': (), "namespace {": ()}


def declarations_of(text):
    return [item for item in outline(Source(text))[0] if item.head.kind != Kind.NAMESPACE]


@pytest.mark.parametrize(("text", "kind", "name"), DECLARATIONS)
def test_kind_and_name(text, kind, name):
    (found,) = declarations_of(text)
    assert (found.head.kind, found.head.name, found.text) == (kind, name, text)


@given(st.lists(st.tuples(st.sampled_from(DECLARATIONS), st.sampled_from(list(BLOCKS))), max_size=8))
def test_declarations_tile_the_text(parts):
    text = '\n# 7 "a.h"\n'.join(f"{block} {row[0]} {'}' if block else ''}" for row, block in parts)
    found = [(item.text, item.head.kind, item.namespace) for item in declarations_of(text)]
    assert found == [(row[0], row[1], BLOCKS[block]) for row, block in parts]


@settings(max_examples=600)
@given(SOUP, st.sampled_from(["{};", "{} {{}}", "struct S {{ {}; }};", "template <class T> {};", "using {};"]))
def test_any_tokens_are_outlined_or_unreadable(soup, frame):
    text = frame.format(soup)
    with contextlib.suppress(Unreadable):
        found, end = outline(Source(text))[0], 0
        for item in found:
            assert end <= item.start <= item.end <= len(text)
            end = item.end
        for item in walk(found):
            assert item.definition is None or item.start <= item.definition < item.end
        SymbolTable(TranslationUnit([Piece("a.h", text, Origin.LIBRARY)], Parser()))


@pytest.mark.parametrize("text", ["int a", "void f() {", "}", "struct S {}", "void f() <% %>", 'auto a = R"(;'])
def test_unfinished_text_is_unreadable(text):
    with pytest.raises(Unreadable):
        outline(Source(text))


@pytest.mark.parametrize(
    ("text", "is_separable"),
    [
        ("int f() { return 1; }", True),
        ("auto f() -> int { return 1; }", True),
        ("void f() {\n#pragma unroll\n for (;;); }", True),
        ("auto f() { return 1; }", False),
        ("auto f() -> auto { return 1; }", False),
        ("constexpr int f() { return 1; }", False),
        ("void f() {\n#pragma pack(1)\n}", False),
    ],
)
def test_a_body_is_separable_if_no_other_code_depends_on_it(text, is_separable):
    assert declarations_of(text)[0].has_separable_body == is_separable


def test_members_skip_access_labels():
    (found,) = declarations_of("class S { public: S() : a(1) {} private: int a : 3; struct T { void f(); }; };")
    assert [item.head.name for item in walk(found.members)] == ["S", "a", "T", "f"]


def test_a_pragma_for_one_declaration_is_a_part_of_it():
    found = declarations_of("\n#pragma pack(1)\n#pragma nv_exec_check_disable\nvoid f();")
    assert [item.text for item in found] == ["#pragma pack(1)", "#pragma nv_exec_check_disable\nvoid f();"]
