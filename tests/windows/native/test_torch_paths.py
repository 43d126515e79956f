"""What torch's builder and setuptools do only on Windows."""

import sys

import pytest

pytestmark = pytest.mark.slow

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
extension = CppExtension("greeter", ["greeter.cpp"], {})
setup(name="greeter", ext_modules=[extension], cmdclass={{"build_ext": BuildExtension}})
"""
BUILD = ("setup.py", "build_ext", "--inplace")
OLD_PYTHON, OLD_TORCH = r"C:\Python38\python.exe", r"C:\bench\torch-1.13.1"


def test_setuptools_hands_over_a_long_link_in_a_response_file(prompt):
    options = r"""library_dirs=[rf"C:\没有 {number}{'x' * 80}" for number in range(400)]"""
    (prompt.root / "greeter" / "setup.py").write_text(SETUP.format(options), "utf-8")
    prompt.run("greeter", "fatwood", "run", sys.executable, *BUILD)
    assert prompt.run("greeter", sys.executable, "-c", "import greeter; print(greeter.greet())").stdout == "你好\n"


def test_a_string_macro_that_is_escaped_for_ninja_is_a_string(prompt):
    (prompt.root / "greeter" / "setup.py").write_text(SETUP.format(r"""define_macros=[("TEXT_", r'\"abc\"')]"""))
    with open(prompt.root / "greeter" / "greeter.cpp", "a") as source:
        source.write('static_assert(sizeof(TEXT_) == 4, "");\n')
    prompt.run("greeter", "fatwood", "run", sys.executable, *BUILD)


def test_load_takes_a_quoted_folder_with_a_space(prompt):
    (prompt.root / "a b").mkdir()
    (prompt.root / "a b" / "extra.h").write_text("")
    code = """
        folder = os.path.abspath('../a b')
        print(load('greeter', ['greeter.cpp'], [f'-I"{folder}"', '/FIextra.h'], extra_ldflags=[f'/LIBPATH:"{folder}"']).greet())
        """
    assert prompt.build("greeter", code).stdout == "你好\n"


def test_a_standalone_program_finds_torchs_dlls(prompt):
    """The program has an entry point of its own, since the bench has no start-up code for programs."""
    source = 'extern "C" int aoti_torch_device_type_cuda(); extern "C" int start() { return aoti_torch_device_type_cuda() - 1; }'
    (prompt.root / "greeter" / "program.cpp").write_text(source)
    code = """
        flags = ['/ENTRY:start', '/SUBSYSTEM:CONSOLE']
        load('program', ['program.cpp'], extra_ldflags=flags, is_python_module=False, is_standalone=True)
        print(os.path.join(os.path.dirname(torch.__file__), 'lib') in os.get_exec_path())
        """
    assert prompt.build("greeter", code).stdout == "True\n"


@pytest.mark.bench
def test_old_setuptools_replaces_a_loaded_library(prompt):
    prompt.run("greeter", "fatwood", "run", OLD_PYTHON, *BUILD, PYTHONPATH=OLD_TORCH)
    show = "import torch, greeter, sys; print(greeter.greet(), flush=True); sys.stdin.read()"
    with prompt.start("greeter", OLD_PYTHON, "-c", show, PYTHONPATH=OLD_TORCH) as holder:
        assert holder.stdout.readline() == "你好\n"
        prompt.run("greeter", "fatwood", "run", OLD_PYTHON, *BUILD, PYTHONPATH=OLD_TORCH)


def test_cudnns_folder_is_not_given_to_the_linker_as_an_object():
    from fatwood.hook.torch.windows import with_cudnn_folder_named

    flags = with_cudnn_folder_named(["cudart.lib", r"C:\cudnn\lib/x64"], r"C:\cudnn")
    assert flags == ["cudart.lib", r"/LIBPATH:C:\cudnn\lib\x64"]
