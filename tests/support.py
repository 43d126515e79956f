"""Small projects on disk, and commands run in them as a user would."""

import functools
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import textwrap
import venv
from pathlib import Path
from typing import NamedTuple

from fatwood.model.report import read_reports

REPOSITORY = Path(__file__).parent.parent
FATWOOD = [sys.executable, "-m", "fatwood"]


@functools.cache
def has_gpu():
    tool = shutil.which("nvidia-smi")
    return bool(tool) and b"GPU" in subprocess.run([tool, "-L"], capture_output=True, check=False).stdout


def torch_folder():
    return Path(importlib.util.find_spec("torch").origin).parent


def environment_with_torch(folder):
    """A new venv that sees this Python's torch, but can't import fatwood. Returns its python."""
    venv.create(folder, symlinks=True)
    site = next(Path(folder).glob("lib/python*/site-packages"))
    (site / "torch.pth").write_text(f"{torch_folder().parent}\n")
    return str(Path(folder, "bin", "python"))


def light_module(expression, before=""):
    """C++ for a module whose `value()` gives an integer. It has only Python.h, and compiles in under a second."""
    return f"""#include <Python.h>
{textwrap.dedent(before)}
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
static PyObject* value(PyObject*, PyObject*) {{ return PyLong_FromLongLong({expression}); }}
static PyMethodDef methods[] = {{{{"value", value, METH_NOARGS, nullptr}}, {{}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "light", nullptr, 0, methods}};
PyMODINIT_FUNC JOIN(PyInit_, TORCH_EXTENSION_NAME)() {{ return PyModuleDef_Init(&definition); }}
"""


class Done(NamedTuple):
    """A finished command, with the report of each library that it built or took from the cache."""

    returncode: int
    stdout: str
    stderr: str
    reports: list

    @property
    def built(self):
        """The names of the libraries that did not come from the cache."""
        return [report.name for report in self.reports if report.built_because]

    @property
    def files(self):
        return [file for report in self.reports for file in report.files]

    @property
    def repairs(self):
        return [line for report in self.reports for line in report.repairs]

    def strategies(self, suffix=""):
        """Return the strategy that compiled each source whose name has this ending."""
        return {Path(file.source).name: file.strategy for file in self.files if file.source.endswith(suffix)}


class Project:
    def __init__(self, folder, environment):
        self.folder = Path(folder)
        self.environment = dict(environment)
        self.folder.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return self

    def command(self, *argv, status=0, **variables):
        """Keywords set environment variables, or with None remove them. `status=None` accepts any."""
        argv = list(map(str, argv))
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.jsonl")
            variables = {**self.environment, "FATWOOD_REPORT": report, **variables}
            done = subprocess.run(
                argv,
                cwd=self.folder,
                env={name: str(value) for name, value in variables.items() if value is not None},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=1200,
                check=False,
            )
            reports = read_reports(report)
        assert status in (None, done.returncode), f"{argv} gave {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return Done(done.returncode, done.stdout, done.stderr, reports)

    def fatwood(self, *arguments, **options):
        return self.command(*FATWOOD, *arguments, **options)

    def run(self, script, python=sys.executable, **options):
        """Runs Python text under `fatwood run`, with torch, `load` and `load_inline` imported."""
        imports = "import torch\nfrom torch.utils.cpp_extension import load, load_inline\n"
        self.write({"main.py": imports + textwrap.dedent(script)})
        return self.fatwood("run", python, "main.py", **options)
