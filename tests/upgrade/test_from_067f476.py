"""What users stored with release 0.1.0 (commit 067f476) must keep working. record.py made the snapshots."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from support import FATWOOD, environment_with_torch, light_module
from upgrade.snapshots import restore

from fatwood import toolchain
from fatwood.toolchain.discover.python import probe_python

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the recorded packages are for x86_64")
PACKAGES = ["cuda-12.4", "curand-12.4", "gcc-12"]


def fatwood(*arguments):
    done = subprocess.run([*FATWOOD, *map(str, arguments)], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(), done.stderr.decode()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Return an empty folder for a snapshot. The cache is in it, and no variable names a compiler."""
    for name in list(os.environ):
        if name in toolchain.probe_cache.CHOICE_VARIABLES or name.startswith("FATWOOD_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FATWOOD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("FATWOOD_OFFLINE", "1")
    monkeypatch.setenv("FATWOOD_TOOLCHAIN_SEARCH", "0")
    return tmp_path


@pytest.fixture
def store(home, monkeypatch):
    """Return the old toolchain store, on a machine with no other compiler and an imitation of torch for CUDA 12.4."""
    restore("toolchains", home)
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("PYTHONPATH", str(home / "site"))
    return home / "cache" / "toolchains"


def test_the_pth_file_still_builds_with_fatwood_and_can_be_disabled(project, tmp_path):
    python = environment_with_torch(tmp_path / "env")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    restore("enable", site)
    project.write({"value.cpp": light_module(67)})
    load = "from torch.utils.cpp_extension import load; print(load('upgraded', ['value.cpp']).value())"
    done = project.command(python, "-I", "-B", "-c", load)
    assert done.stdout == "67\n"
    assert "fatwood: built upgraded" in done.stderr
    project.fatwood("disable", "--python", python)
    assert not list(site.glob("fatwood*"))


@needs_x86
def test_the_stored_toolchain_is_chosen_with_no_download_and_no_change(store):
    before = contents(store / "installed")
    target = probe_python(sys.executable).require_torch()
    chosen = toolchain.provide(toolchain.Requirements(target, cuda=True, libraries=("cudart", "curand")))
    assert Path(chosen.cuda.nvcc).is_relative_to(store / "installed/cuda-12.4")
    assert Path(chosen.host.cxx).is_relative_to(store / "installed/gcc-12")
    assert any(Path(folder, "curand_kernel.h").exists() for folder in chosen.cuda.include_dirs)
    assert any(Path(folder, "libcurand.so").exists() for folder in chosen.cuda.library_dirs)
    assert contents(store / "installed") == before
    assert (store / "format").read_text().splitlines()[-1] == "1"


def test_the_stored_packages_are_listed_kept_and_removed(store):
    listing, _ = fatwood("toolchain", "list", "--python", sys.executable)
    assert [line.split()[0] for line in listing.splitlines() if line.endswith(" MB")] == PACKAGES
    assert fatwood("toolchain", "install", *PACKAGES)[1].count("is installed already") == len(PACKAGES)
    fatwood("toolchain", "remove", "--all")
    assert not list((store / "installed").iterdir())


@needs_x86
def test_the_stand_in_that_a_cmake_folder_remembers_still_runs_nvcc(store):
    (nvcc,) = store.glob("stand-ins/*/bin/nvcc")
    assert subprocess.check_output([nvcc, "-c", "k.cu"], text=True) == "the stored nvcc got -c k.cu\n"


def test_the_repair_records_give_the_same_patch(home):
    restore("repairs", home)
    fatwood("cache", "prune")
    diff, notes = fatwood("patch", home / "project")
    assert diff == (home / "project.diff").read_bytes().decode()
    assert "the repairs of old" in notes and "built for" in notes


def test_the_warp_repair_that_gave_wrong_results_is_left_to_the_user(home):
    restore("repairs", home)
    assert (home / "warps.diff").read_text().count("__activemask") == 2
    diff, notes = fatwood("patch", home / "warps")
    assert "cudaDeviceSynchronize" in diff and "__activemask" not in diff
    assert "by hand" in notes and "warps.cu: give its shuffles and votes their _sync forms" in notes


def test_a_repair_record_still_notices_an_edited_source(home):
    restore("repairs", home)
    (home / "project/src/module.cpp").write_text("// This is a new text.\n")
    done = subprocess.run([*FATWOOD, "patch", home / "project"], capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "old changed after the last build" in done.stderr
