"""A chosen toolkit is whole: its headers, its libraries, the folder that serves as CUDA_HOME, and the exports."""

import os
import re
import shutil
import sys
from dataclasses import replace

import pytest
from toolchain.support import GXX, hide_programs, needs_nvcc, real_target, run, script, target_with

from fatwood.toolchain import Requirements, cuda_home, exports, find, probe_cache, provide
from fatwood.toolchain.assemble.completion import complete
from fatwood.toolchain.assemble.python_headers import supply_python_files
from fatwood.toolchain.discover.probe_cuda import probe_toolkit
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.util.errors import ToolchainError

pytestmark = pytest.mark.compiler


def cuda(**requirements):
    return find(Requirements(real_target(), cuda=True, **requirements))


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@needs_nvcc
def test_a_host_file_compiles_and_links_with_the_toolkits_folders_alone(tmp_path):
    toolkit = cuda().cuda
    headers = ["cublas_v2.h", "cusparse.h", "cusolverDn.h", "curand.h", "cuda_fp16.h", "thrust/version.h"]
    (tmp_path / "a.cpp").write_text("".join(f"#include <{header}>\n" for header in headers))
    flags = [*(f"-isystem{folder}" for folder in toolkit.include_dirs), *(f"-L{one}" for one in toolkit.library_dirs)]
    run(
        [GXX, "-shared", "-fPIC", "-MD", "a.cpp", "-o", "a.so", *flags, "-lcudart", "-lcublas", "-lcurand"],
        cwd=tmp_path,
    )
    # The wheels have runtime headers too, and none of those may be read in place of the toolkit's.
    read = (tmp_path / "a.d").read_text().split()
    runtime = [path for path in read if os.path.basename(path) in ("driver_types.h", "cuComplex.h", "cuda_fp16.h")]
    assert {os.path.dirname(path) for path in runtime} == {toolkit.include_dirs[0]}
    assert not any(folder.startswith(str(probe_cache.root())) for folder in toolkit.runtime_dirs)


@needs_nvcc
def test_private_folders_that_were_damaged_are_made_again():
    before = cuda()
    private = [
        one for one in before.cuda.include_dirs + before.cuda.library_dirs if one.startswith(str(probe_cache.root()))
    ]
    listings = [sorted(os.listdir(folder)) for folder in private]
    for folder, names in zip(private, listings, strict=True):
        os.remove(os.path.join(folder, next(name for name in names if "." in name)))
    assert cuda() == before
    assert [sorted(os.listdir(folder)) for folder in private] == listings
    shutil.rmtree(probe_cache.root() / "views")
    assert cuda() == before
    assert all(map(os.path.isdir, private))


@needs_nvcc
def test_cuda_home_looks_as_projects_expect_and_is_no_new_choice(monkeypatch):
    toolchain, home = cuda(), cuda_home(real_target())
    assert run([f"{home}/bin/nvcc", "-V"]) == run([toolchain.cuda.nvcc, "-V"])
    assert all(os.path.isfile(f"{home}/{name}") for name in ("include/cusparse.h", "lib64/libcudart.so"))
    monkeypatch.setenv("CUDA_HOME", home)
    assert cuda() == toolchain


@needs_nvcc
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_exports_serve_cmake(tmp_path):
    (tmp_path / "k.cu").write_text("#include <cublas_v2.h>\n__global__ void k() {}\nvoid f() { cublasDestroy(0); }\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 90)\nproject(k CXX CUDA)\n"
        "find_package(CUDAToolkit REQUIRED)\nadd_library(k SHARED k.cu)\ntarget_link_libraries(k CUDA::cublas)\n"
    )
    run(["sh", "-c", "cmake -B build && cmake --build build"], exports(cuda()), cwd=tmp_path)
    assert "libcublas.so" in run(["readelf", "-d", tmp_path / "build/libk.so"])


def test_an_exported_compiler_keeps_its_flags_and_does_not_call_itself(tmp_path, monkeypatch):
    # As ccache's `g++` does, this one takes the first other `g++` on PATH.
    search = 'IFS=:; for d in $PATH; do [ -x "$d/g++" ] && [ "$d/g++" != "$0" ] && exec "$d/g++" "$@"; done'
    monkeypatch.setenv("CXX", f"{script(tmp_path / 'masked/g++', search)} '-DNAME=\"a $b\"'")
    variables = exports(find(Requirements(real_target())))
    assert run(["sh", "-c", "echo NAME | c++ -E -P -"], variables, timeout=60).strip() == '"a $b"'


def test_a_stand_in_answers_for_a_toolkit_that_is_not_here_and_downloads_nothing(tmp_path, monkeypatch):
    target = target_with(cuda=(12, 4))
    hide_programs(monkeypatch, tmp_path, "g++", "as", "ld")
    assert cuda_home(target) is None  # offline, nothing can be had
    monkeypatch.delenv("FATWOOD_OFFLINE")
    home = cuda_home(target)
    for option in ("-V", "--version"):
        output = run([f"{home}/bin/nvcc", option])
        assert output.split()[output.split().index("release") + 1] == "12.4,"
        assert re.search(r"V12\.4\.\d+$", output.splitlines()[3])
    assert all(os.path.isdir(f"{home}/{name}") for name in ("include", "lib64"))
    assert not (probe_cache.root() / "installed").exists()

    monkeypatch.setenv("FATWOOD_OFFLINE", "1")
    monkeypatch.setenv("CUDA_HOME", home)
    with pytest.raises(ToolchainError, match="No CUDA toolkit was found"):
        provide(Requirements(target, cuda=True, cuda_home=home))
    with pytest.raises(AssertionError, match=r"would install CUDA 12\.4"):
        run([f"{home}/bin/nvcc", "-c", "k.cu"])


def fake_nvcc(path, version):
    answer = f"echo 'Cuda compilation tools, release {version}, V{version}.1'; echo compute_90; echo compute_75"
    return str(script(path, answer))


PARTS = ("cudafe++", "ptxas", "fatbinary")
LAYOUTS = {
    "conda": ("bin/nvcc", "targets/x86_64-linux/include", "targets/x86_64-linux/lib", "bin/{}", "nvvm/bin/cicc"),
    "debian": (
        "lib/nvidia-cuda-toolkit/bin/nvcc",
        "include",
        "lib/x86_64-linux-gnu",
        "bin/{}",
        "lib/nvidia-cuda-toolkit/bin/cicc",
    ),
    "windows": ("bin/nvcc.exe", "include", "lib/x64", "bin/{}.exe", "nvvm/bin/cicc.exe"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_understood(layout, tmp_path):
    nvcc, include, lib, part, cicc = LAYOUTS[layout]
    lay_out(tmp_path, f"{include}/crt/host_config.h", f"{lib}/cudart", "lib/other", *map(part.format, PARTS))
    nvcc = fake_nvcc(tmp_path / nvcc, "12.4")
    assert "it has no cicc" in probe_toolkit(nvcc, FileWatch()).reason
    lay_out(tmp_path, cicc)
    toolkit = probe_toolkit(nvcc, FileWatch())
    assert (toolkit.version, toolkit.archs) == ((12, 4, 1), (75, 90))
    assert (toolkit.include_dirs, toolkit.library_dirs) == ((str(tmp_path / include),), (str(tmp_path / lib),))
    if layout != "windows":  # wherever its parts lie, the nvcc that a build calls has them beside it
        called = complete(toolkit, Requirements(real_target(), True), FileWatch()).toolkit.nvcc
        assert os.path.samefile(called, nvcc)
        assert os.path.samefile(os.path.join(os.path.dirname(called), "ptxas"), tmp_path / "bin/ptxas")


def partial_toolkit(tmp_path, *names):
    home = tmp_path / "cuda"
    lay_out(home, "include/crt/host_config.h", "nvvm/bin/cicc", *(f"bin/{part}" for part in PARTS), *names)
    return probe_toolkit(fake_nvcc(home / "bin/nvcc", "12.4"), FileWatch())


def test_what_a_toolkit_lacks_comes_from_wheels_of_its_own_major_version_or_is_named(tmp_path):
    toolkit = partial_toolkit(tmp_path, "include/cuda_runtime.h", "lib/libcudart.so", "lib/stubs/libcuda.so")
    wheels = tmp_path / "site/nvidia"
    lay_out(wheels, "cublas/include/cublas_v2.h", "cublas/lib/libcublas.so.12", "cu13/include/cusparse.h")
    target = target_with(root=str(tmp_path / "site/torch"))
    requirements = Requirements(
        target,
        True,
        cuda_headers=("vector", "ATen/cuda/CUDAContext.h", "curand_kernel.h"),
        libraries=("m", "cuda", "cublas", "cufft"),
    )
    completion = complete(toolkit, requirements, FileWatch())
    assert [package.name for package in completion.missing] == ["cccl", "cusparse", "cusolver", "curand", "cufft"]
    assert completion.toolkit.include_dirs == (*toolkit.include_dirs, str(wheels / "cublas/include"))
    assert sorted(os.listdir(completion.toolkit.library_dirs[1])) == ["libcublas.so", "libcuda.so"]
    assert not any("stubs" in folder for folder in completion.toolkit.runtime_dirs)


def test_a_library_that_only_the_store_has_gets_a_warning(tmp_path):
    lay_out(
        probe_cache.root() / "installed/nvjpeg-12.4/targets/x86_64-linux", "include/nvjpeg.h", "lib/stubs/libnvjpeg.so"
    )
    completion = complete(
        partial_toolkit(tmp_path), Requirements(real_target(), True, libraries=("nvjpeg",)), FileWatch()
    )
    assert "nvjpeg" not in [package.name for package in completion.missing]
    assert "`pip install nvidia-nvjpeg-cu12`" in completion.warnings[0]


def test_missing_python_headers_are_named_offline_and_taken_from_the_store(tmp_path):
    requirements, version = Requirements(target_with({"include_dir": str(tmp_path)})), "{}.{}".format(*sys.version_info)
    with pytest.raises(ToolchainError, match=f"would install the headers of Python {version}"):
        provide(requirements)
    lay_out(probe_cache.root() / f"installed/python-{version}", "include/Python.h")
    assert find(requirements).include_dirs == (str(probe_cache.root() / f"installed/python-{version}/include"),)


def test_a_windows_python_with_headers_but_no_import_library_gets_that_from_the_store(tmp_path):
    python = target_with({"version": (3, 12, 0), "platform": "win-amd64", "base_prefix": str(tmp_path)}).python
    compilers = [find(Requirements(real_target())).host]
    assert str(supply_python_files(python, compilers, False, FileWatch()).missing) == "python-3.12"
    stored = probe_cache.root() / "installed/python-3.12"
    lay_out(stored, "include/Python.h", "libs/python312.lib")
    supplied = supply_python_files(python, compilers, False, FileWatch())
    assert (supplied.include_dirs, supplied.library_dirs) == ((), (str(stored / "libs"),))


def test_crypt_h_is_supplied_where_an_old_python_needs_it_and_the_compiler_has_none():
    old = target_with({"version": (3, 8, 0), "include_dir": real_target().python.include_dir}).python
    with_sysroot = replace(find(Requirements(real_target())).host, include_dirs=())
    folders = supply_python_files(old, [with_sysroot], False, FileWatch()).include_dirs
    assert any(os.path.isfile(f"{folder}/crypt.h") for folder in folders)
