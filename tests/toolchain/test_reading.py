"""The small parsers: variables as people write them, a toolkit's headers, and conda's settings."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.toolchain import Toolkit
from fatwood.toolchain.discover.probe_cuda import glibc_clash, with_limits
from fatwood.toolchain.discover.values import Command, commands_in, paths_in
from fatwood.toolchain.install import conda
from fatwood.toolchain.install.failure import classify_failure
from fatwood.toolchain.store import parse_package

values = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=40)
names = st.from_regex(r"/[a-z]{2,6}/[a-z][a-z0-9._-]{0,8}[a-z]", fullmatch=True)
BARE = Toolkit((), "", "", (), (), (), ())


@given(values | st.text("\"' :;\\$~/ag+", max_size=12))
def test_any_value_is_read_without_an_error(value):
    assert all(map(os.path.isabs, paths_in(value)))
    assert all(command.program for command in commands_in(value))
    parse_package(value)
    assert "\n" not in classify_failure("it", value).cause


@given(st.lists(names, min_size=1, max_size=3, unique=True), st.sampled_from(["{}", ":{}", '"{}"', " {}\r", "{}/:"]))
def test_a_list_or_a_quoted_value_gives_its_folders(folders, form):
    assert paths_in(form.format(":".join(folders))) == folders


def test_a_drive_letter_is_no_separator():
    found = paths_in(r'"C:\CUDA\v12.4";D:\cuda')
    assert [os.path.basename(path) for path in found] == [r"C:\CUDA\v12.4", r"D:\cuda"]


@pytest.mark.parametrize("value", ["g++ -m64", '"g++ -m64"', " 'g++' -m64\r", "buildcache g++ -m64", '"g++ -m64'])
def test_a_command_is_split_from_its_flags(value):
    assert commands_in(value) == [Command("g++", (), ("-m64",))]


@given(st.integers(4, 30), st.integers(4, 30), st.integers(1600, 2100), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_limits_come_from_the_guards_of_the_refusals(gcc, clang, msvc, end):
    lines = [
        "#if (__GRCO_CLANG_COMPILER__ == 1) && ((__clang_major__ < 16) || (__clang_major__ > 99))",
        "#error -- unsupported Grace clang version!",
        f"#if __GNUC__ > {gcc}",
        "#error -- unsupported GNU version!",
        f"#if (__clang_major__ >= {clang + 1}) || (__clang_major__ < 3)",
        "#error -- unsupported clang version!",
        f"#if _MSC_VER < 1910 || _MSC_VER >= {msvc}",
        "#error -- unsupported Microsoft Visual Studio version!",
    ]
    toolkit = with_limits(BARE, end.join(lines).encode())
    assert (toolkit.newest_gcc, toolkit.newest_clang, toolkit.msvc_range) == (gcc, clang, (1910, msvc))


def test_a_header_that_its_user_has_patched_is_believed():
    assert with_limits(BARE, b"#if __GNUC__ > 11\n// #error -- unsupported GNU version!\n").newest_gcc is None
    assert glibc_clash(b"extern double sinpi(double x);\nextern double rsqrt(double x);\n") == (2, 41)
    assert glibc_clash(b"extern double sinpi(double x) noexcept (true);\nextern double rsqrt(double x);\n") == (2, 42)


@pytest.mark.parametrize(
    ("condarc", "channel"),
    [
        ("channels: [defaults, conda-forge]", "conda-forge"),
        ("channel_alias: http://localhost/all/", "http://localhost/all/conda-forge"),
        ("\ufeffcustom_channels:\r\n  conda-forge: http://localhost/cloud\r\n", "http://localhost/cloud/conda-forge"),
        ("channels:\n  - http://localhost/c/conda-forge/\n", "http://localhost/c/conda-forge"),
        ("channels: 3\ncustom_channels: [", "conda-forge"),
    ],
)
def test_a_mirror_is_taken_from_condarc(condarc, channel, tmp_path, monkeypatch):
    (tmp_path / ".condarc").write_bytes(condarc.encode())
    monkeypatch.setenv("HOME", str(tmp_path))
    assert conda.channel_from(conda.read_condarc(os.environ), os.environ) == channel
