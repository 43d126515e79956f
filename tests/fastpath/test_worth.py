"""Which sources are compiled as they are."""

import pytest

from fatwood.cxx.source_file import SourceFile
from fatwood.fastpath.eligibility import has_marker_in_literal


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('auto a = R"x(\n#line 1 "kernel.cu"\n)x";', True),
        ('auto a = R"(\n# 1 "a.h" 1\n)";', True),
        ('auto a = R"(\n#define A 1\n)";\n#line 1 "kernel.cu"\n', False),
    ],
)
def test_a_line_marker_in_a_raw_string_is_told_from_a_real_one(text, expected):
    assert has_marker_in_literal(SourceFile("main.cpp", text)) == expected
