import os
import re
import tempfile

import pytest
from cache.forks import Forks
from cache.rig import Checkout, Spy, real_target, returning

from fatwood.model.environment import Environment


@pytest.fixture(scope="session")
def probes(tmp_path_factory):
    return tmp_path_factory.mktemp("probes")


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path, probes):
    """An empty cache for each test, but for what is known of the compilers."""
    real_target()
    for name in [
        *Environment.capture().compiler_variables,
        *filter(re.compile("FATWOOD_|SLURM_|(CC|CXX|MAX_JOBS|PYTORCH_NVCC)$").match, os.environ),
    ]:
        monkeypatch.delenv(name)
    folder = tmp_path / "cache"
    (folder / "toolchains").mkdir(parents=True)
    (folder / "toolchains" / "probes").symlink_to(probes)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("FATWOOD_CACHE_DIR", str(folder))
    monkeypatch.setenv("FATWOOD_OFFLINE", "1")
    monkeypatch.setenv("FATWOOD_TOOLCHAIN_SEARCH", "0")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    return folder


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "project", {"m.cpp": returning("V", '#include "v.h"'), "v.h": "#define V 1\n"})


@pytest.fixture
def spy(tmp_path, monkeypatch):
    made = Spy(tmp_path / "spy")
    monkeypatch.setenv("CXX", str(made.path))
    return made


@pytest.fixture(scope="session")
def torch_parent(new_project):
    with Forks({**new_project().environment, "FATWOOD_OFFLINE": "1", "FATWOOD_TOOLCHAIN_SEARCH": "0"}) as parent:
        yield parent


@pytest.fixture
def in_torch(torch_parent, tmp_path, cache):
    """Runs Python text in a new process that has torch, in the test's folder and with its cache."""

    def run(code, copies=1, **variables):
        own = {
            "FATWOOD_CACHE_DIR": cache,
            "TORCH_EXTENSIONS_DIR": tmp_path / "extensions",
            "TORCH_CUDA_ARCH_LIST": "8.0",
        }
        return torch_parent.run(code, tmp_path, copies, **{**own, **variables})

    return run
