"""A Python with a `._pth` file ignores PYTHONPATH. From 3.11 on, CPython reads such a file on Linux too."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from support import light_module, torch_folder

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="this Python reads no ._pth file on Linux")

IS_HOOKED = "import sys; print(any(hasattr(finder, 'fatwood_engine') for finder in sys.meta_path), flush=True)"
PACKAGES = Path("lib", f"python{sysconfig.get_python_version()}", "site-packages")


def portable_python(folder, imports_site, *entries):
    """Lay out a Python as ComfyUI's portable build does, and return its program."""
    (folder / PACKAGES).mkdir(parents=True)
    python = shutil.copy(os.path.realpath(sys.executable), folder / "python")
    library = Path(os.__file__).parent
    lines = [library, library / "lib-dynload", ".", *entries, "import site" if imports_site else PACKAGES]
    (folder / "python._pth").write_text("".join(f"{line}\n" for line in lines))
    return python


@pytest.fixture
def portable(make_installation, project, index):
    """Return a function that makes such a Python, with pip and the stub of torch 2.0.0."""
    make_installation(torch=None)

    def make(imports_site):
        folder = project.folder.parent / "python embeded"
        python = portable_python(folder, imports_site, index.parent / "packaging-tools")
        shutil.unpack_archive(index / "torch-2.0.0-py3-none-any.whl", folder / PACKAGES, "zip")
        return python

    return make


def installed(python):
    return sorted(path.stem for path in (python.parent / PACKAGES).glob("*.dist-info"))


@pytest.mark.parametrize("imports_site", [True, False])
def test_run_reaches_it_and_its_children(project, tmp_path, imports_site):
    python = portable_python(tmp_path / "a b", imports_site)
    script = f"""
        import multiprocessing, os, subprocess, sys
        if __name__ == "__main__":
            {IS_HOOKED}
            command = [sys.executable, "-s", "-c", {IS_HOOKED!r}]
            assert subprocess.run(command).args == command
            subprocess.run(f'"{{sys.executable}}" -u hooked.py', shell=True)
            os.system(f"'{{sys.executable}}' hooked.py")
            for method in ("spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=exec, args=({IS_HOOKED!r}, {{}}))
                child.start()
                child.join()
            os.execl(sys.executable, "python", "hooked.py")
    """
    project.write({"main.py": script, "hooked.py": IS_HOOKED})
    before = set(tmp_path.rglob("*"))
    assert project.fatwood("run", python, "-s", "main.py").stdout.split() == ["True"] * 7
    assert set(tmp_path.rglob("*")) == before


def test_run_reaches_it_through_a_scripts_first_line(project, tmp_path):
    project.write({"tool": f"#!{portable_python(tmp_path, True)}\n{IS_HOOKED}"})
    (project.folder / "tool").chmod(0o755)
    assert project.fatwood("run", "./tool").stdout == "True\n"


def test_install_keeps_torch_and_gives_builds_their_requirements(project, portable, local):
    python = portable(imports_site=False)
    (python.parent / PACKAGES / "undeclared.py").write_text("")
    backend = """
        import subprocess, sys, torch, undeclared
        from backend import *
        assert torch.__version__ == "2.0.0"
        subprocess.run([sys.executable, "-c", "import backend, torch; assert torch.__version__ == '2.0.0'"], check=True)
    """
    system = '[build-system]\nrequires = ["backend", "torch"]\nbuild-backend = "own"\nbackend-path = ["."]'
    project.write({"ordinary/pyproject.toml": system, "ordinary/own.py": backend})
    project.fatwood("install", "--python", python, *local, "./ordinary", "torchvision")
    assert installed(python) == ["ordinary-1", "torch-2.0.0", "torchvision-2.0.0"]


def test_enable_gives_its_pip_isolated_builds(project, portable, local):
    python = portable(imports_site=True)
    project.write({"ordinary/pyproject.toml": '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"'})
    project.fatwood("enable", "--python", python)
    project.command(python, "-s", "-m", "pip", "install", *local, "./ordinary", "torchvision")
    assert installed(python) == ["ordinary-1", "torch-2.0.0", "torchvision-2.0.0"]


def test_enable_names_the_line_that_it_needs_and_edits_nothing(project, tmp_path):
    python = portable_python(tmp_path, imports_site=False)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    said = project.fatwood("enable", "--python", python, status=1).stderr
    assert f"{python}._pth has no line `import site`" in said
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.compiler
def test_setup_py_imports_its_neighbour_and_builds(project, tmp_path):
    python = portable_python(tmp_path, False, torch_folder().parent)
    (tmp_path / "include").symlink_to(Path(sysconfig.get_path("include")).parent)
    script = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CppExtension
        from about import name
        setup(name=name, ext_modules=[CppExtension(name, ["m.cpp"])], cmdclass={"build_ext": BuildExtension})
    """
    project.write({"setup.py": script, "about.py": "name = 'portable'", "m.cpp": light_module(31)})
    assert project.fatwood("run", python, "setup.py", "build_ext").built == ["portable"]
