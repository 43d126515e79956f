"""One real install from each source, on a PATH with no compiler, each checked by a build."""

import ctypes
import os
import shutil
import sys

import pytest
from toolchain.support import hide_programs, run, target_with

from fatwood.commands.doctor import smoke_test
from fatwood.toolchain import Requirements, cuda_home, exports, find, probe_cache, provide

pytestmark = pytest.mark.network


@pytest.fixture(autouse=True)
def _online(monkeypatch):
    monkeypatch.delenv("FATWOOD_OFFLINE")
    yield
    shutil.rmtree(probe_cache.root(), ignore_errors=True)


def test_nvidias_wheels_by_the_first_real_use_of_a_stand_in(tmp_path, monkeypatch):
    hide_programs(monkeypatch, tmp_path, "g++", "gcc", "as", "ld")
    target = target_with(cuda=(13, 0))
    home = cuda_home(target)
    (tmp_path / "k.cu").write_text("#include <cuda_fp16.h>\n__global__ void k(__half* x) { *x = 1; }\n")
    run([f"{home}/bin/nvcc", "-arch=sm_90", "-c", "k.cu"], cwd=tmp_path)
    assert (tmp_path / "k.o").is_file()
    assert find(Requirements(target, cuda=True)).cuda.home == str(probe_cache.root() / "installed/cuda-13.0")
    assert not (probe_cache.root() / "installed/cuda-13.0/conda-meta").exists()
    assert cuda_home(target) == home
    assert all(os.path.isfile(f"{home}/{name}") for name in ("include/cuda.h", "lib64/libcudart.so"))


def test_conda_forge_for_a_machine_that_has_nothing(tmp_path, monkeypatch, capsys):
    readelf = shutil.which("readelf")
    hide_programs(monkeypatch, tmp_path)
    target = target_with({"include_dir": str(tmp_path)}, cuda=(12, 4), root=str(tmp_path / "site/torch"))
    requirements = Requirements(target, cuda=True, libraries=("cudart", "cuda"))
    assert find(requirements) is None
    toolchain = provide(requirements)
    assert find(requirements) == toolchain
    output = capsys.readouterr().err
    python = "the headers of Python {}.{}".format(*sys.version_info)
    assert all(f"installing {label}" in output for label in ("CUDA 12.4", "gcc", "cusparse", python))

    library = smoke_test.build(toolchain, target, tmp_path)
    assert str(probe_cache.root()) not in run([readelf, "-d", library])

    (tmp_path / "a.cpp").write_text(
        '#include <cusparse.h>\n#include <string>\nextern "C" int f() { return std::stoi("7"); }'
    )
    run(["/bin/sh", "-c", "$CXX -shared -fPIC a.cpp -o a.so -Wl,--as-needed -lcuda"], exports(toolchain), cwd=tmp_path)

    os.remove(next(program for program in toolchain.cuda.programs if program.endswith("cicc")))
    assert find(requirements) is None
    assert all(map(os.path.exists, provide(requirements).cuda.programs))  # a damaged package is installed again

    shutil.rmtree(probe_cache.root())
    assert ctypes.CDLL(str(tmp_path / "a.so")).f() == 7
