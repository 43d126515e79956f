"""The hook reads the commands that setuptools and torch compose on Windows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.hook.torch.setuptools_flags import spelled_out, windows_word
from fatwood.model.flags.msvc import split_command_line


@given(st.lists(st.text('a 中\\"@/:', max_size=8), max_size=5))
def test_a_long_link_is_read_back_from_its_response_file(arguments):
    msvc = pytest.importorskip("setuptools._distutils.compilers.C.msvc")
    if not hasattr(msvc, "_wrap_link_command"):
        pytest.skip("this setuptools writes no response file")
    command = ["link.exe", *arguments, "x" * 40_000]
    with msvc._wrap_link_command(*command) as short:
        assert len(short) == 2
        assert spelled_out(short) == command


@given(st.text('aD-\\"=', min_size=1, max_size=10))
def test_under_ninja_a_flag_means_what_it_does_on_a_command_line(flag):
    assert [windows_word(flag, with_ninja=True)] == split_command_line(flag)


@pytest.mark.parametrize(
    ("flag", "with_ninja", "expected"),
    [
        (r"-DNAME=\"a b\"", True, '-DNAME="a b"'),
        (r"-DNAME=\"a\"", False, '-DNAME="a"'),
        ('-DNAME="a"', False, '-DNAME="a"'),
        ('-DNAME="a b"', True, '-DNAME="a b"'),
        (r'-I"C:\a b"', True, r"-IC:\a b"),
        ("-IC:\\a b\\", True, "-IC:\\a b\\"),
    ],
)
def test_the_quotes_of_a_flag(flag, with_ninja, expected):
    as_torch_quotes_it = f'"{flag}"' if " " in flag else flag
    assert windows_word(as_torch_quotes_it, with_ninja) == expected
