"""MSVC's commands are data, so they are checked on any platform. native/ runs them."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.compilers import msvc_reading
from fatwood.compilers.msvc import Msvc
from fatwood.cxx.includes import IncludeClosure
from fatwood.cxx.source_file import SourceFile
from fatwood.execute.command_line import fitted
from fatwood.execute.runner import StepResult
from fatwood.execute.silence import is_silent, run_again
from fatwood.model.environment import Environment
from fatwood.model.flags.msvc import split_command_line
from fatwood.model.flags.options import Flags
from fatwood.model.request import Request
from fatwood.model.steps import StagedSource, Step
from fatwood.model.target import Python, Target, Torch
from fatwood.toolchain.model import Compiler, Toolchain, Toolkit

TARGET = Target(
    Python("python.exe", (3, 11, 0), "venv", "base", "include", ".pyd", "win-amd64", None),
    Torch("2.14.1", "", "torch", (13, 0), False, False, ()),
)


def dialect(msvc=(19, 44), cuda=None, text="", variables=()):
    host = Compiler("msvc", msvc, "cl.exe", "cl.exe", (), (), (), environment=(("INCLUDE", "vc"), ("LIB", "vc")))
    toolkit = cuda and Toolkit(cuda, "cuda", "nvcc.exe", (90,), ("cuda-include",), ("cuda-lib",), ())
    return Msvc(
        Toolchain(host, toolkit),
        Environment(dict(variables)),
        TARGET,
        [IncludeClosure({"a": SourceFile("a", text)}, {}, (), {})],
    )


def command(flags, source="a.cpp", **toolchain):
    staged = StagedSource(source, "cuda" if source.endswith(".cu") else "c++", Flags(flags.split()), "work")
    return " ".join(dialect(**toolchain).compile(staged, None).argv)


@pytest.mark.parametrize(
    ("flags", "source", "msvc", "standard"),
    [
        ("-std=c++14 -std=gnu++17", "a.cpp", (19, 44), "/std:c++17"),
        ("-std=c++11", "a.cpp", (19, 44), "/std:c++14"),
        ("-std=c++20", "a.cpp", (19, 28), "/std:c++latest"),
        ("-std=c++20", "a.cpp", (19, 29, 30037), "/std:c++latest"),
        ("-std=c++20", "a.cpp", (19, 29, 30133), "/std:c++20"),
        ("/TP -std=c++17", "a.c", (19, 44), "/std:c++17"),
        ("-std=c++23", "a.cpp", (19, 44), "/std:c++latest"),
        ("-std=c11 -std=c++20", "a.c", (19, 44), "/std:c11"),
    ],
)
def test_cl_gets_one_standard_that_it_knows(flags, source, msvc, standard):
    assert [word for word in command(flags, source, msvc=msvc).split() if "std" in word] == [standard]


def test_gccs_spellings_become_cls():
    words = command("-isystem late -Iearly -include forced.h /Zi /showIncludes")
    assert "/FI forced.h /Z7 -Iearly -Ilate" in words
    assert "/sourceDependencies" in words
    assert "/showIncludes" not in words
    assert "/showIncludes" in command("", msvc=(19, 26))


@pytest.mark.parametrize("source", ["a.cu", "a.cpp"])
def test_no_option_that_could_change_a_meaning_is_added_unasked(source):
    added = command("", source, cuda=(13, 2), text='auto text = L"注释";')
    assert not re.search(r"utf-8|charset|/Zc:|-D", added)


@pytest.mark.parametrize(
    ("source", "flags", "variables", "appended"),
    [
        ("a.cu", "-g", {}, "/Z7"),
        ("a.cu", "-Xcompiler=/O2,/Zi", {}, "/Z7"),
        ("a.cpp", "", {"CL": "/Zi", "_CL_": "/W3"}, "/W3 /Z7"),
        ("a.cu", "-G -gencode=arch=compute_90,code=sm_90", {}, None),
    ],
)
def test_no_compile_writes_the_pdb_file_that_all_would_share(source, flags, variables, appended):
    staged = StagedSource(source, "cuda" if source.endswith(".cu") else "c++", Flags(flags.split()), "work")
    assert dialect(cuda=(13, 0), variables=variables).compile(staged, None).environment.get("_CL_") == appended


def test_nvcc_is_told_once_to_keep_the_environment():
    assert command("--use-local-env", "a.cu", cuda=(12, 8)).count("--use-local-env") == 1


def test_a_venv_links_with_its_base_pythons_library():
    flags = Flags(["/DLL", "-Lown", "-lc10", "/IMPLIB:far/m.lib"])
    request = Request("m", "library", (), "m.pyd", (".",), link_flags=flags)
    (step,) = dialect().link(request, ["a.obj"], "work")
    assert step.argv[-5:] == ("a.obj", "/DLL", "/LIBPATH:own", "c10.lib", "/LIBPATH:" + os.path.join("base", "libs"))


@pytest.mark.parametrize(
    "note",
    [
        "Note: including file:",
        "注意: 包含文件:",
        "Remarque : inclusion du fichier :",
        "Nota: file incluso",
        "\ufffd\ufffd: \ufffd:",
    ],
)
def test_headers_are_listed_in_any_language(note):
    printed = f"a.cpp\n{note} C:\\a b (x86)\\x.h\n{note}   \\\\host\\y.h\nC:\\a.cpp(3): warning C4005: see C:\\z.h\n"
    assert msvc_reading.shown_includes(printed) == ["C:\\a b (x86)\\x.h", "\\\\host\\y.h"]


def test_listed_headers_get_the_spelling_of_their_folders(tmp_path):
    folder = str(tmp_path / "Include")
    report = json.dumps({"Version": "1.2", "Data": {"Includes": [os.path.join(folder, "x.h").lower()]}}).encode()
    headers = msvc_reading.source_dependencies(b"\xef\xbb\xbf" + report)
    assert list(msvc_reading.respelled(headers, [folder])) == [os.path.join(folder, "x.h")]


def test_a_header_whose_name_was_garbled_is_still_watched(tmp_path):
    (tmp_path / "a头.h").touch()
    assert list(msvc_reading.respelled([str(tmp_path / "a?.h")], [])) == [str(tmp_path / "a头.h")]


def test_unresolved_symbols_are_read_in_any_language():
    printed = 'a.obj : error LNK2019: 无法解析的外部符号 "void f(int)" (__imp_?f@at@@YAXH@Z)，函数 "g" (?g@@YAXXZ) 中'
    assert msvc_reading.unresolved(printed) == ["?f@at@@YAXH@Z"]


@given(st.text())
def test_any_output_can_be_read(printed):
    assert all(found in printed for found in [*msvc_reading.shown_includes(printed), *msvc_reading.unresolved(printed)])


def test_a_long_command_goes_into_a_utf_16_response_file(tmp_path):
    arguments = [f'-DNAME_{number}="中 文"' for number in range(600)]
    assert fitted(["cl.exe", *arguments[:3]], str(tmp_path)) == ["cl.exe", *arguments[:3]]
    *program, file = fitted(["sccache", "cl.exe", *arguments], str(tmp_path))
    assert program == ["sccache", "cl.exe"]
    with open(file.removeprefix("@"), encoding="utf-16") as lines:
        assert [word for line in lines for word in split_command_line(line.strip())] == arguments


def _lines(response_file):
    return [split_command_line(line) for line in Path(response_file[1:]).read_text("utf-16").splitlines()]


def test_an_option_shares_a_line_of_cls_response_file_with_its_value(tmp_path):
    arguments = ["/FI", "forced.h", "/sourceDependencies", "a.json", f"-DLONG={'x' * 9000}", "/Tp", "a.inc"]
    assert _lines(fitted(["cl.exe", *arguments], str(tmp_path))[1]) == [arguments]


def test_response_files_are_not_nested(tmp_path):
    objects = [f"{number}.obj" for number in range(2000)]
    _, before, own, after = fitted(["link.exe", *objects, "@own.rsp", "/DLL"], str(tmp_path))
    assert (_lines(before), own, _lines(after)) == ([[name] for name in objects], "@own.rsp", [["/DLL"]])


def test_a_silent_step_is_run_again_and_its_status_is_put_into_words(tmp_path):
    failed = StepResult(Step(("nvcc.exe", "k.cu"), str(tmp_path / "k.obj")), 0xC0000135, "k.cu\n", 0)
    assert is_silent(failed)
    assert not is_silent(failed._replace(output="k.cu\nk.cu(3): error: no\n"))

    def verbosely(step):
        assert step.argv[-1] == "-v"
        return failed._replace(output='#$ PATH=C:\\cl\n#$ cl.exe @x\n#$ "C:\\a b\\cicc" --y\n# --error 0x1 --\n')

    last_line = run_again(failed, verbosely).second_try.splitlines()[-1]
    assert "a DLL that it needs is missing" in last_line
    assert "stopped in cicc" in last_line
    assert run_again(failed, lambda step: failed._replace(status=0)).status == 0
