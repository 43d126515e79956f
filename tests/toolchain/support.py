"""The helpers that the tests of the toolchain and of the doctor share."""

import functools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from support import FATWOOD

from fatwood.toolchain import probe_cache
from fatwood.toolchain.discover.python import probe_python

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs an nvcc on PATH")
GXX = os.path.realpath(shutil.which("g++") or "g++")


@functools.cache
def real_target():
    """Return this Python's target without its GPUs, so that the tests choose alike on every machine."""
    return replace(probe_python(sys.executable).require_torch(), gpus=(), driver=None)


def target_with(python=None, **torch):
    target = real_target()
    return replace(target, python=replace(target.python, **(python or {})), torch=replace(target.torch, **torch))


def isolate(monkeypatch, tmp_path):
    """Give a test an empty store, no variable that names a compiler, and no downloads."""
    real_target()
    for name in list(os.environ):
        if name in probe_cache.CHOICE_VARIABLES or re.match("FATWOOD_|CONDA", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FATWOOD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("FATWOOD_OFFLINE", "1")
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", str(tmp_path / "no-mirror"))  # No test may reach for NVIDIA's server.
    monkeypatch.setenv("FATWOOD_TOOLCHAIN_SEARCH", "0")


def hide_programs(monkeypatch, tmp_path, *kept):
    """Leave only the named programs on PATH."""
    folder = tmp_path / "path"
    folder.mkdir()
    for name in kept:
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def fatwood(*arguments):
    return subprocess.run([*FATWOOD, *map(str, arguments)], capture_output=True, text=True, check=False)


def run(command, variables=None, **options):
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
