"""The parameters of functions and templates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.cxx.parameters import function_parameters, name_offsets, parameter_names

# An @ stands where the name goes.
TYPES = [
    "int@",
    "unsigned long@",
    "const T@",
    "struct S@",
    "n::T@",
    "const float* __restrict__@",
    "typename A<B<int, 2>, C>::type&&@",
    "__attribute__((aligned(8), unused)) T@",
    "decltype(f(a, b))@",
    "std::function<void(int, int)>@",
]
DEFAULTS = ["", "= {}", "= {1, 2}", "= f(1, 2)", "= A<1, 2>::b"]
PARAMETERS = st.lists(st.tuples(st.sampled_from(TYPES), st.booleans(), st.sampled_from(DEFAULTS)), max_size=5)


def spelled(parameters):
    parts = (text.replace("@", " name " if is_named else "") + default for text, is_named, default in parameters)
    return f"({', '.join(parts)})".replace("&&=", "&& =").replace(">=", "> =")


@given(PARAMETERS)
def test_names_and_defaults(parameters):
    found = [(item.name, item.has_default) for item in function_parameters(spelled(parameters))]
    assert found == [("name" if is_named else "", bool(default)) for _, is_named, default in parameters]


@given(PARAMETERS)
def test_a_name_can_be_put_at_each_offset(parameters):
    text = spelled([(kind, False, default) for kind, _, default in parameters])
    for offset in reversed(name_offsets(text)):
        text = f"{text[:offset]} name {text[offset:]}"
    assert text.replace(" ", "") == spelled([(kind, True, default) for kind, _, default in parameters]).replace(" ", "")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("(void)", []),
        ("(int a[3], void (*b)(int c), int (&d)[N], void (*)(int e))", ["a", "b", "d", ""]),
        ("(T... a)", ["a"]),
        ("(T...)", [""]),
    ],
)
def test_declarators(text, names):
    assert [item.name for item in function_parameters(text)] == names


def test_comparisons_that_look_like_brackets_are_declined():
    assert function_parameters("(int a = b < c, int d = e > f)") is None


def test_template_parameters():
    assert parameter_names(("< class T , int N = 1 , class = void , typename ... Rest >",)) == {"T", "N", "Rest"}
