import copy
import json
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.compilers.depfile import prerequisites
from fatwood.model import archs
from fatwood.model.flags.expansion import expand
from fatwood.model.flags.options import Flags
from fatwood.model.flags.shell import NeedsShell, shell_words
from fatwood.util.errors import UsageError

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-gencode arch=compute_80,code=sm_80"], ["-gencode", "arch=compute_80,code=sm_80"]),
        (['-DX=\\"y\\"'], ['-DX="y"']),
        (["--compiler-options", "'-fPIC'"], ["--compiler-options", "-fPIC"]),
        (["-ccbin=$$(which gcc-7)"], ["-ccbin=gcc-7"]),
        (["-ccbin=$(which gcc-7)"], ["-ccbin=gcc-7"]),
        (["-ccbin", "`which g++-8`"], ["-ccbin", "g++-8"]),
        (['-ccbin "$$(command -v gcc-9)"'], ["-ccbin", "gcc-9"]),
        (["-I$$HOME/x", "$${TWO}"], ["-I/home/a/x", "-a", "-b"]),
        (["-Wl,-rpath,'$$ORIGIN'"], ["-Wl,-rpath,$ORIGIN"]),
        (["", "  -O2 "], ["-O2"]),
    ],
)
def test_shell_text(flags, words):
    assert shell_words(flags, {"HOME": "/home/a", "TWO": "-a -b"}) == words


@pytest.mark.parametrize(
    "flag", ["$$(pkg-config --libs x)", "`date`", "-O2; ls", "*.o", "'open", '"$$(id)"', "-DF(x)=x"]
)
def test_what_only_a_shell_knows_is_refused(flag):
    with pytest.raises(NeedsShell):
        shell_words([flag], {})


@given(st.lists(TEXT, max_size=5))
def test_quoted_words_come_back(words):
    assert shell_words([shlex.quote(word).replace("$", "$$") for word in words], {}) == words


@given(st.lists(st.sampled_from(["a", "-D", " ", "'", '"', "\\", "=", "${V}", "${EMPTY}", "é", ","]), max_size=9))
def test_words_agree_with_the_real_shell(pieces):
    text, environment = "".join(pieces), {"V": "1 2", "EMPTY": ""}
    try:
        ours = shell_words([text.replace("$", "$$")], environment)
    except NeedsShell:
        return
    printed = subprocess.run(
        ["/bin/sh", "-c", f"printf '%s\\0' first {text}"], env=environment, capture_output=True, check=True
    )
    assert ours == printed.stdout.decode().split("\0")[1:-1]


@pytest.mark.parametrize(
    "flags", [["-ccbin", "x"], ["-ccbin=x"], ["--compiler-bindir=x"], ["--compiler-bindir", "x"], ["-ccbin x"]]
)
def test_an_option_is_found_in_every_spelling(flags):
    assert Flags(["-O2", *flags, "-lineinfo"]).values("-ccbin", "-l") == ["x"]


def test_include_folders_come_in_search_order():
    assert Flags(["-isystem", "c", "-Ia", "-Xcompiler", "-Ino", "--include-path=b"]).include_folders == ["a", "b", "c"]


@given(st.lists(st.one_of(TEXT.filter(lambda word: " " not in word), st.sampled_from(["-I", "-D", "-std", "-x"]))))
def test_parsing_loses_no_word(words):
    assert list(Flags(words)) == words


def test_derived_flags_hold_the_options_that_their_words_spell():
    flags = Flags(["-I", "a", "-O2", "-std=c++17"]).without(lambda item: item.name == "-O2") + Flags(["-DX", "-lm"])
    assert flags == ("-I", "a", "-std=c++17", "-DX", "-lm")
    assert flags.options == Flags(flags).options == copy.deepcopy(flags).options
    assert (json.dumps(flags), hash(flags)) == (json.dumps(tuple(flags)), hash(tuple(flags)))


def test_an_option_and_its_value_may_be_hidden_separately():
    assert expand(Flags(["-Xlinker", "-L", "-Xlinker", "lib"]), ".").hidden.values("-L") == ["lib"]


@pytest.mark.parametrize("text", ["8.0;9.0+PTX", "8.0 9.0+PTX", '"8.0, 9.0+ptx";', "sm_80 Hopper", "80;90+PTX"])
def test_architecture_lists_as_people_write_them(text):
    assert list(map(str, archs.from_list(text))) == ["sm_80", "sm_90", "compute_90"]


def test_a_bad_architecture_is_named():
    with pytest.raises(UsageError, match="TORCH_CUDA_ARCH_LIST holds 'eight'"):
        archs.from_list("8.0;eight")


@pytest.mark.parametrize(
    ("flags", "codes"),
    [
        (["-arch=sm_70"], "sm_70 compute_70"),
        (["--gpu-architecture", "compute_70", "-code=sm_75,sm_80"], "sm_75 sm_80"),
        (["-gencode", "arch=compute_90a,code=sm_90a"], "sm_90a"),
        (["--generate-code=arch=compute_60,code=[sm_60,compute_60]"], "sm_60 compute_60"),
        (['-gencode=arch=compute_61,code="sm_61,compute_61"', "-I/home/research"], "sm_61 compute_61"),
    ],
)
def test_architectures_in_flags(flags, codes):
    found = archs.from_flags(Flags(flags))
    assert " ".join(map(str, found)) == codes
    assert archs.from_flags(Flags(code.flag for code in found)) == found


@given(st.lists(st.text("ab/.$# :é'", min_size=1, max_size=8).map(lambda name: f"/{name}.h"), unique=True))
def test_depfile_names_come_back(names):
    escaped = (name.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#") for name in names)
    assert prerequisites("/tmp/unit.o : " + " \\\n  ".join(escaped) + "\nother.h:\n") == names
