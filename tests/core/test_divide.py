import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.plan import divide

BODY = "{ " + "work(); " * 30 + "}"
ORDINARY = [
    ("inline int *free() BODY", "inline int *free() ;"),
    ("inline void Box::\noutside() const& BODY", "\n"),
    ("inline S& operator<<(S& s, Box c) BODY", "inline S& operator<<(S& s, Box c) ;"),
    ("class Box { public: void member(int x = 1) && BODY };", "class Box { public: void member(int x = 1) && ; };"),
    ("struct Box { explicit Box(int x) : a(x), b(f(x)) BODY };", "struct Box { explicit Box(int x) ; };"),
    (
        "struct Box : B { public: int v() const override BODY };",
        "struct Box : B { public: inline int v() const override ; };",
    ),
    ("struct Box : B { ~Box() BODY };", "struct Box : B { inline ~Box() ; };"),
]
OTHERS = [
    "template <class T> void generic(T) BODY",
    "template <class T> struct Box { void member() BODY };",
    "static void local(); void local() BODY",
    "namespace { void local() BODY }",
    "inline auto deduced() BODY",
    "constexpr int constant() BODY",
    "inline void brief() { work(); }",
    "struct Box { Box() : a{1}, b(2) BODY };",
    "struct Box { operator int() BODY friend void other() BODY };",
    "std::function<void()> variable BODY;",
    "inline std::pair<decltype(a::b)::iterator, bool> find(int x) BODY",
]


def divided(folder, text):
    """The declaring and the defining copy, without their first two lines."""
    (folder / "h.h").write_text(text.replace("BODY", BODY))
    return [part["h.h"].split("\n", 2)[2].replace(BODY, "BODY") for part in divide.parts(str(folder), ["h.h"])]


@pytest.mark.parametrize(("text", "declared"), ORDINARY)
def test_ordinary_functions_leave_a_divided_header(tmp_path, text, declared):
    declaring, defining = divided(tmp_path, text)
    assert declaring == declared
    assert defining != text
    assert defining.replace("__attribute__((used)) ", "") == text


def test_the_attribute_stands_where_gcc_heeds_it(tmp_path):
    defining = divided(tmp_path, 'extern "C" inline void f() BODY [[noreturn]] inline void g() BODY')[1]
    used = "__attribute__((used)) inline void"
    assert defining == f'extern "C" {used} f() BODY [[noreturn]] {used} g() BODY'


@pytest.mark.parametrize("text", OTHERS)
def test_the_others_stay(tmp_path, text):
    assert divided(tmp_path, text) == [text, text]


@given(st.lists(st.sampled_from([*ORDINARY, *((text, text) for text in OTHERS)]), max_size=6))
def test_each_is_treated_the_same_among_others(tmp_path_factory, pairs):
    text, declared = (
        "namespace n {\n" + "\n// a } comment\n".join(pair[side] for pair in pairs) + "}" for side in (0, 1)
    )
    assert divided(tmp_path_factory.mktemp("divide"), text)[0] == declared
