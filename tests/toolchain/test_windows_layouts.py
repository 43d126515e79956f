"""What is read from the files of a toolset and of conda-forge's CUDA for Windows. The programs are stand-ins."""

import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toolchain.support import script, target_with

from fatwood.toolchain import Requirements, probe_cache, windows
from fatwood.toolchain.assemble.completion import complete
from fatwood.toolchain.discover import msvc
from fatwood.toolchain.discover.probe_cuda import probe_toolkit
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.windows.stl import parse_oldest_cuda

MAJOR, MINOR = "__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__"


def stl_check(major, minor):
    condition = f"{MAJOR} < {major} || ({MAJOR} == {major} && {MINOR} < {minor})"
    return f'#if defined({MAJOR})\r\n#if {condition}\r\n_EMIT_STL_ERROR(STL1002, "Too old.");\r\n#endif\r\n'.encode()


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@given(st.integers(9, 99), st.integers(0, 99), st.binary(max_size=40))
def test_the_floor_is_read_from_the_condition(major, minor, noise):
    assert parse_oldest_cuda(noise + b"\n" + stl_check(major, minor) + noise) == (major, minor)
    assert parse_oldest_cuda(noise) == ()


def test_an_old_and_a_patched_check_are_read():
    old = f"#if {MAJOR} < 10 \\\n  || ({MAJOR} == 10 \\\n  && ({MINOR} < 1 || x))\n#error STL1002: Too old.\n"
    assert parse_oldest_cuda(old.encode()) == (10, 1)
    assert parse_oldest_cuda(stl_check(13, 2).replace(b"_EMIT", b"// _EMIT")) == ()


def test_a_toolset_has_the_floor_of_its_own_library(tmp_path, monkeypatch):
    lay_out(tmp_path, "14.51.36122/bin/Hostx64/x64/cl.exe", "14.51.36122/include/yvals_core.h")
    (tmp_path / "14.51.36122/include/yvals_core.h").write_bytes(stl_check(13, 2))
    monkeypatch.setattr(windows, "list_toolsets", list)
    (candidate,) = msvc.list_compilers({"CXX": str(tmp_path / "14.51.36122/bin/Hostx64/x64")}, FileWatch())
    assert candidate.found.oldest_cuda == (13, 2)
    monkeypatch.setattr(windows, "probe_toolset", lambda toolset: replace(candidate.found, oldest_cuda=()))
    assert msvc.probe(candidate, FileWatch()).found.oldest_cuda == (13, 2)


def conda_toolkit(library, release, *names):
    lay_out(library, "bin/nvcc.profile", "include/crt/host_config.h", "include/cuda_runtime.h", *names)
    for name in ("bin/nvcc", "bin/cudafe++", "bin/ptxas", "bin/fatbinary", "nvvm/bin/cicc"):
        script(library / f"{name}.exe", f"echo release {release}, V{release}.1 compute_90")
    return probe_toolkit(str(library / "bin/nvcc.exe"), FileWatch())


def completed(toolkit, tmp_path):
    target = target_with({"platform": "win-amd64"}, root=str(tmp_path / "site/torch"))
    return complete(toolkit, Requirements(target, True, cuda_headers=("cuda.h",), libraries=("cudart",)), FileWatch())


@pytest.mark.parametrize(("release", "thrust", "libraries"), [("12.4", "x64", "lib"), ("13.0", "x64/cccl", "lib/x64")])
def test_conda_forges_thrust_and_import_libraries_are_found(tmp_path, release, thrust, libraries):
    library = tmp_path / "Library"
    names = (f"include/targets/{thrust}/thrust/complex.h", f"{libraries}/cudart.lib", "lib/x64/cmake/thrust/a.cmake")
    completion = completed(conda_toolkit(library, release, *names), tmp_path)
    assert completion.missing == ()
    assert str(library / "include/targets" / thrust) in completion.toolkit.include_dirs
    assert completion.toolkit.library_dirs == (str(library / libraries),)


def test_conda_forges_thrust_completes_a_toolkit_that_lacks_it(tmp_path):
    lay_out(probe_cache.root() / "installed/cccl-12.4", "Library/include/targets/x64/thrust/complex.h")
    completion = completed(conda_toolkit(tmp_path / "Library", "12.4", "lib/cudart.lib"), tmp_path)
    assert completion.missing == ()
    assert any(os.path.isfile(f"{folder}/thrust/complex.h") for folder in completion.toolkit.include_dirs)
