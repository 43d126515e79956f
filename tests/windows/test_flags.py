import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.model.flags.msvc import common_spelling, split_command_line, windows_words
from fatwood.model.flags.options import Flags
from fatwood.repair.windows import gcc_flags


@given(st.lists(st.text(' \t"\\a/中$', max_size=8)))
def test_splitting_undoes_windows_quoting(words):
    assert split_command_line(subprocess.list2cmdline(words)) == words


def test_two_quotes_within_quotes_are_one():
    assert split_command_line('a"b"" c d') == ['ab" c d']
    assert split_command_line('"-DNAME=""x""" "" a""b') == ['-DNAME="x"', "", "ab"]


@given(st.lists(st.text(" \"\\'$(){}`-/IDa:", max_size=12)), st.sampled_from(["cl", "nvcc", "link"]))
def test_any_flags_can_be_read(flags, tool):
    assert all(isinstance(word, str) for word in common_spelling(windows_words(flags), tool))


@pytest.mark.parametrize(
    ("as_torch_quotes_it", "words"),
    [
        (r'"-IC:\Program Files (x86)\a b"', [r"-IC:\Program Files (x86)\a b"]),
        (r'"-IC:\a - b\c"', [r"-IC:\a - b\c"]),
        (r'"-IC:\a b\\"', ["-IC:\\a b\\"]),
        (r'"-I"C:\a b""', [r"-IC:\a b"]),
        ('"-ccbin=$$(which gcc-7)"', ["-ccbin=gcc-7"]),
        ('"-O3 -ffast-math"', ["-O3", "-ffast-math"]),
        ('"-gencode arch=compute_80,code=sm_80"', ["-gencode arch=compute_80,code=sm_80"]),
        (r"-DNAME=\"x\"", ['-DNAME="x"']),
        ("'-fPIC'", ["-fPIC"]),
        (r"-IC:\it's\$$here", [r"-IC:\it's\$here"]),
        ("-INCLUDE:?warp_size@cuda@at@@YAHXZ", ["-INCLUDE:?warp_size@cuda@at@@YAHXZ"]),
    ],
)
def test_jit_flags_become_the_words_that_were_meant(as_torch_quotes_it, words):
    assert windows_words([as_torch_quotes_it]) == words


@pytest.mark.parametrize(
    ("tool", "given_words", "common"),
    [
        ("cl", "/Ia /I b /DX=1 /UY /FIf.h /external:I c", "-Ia -Ib -DX=1 -UY -include f.h -isystem c"),
        ("cl", "/std:c++17 -std:c++20 /std:c++latest /MD", "-std=c++17 -std=c++20 /std:c++latest /MD"),
        ("nvcc", "/DX /O2 /std:c++17 -Xcompiler /MD", "-DX -Xcompiler /O2 -std=c++17 -Xcompiler /MD"),
        ("nvcc", "-Xcompiler=/std:c++17 -Xcompiler /DX", "-std=c++17 -Xcompiler /DX"),
        ("link", r"/LIBPATH:a -libpath:b c10.lib C:\x\y.lib /DLL", r"-La -Lb -lc10 C:\x\y.lib /DLL"),
        ("cl", "/O2 /link /DLL a.lib", "/O2"),
        (
            "link",
            "-ltcg -Ltcg:incremental -largeaddressaware -ltiff",
            "/ltcg /Ltcg:incremental /largeaddressaware -ltiff",
        ),
        ("link", "-INCLUDE:?f@@YAHXZ -LTCG -Lfolder", "/INCLUDE:?f@@YAHXZ /LTCG -Lfolder"),
    ],
)
def test_options_get_the_names_that_the_engine_knows(tool, given_words, common):
    assert common_spelling(given_words.split(), tool) == tuple(common.split())


@pytest.mark.parametrize(
    ("flags", "for_cl"),
    [
        ("-O3 -g -Wno-reorder -Wall -fPIC -march=native -pthread", "/O2 /Z7"),
        ("-O2 -W3 -WX -wd4624 -fp:fast -MD /Wall -Dgood -Ifolder -std=c++17", None),
        ("-Ofast -mavx512f -mavx2 -mfma -fopenmp -ffast-math -fno-rtti", "/O2"),
        ("-funsigned-char /fp:fast /openmp /arch:AVX2", None),
        ("-include -Weird.h", None),
    ],
)
def test_gcc_options_are_translated_or_dropped(flags, for_cl):
    translation = gcc_flags.for_cl(Flags(flags.split()))
    assert translation.flags == tuple((for_cl or flags).split())
    assert bool(translation.changes) == bool(for_cl)


def test_only_the_host_compilers_share_of_nvcc_flags_is_translated():
    flags = ("-O3", "-g", "-maxrregcount=32", "-Xcompiler", "-fPIC", "--compiler-options=-O3,-Wall,/MD")
    assert gcc_flags.for_nvcc(Flags(flags)).flags == ("-O3", "-g", "-maxrregcount=32", "-Xcompiler", "/O2,/MD")


def test_unix_libraries_go_unless_the_project_has_one_of_that_name(tmp_path):
    (tmp_path / "util.lib").touch()
    flags = (f"-L{tmp_path}", "-lm", "-lutil", "-lcublas", "-Wl,-rpath,$ORIGIN", "-s", "/LTCG")
    assert gcc_flags.for_link(Flags(flags)).flags == (f"-L{tmp_path}", "-lutil", "-lcublas", "/LTCG")
