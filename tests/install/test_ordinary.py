"""Packages without torch give the same result with fatwood as without. `tools/ordinary.py` tries twenty real ones."""

import subprocess
import sys

import pytest
from support import REPOSITORY

pytestmark = pytest.mark.network

DIVIDING = {
    "dividing/pyproject.toml": '[build-system]\nrequires = ["setuptools", "Cython"]',
    "dividing/setup.py": """
        from Cython.Build import cythonize
        from setuptools import setup
        setup(name="dividing", version="1", ext_modules=cythonize("dividing.pyx"))
    """,
    "dividing/dividing.pyx": "half = 7 / 2",
    "tracked/pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "tracked"\nversion = "1"',
    "tracked/tracked/__init__.py": "",
    "tracked/tracked/prod.env": "PASSWORD=1",
}


def test_the_environments_cython_and_plugins_stay_out(make_installation):
    here = make_installation("uv", torch="2.0.0")
    here.write(DIVIDING)
    here.project.command(here.uv, "pip", "install", "--python", here.python, "Cython<3", "setuptools-scm")
    for words in (["init"], ["add", "."]):
        here.project.command("git", "-C", "tracked", *words)
    here.install("./dividing", "./tracked", CFLAGS="-O0")
    assert here.value("dividing", "dividing.half") == "3.5"
    assert [path.name for path in (here.site / "tracked").glob("*.*")] == ["__init__.py"]


def test_a_real_package_gives_the_same_wheel():
    command = [sys.executable, REPOSITORY / "tools" / "ordinary.py", "idna"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert [line.rpartition(": ")[2] for line in done.stdout.splitlines()] == ["same", "same"], done.stderr
