"""These tests check which programs count as builds, and which versions of torch's builder are supported."""

import sys

import pytest
from support import light_module

REPORT = "import sys; print('_fatwood_hook.installer.build' in sys.modules)"


@pytest.mark.parametrize(
    ("words", "text", "is_build"),
    [
        (["-c"], "import json.decoder as backend", False),
        (["-c"], "import json as backend; said = 'backend.build_wheel(), import setuptools, tokenize;'", False),
        (["-c"], "import helper as backend; backend.build_wheel('dist')", True),
        (["-c"], "import helper as backend; getattr(backend, 'get_requires_for_build_wheel', None)", True),
        (["setup.py"], "def setup(): 'from setuptools import setup'\nsetup()", False),
        (["setup.py"], "def find(): import setuptools; return setuptools.find_packages()", False),
        (["setup.py"], "def main(): import setuptools as tools; tools.setup()", True),
        (["setup.py"], "def main(): from distutils.core import setup", True),
        (["setup.py"], "from helper import main", True),
        (["_in_process.py", "build_wheel", "."], "", False),
    ],
)
def test_a_build_is_a_program_that_calls_a_backend(project, words, text, is_build):
    program = f"{text}\n{REPORT}"
    helper = "def build_wheel(folder): pass\ndef main(): from setuptools import setup"
    project.write({"pyproject.toml": "", "helper.py": helper, words[0]: program})
    done = project.fatwood("run", sys.executable, *words, *([program] if words == ["-c"] else []))
    assert done.stdout.strip() == str(is_build)


@pytest.mark.usefixtures("cuda_torch")
def test_other_programs_get_the_truth_about_gpus(project):
    program = (
        "import torch, torch.backends.cudnn as backend, torch.utils.cpp_extension; print(torch.cuda.is_available())"
    )
    project.write({"pyproject.toml": "", "setup.py": program})
    for words in (["-c", program], ["setup.py"]):
        assert project.fatwood("run", sys.executable, *words, CUDA_VISIBLE_DEVICES="").stdout.strip() == "False"


# It changes torch's builder as another release might, or as a project might once fatwood has patched it.
CHANGING = """
    import functools, importlib.machinery, sys, torch

    def with_a_parameter(builder):
        prepare = builder._prepare_ldflags
        builder._prepare_ldflags = lambda *arguments, new=None, **keywords: prepare(*arguments, **keywords)

    def with_a_decorator(builder):
        write = builder._write_ninja_file_to_build_library
        builder._write_ninja_file_to_build_library = functools.wraps(write)(lambda *a, **k: write(*a, **k))

    change, run = globals()[sys.argv[1]], importlib.machinery.SourceFileLoader.exec_module

    def exec_module(loader, module):
        run(loader, module)
        if module.__name__ == "torch.utils.cpp_extension" and sys.argv[2] == "torch":
            change(module)

    importlib.machinery.SourceFileLoader.exec_module = exec_module
    import torch.utils.cpp_extension as builder
    if sys.argv[2] == "project":
        change(builder)
    print(builder.load("light", ["light.cpp"]).value())
"""


@pytest.mark.parametrize(
    ("change", "who", "notice"),
    [
        ("with_a_parameter", "torch", "doesn't know _prepare_ldflags"),
        ("with_a_decorator", "torch", "doesn't know _write_ninja_file_to_build_library"),
        ("with_a_decorator", "project", "the project replaces torch's _write_ninja_file_to_build_library"),
    ],
)
def test_a_changed_builder_gets_a_notice_and_builds_by_itself(project, change, who, notice):
    project.write({"main.py": CHANGING, "light.cpp": light_module("7")})
    done = project.fatwood("run", sys.executable, "main.py", change, who)
    assert done.stdout.strip() == "7" and notice in done.stderr
