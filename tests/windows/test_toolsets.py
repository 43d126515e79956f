"""Visual Studio's folders and answers, mocked. native/ runs the same code on Windows."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.toolchain import windows
from fatwood.toolchain.model import Compiler
from fatwood.toolchain.windows.environment import read_variables
from fatwood.toolchain.windows.studios import read_instances
from fatwood.toolchain.windows.toolsets import read_banner
from fatwood.util.errors import ToolchainError


@pytest.fixture
def program_files(tmp_path, monkeypatch):
    for name in ("PROGRAMFILES", "PROGRAMFILES(X86)", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("VCTOOLSINSTALLDIR", raising=False)
    return tmp_path


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def add_toolset(program_files, studio, number, host="Hostx64/x64"):
    return touch(
        program_files / "Microsoft Visual Studio" / studio / "VC/Tools/MSVC" / number / "bin" / host / "cl.exe"
    )


def test_toolsets_are_listed_newest_first_and_previews_last(program_files):
    add_toolset(program_files, "2022/Community", "14.29.30133")
    add_toolset(program_files, "2022/Community", "14.44.35207")
    add_toolset(program_files, "18/Insiders", "14.51.36231")
    add_toolset(program_files, "2019/BuildTools", "14.28.29333")
    add_toolset(program_files, "2019/BuildTools", "14.27.29110", host="Hostx86/x86")
    assert [toolset.version[:2] for toolset in windows.list_toolsets()] == [(19, 44), (19, 29), (19, 28), (19, 51)]


def test_a_32_bit_compiler_stands_for_its_x64_sibling(program_files):
    x64 = add_toolset(program_files, "2022/Community", "14.44.35207")
    x86 = add_toolset(program_files, "2022/Community", "14.44.35207", host="Hostx86/x86")
    assert windows.toolset_at(f'"{x86.parent}"').cl == str(x64)
    assert windows.toolset_at("gcc-7") is None


def test_the_open_prompts_toolset_comes_first(program_files, monkeypatch):
    add_toolset(program_files, "2022/Community", "14.44.35207")
    older = add_toolset(program_files, "2022/Community", "14.29.30133")
    monkeypatch.setenv("VCTOOLSINSTALLDIR", str(older.parents[3]))
    assert [toolset.version[1] for toolset in windows.list_toolsets()] == [29, 44]


def test_a_portable_toolset_needs_its_own_variables(program_files, monkeypatch):
    toolset = windows.toolset_at(str(add_toolset(program_files, "x/y", "14.44.35207").parent))
    monkeypatch.setenv("INCLUDE", str(program_files))
    monkeypatch.setenv("LIB", str(program_files))
    for name in ("vcruntime.h", "msvcrt.lib", "windows.h", "ucrt.lib", "kernel32.lib"):
        touch(program_files / name)
    with pytest.raises(ToolchainError, match=r"Windows SDK \(corecrt.h is missing\)"):
        windows.probe_toolset(toolset)
    touch(program_files / "corecrt.h")
    assert windows.probe_toolset(toolset).include_dirs == (str(program_files),)


def test_without_visual_studio_the_advice_installs_the_build_tools(program_files):
    assert windows.install_advice().endswith(
        "winget install -e --id Microsoft.VisualStudio.2022.BuildTools --override "
        '"--add Microsoft.VisualStudio.Workload.VCTools --includeRecommended --passive --wait"'
    )


def test_with_visual_studio_the_advice_adds_to_it(program_files):
    root = add_toolset(program_files, "2022/Community", "14.44.35207").parents[7]
    setup = touch(program_files / "Microsoft Visual Studio/Installer/setup.exe")
    advice = windows.install_advice((14, 38))
    assert f'"{setup}" modify --installPath "{root}" --add Microsoft.VisualStudio.Workload.NativeDesktop' in advice
    assert "--add Microsoft.VisualStudio.Component.VC.14.38.17.8.x86.x64" in advice


def test_another_prompts_folders_are_kept_from_the_compiler():
    compiler = Compiler("msvc", (19, 44), "cl", "cl", (), (), (), environment=(("LIB", r"C:\new\x64"),))
    inherited = {"Lib": r"C:\VS\VC\Tools\MSVC\14.29\lib\x86;C:\conda\Library\lib;C:\Windows Kits\10\lib\x86;"}
    assert windows.variables(compiler, inherited)["LIB"] == r"C:\new\x64;C:\conda\Library\lib"


@pytest.mark.parametrize(
    ("banner", "version"),
    [
        (b"Microsoft (R) C/C++ Optimizing Compiler Version 19.00.24215.1 for x64\r\n", (19, 0, 24215)),
        ("用于 x64 的 Microsoft (R) C/C++ 优化编译器 19.29.30133 版\r\n".encode("gbk"), (19, 29, 30133)),
        (b"Microsoft (R) C/C++ Optimizing Compiler Version 19.29.30133 for x86\r\n", None),
    ],
)
def test_banners_are_read_in_any_language(banner, version):
    assert read_banner(banner) == version


def test_vswhere_is_read_with_or_without_a_byte_order_mark():
    report = json.dumps([{"installationPath": "D:/开发", "installationVersion": "17.9.1"}, {}], ensure_ascii=False)
    for codec in ("utf-8", "utf-8-sig"):
        assert [(each.root, each.release) for each in read_instances(report.encode(codec))] == [
            (Path("D:/开发"), (17, 9, 1))
        ]


@given(st.binary(max_size=40))
def test_noise_from_a_tool_is_no_crash(noise):
    assert read_instances(noise) == []
    assert read_banner(noise) is None
    assert all(read_variables(noise).values())
