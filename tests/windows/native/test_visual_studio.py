import os
import subprocess

import pytest

from fatwood.toolchain import windows
from fatwood.util.errors import ToolchainError


@pytest.mark.bench
def test_every_toolset_is_found_wherever_it_is_installed(prompt):
    found = [(toolset.version[:2], toolset.origin) for toolset in windows.list_toolsets()]
    community, tools = "Visual Studio Community 2022", "Visual Studio 生成工具 2026"
    assert found == [((19, 50), tools), ((19, 44), community), ((19, 42), tools), ((19, 26), community)]


def test_the_x64_environment_is_taken_once_even_from_an_x86_prompt(prompt, monkeypatch):
    toolset = windows.list_toolsets()[-1]
    monkeypatch.setenv("VSCMD_ARG_TGT_ARCH", "x86")
    monkeypatch.setenv("LIB", r"C:\Program Files (x86)\Windows Kits\10\Lib\10.0.1.0\ucrt\x86")
    compiler = windows.probe_toolset(toolset)
    variables = windows.variables(compiler, os.environ)
    assert variables["VSCMD_ARG_TGT_ARCH"] == "x64"
    assert not any(folder.endswith("x86") for folder in variables["LIB"].split(";"))
    assert ".".join(map(str, toolset.version[1:])) in compiler.include_dirs[0]

    monkeypatch.delattr(subprocess, "run")
    assert windows.probe_toolset(toolset) == compiler


@pytest.mark.bench
def test_a_missing_sdk_comes_with_the_command_that_installs_it(prompt, monkeypatch, tmp_path):
    toolset = windows.list_toolsets()[-1]
    monkeypatch.setenv("PROGRAMFILES(X86)", str(tmp_path))
    with pytest.raises(ToolchainError, match=r"no Windows SDK \(corecrt.h is missing\).* --includeRecommended"):
        windows.probe_toolset(toolset)
