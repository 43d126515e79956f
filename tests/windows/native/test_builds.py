"""From a plain prompt to a loaded extension."""

import json
import sys
import textwrap

import pytest

from fatwood import hook
from fatwood.util.files import write_texts

GREET = "print(load('greeter', ['greeter.cpp']).greet())"
SETUP = ("fatwood", "run", sys.executable, "setup.py", "build_ext", "--inplace")


def test_load_builds_caches_and_rebuilds_past_the_loaded_library(prompt):
    prompt.variables["FATWOOD_VERBOSE"] = "1"
    first = prompt.build("greeter", GREET)
    assert first.stdout == "你好\n"
    assert "building greeter (MSVC 19." in first.stderr

    second = prompt.build("greeter", f"{GREET}\nopen('问候.h', 'w').write('#define GREETING \"hello\"')\n{GREET}")
    assert second.stdout == "你好\nhello\n"
    assert second.stderr.index("comes from the cache") < second.stderr.index("building greeter")


def test_setup_py_builds_caches_and_imports(prompt):
    first = prompt.run("greeter", *SETUP)
    assert "-Wno-reorder dropped" in first.stderr
    assert "-lm dropped" in first.stderr

    show = "import greeter, sys; print(greeter.greet(), flush=True); sys.stdin.read()"
    with prompt.start("greeter", sys.executable, "-c", show) as holder:
        assert holder.stdout.readline() == "你好\n"
        assert "greeter comes from the cache" in prompt.run("greeter", *SETUP).stderr


@pytest.mark.slow
def test_literals_have_the_values_that_cl_gives_them_without_fatwood(prompt):
    """The second build needs a repair, and so compiles copies."""
    folder = prompt.root / "literals"
    folder.mkdir()
    (folder / "marked.h").write_text('#define MARKED sizeof("é")\n', "utf-8-sig")
    source = """
        #include "../module.h"
        #include "marked.h"
        static PyObject* sizes(PyObject*, PyObject*) {{ return PyLong_FromLong(MARKED * 10 + sizeof(L"é") + {}); }}
        MODULE_OF(sizes)
        """
    (folder / "written.cpp").write_text(source.format(0), "utf-8")
    repaired = source.format("0 * more(false)") + "int more(bool flag) { flag++; return flag; }"
    (folder / "repaired.cpp").write_text("int more(bool);" + repaired, "utf-8")
    code = "print(*(load(name, [name + '.cpp']).sizes() for name in ('written', 'repaired')))"
    expected = (len("é".encode("mbcs")) + 1) * 10 + (len("é".encode().decode("mbcs")) + 1) * 2
    assert prompt.build("literals", code).stdout == f"{expected} {expected}\n"


@pytest.mark.slow
@pytest.mark.parametrize("repair", ["", "void bump(bool flag) { flag++; }"], ids=["as written", "from copies"])
def test_a_new_header_beside_an_outer_includer_is_found_first(prompt, repair):
    files = {
        "outer.cpp": f'#include "../module.h"\n#include "a/a.h"\n{repair}\n'
        "static PyObject* value(PyObject*, PyObject*) { return PyLong_FromLong(VALUE); }\nMODULE_OF(value)",
        "a/a.h": "#include <b.h>",
        "b/b.h": '#include "value.h"',
        "c/value.h": "#define VALUE 1",
    }
    write_texts({str(prompt.root / "outer" / name): text + "\n" for name, text in files.items()})
    build = "print(load('outer', ['outer.cpp'], extra_include_paths=['b', 'c']).value())"
    code = f"{build}\nopen('a/value.h', 'w').write('#define VALUE 2')\n{build}"
    assert prompt.build("outer", code).stdout == "1\n2\n"


def test_doctor_proves_the_toolchain(prompt):
    assert json.loads(prompt.run(".", "fatwood", "doctor", "--json").stdout)["findings"] == []


def test_explain_reads_a_log_as_powershell_saves_it(prompt):
    log = "a.obj : error LNK2019: 无法解析的外部符号 (??$data_ptr@J@TensorBase@at@@QEBAPEAJXZ)\n"
    (prompt.root / "构建.log").write_text(log, "utf-16")
    report = json.loads(prompt.run(".", "fatwood", "explain", "构建.log", "--json", status=1).stdout)
    assert report["findings"][0]["id"] == "long-is-32-bit"


def test_a_dll_beside_its_import_library_is_loaded_and_a_missing_one_is_named(prompt):
    (prompt.root / "plugin" / "lib").mkdir()
    prompt.cl("plugin/lib", "/LD", r"..\helper.c", "/Fehelper.dll")
    code = """
        plugin = load('plugin', ['plugin.cpp'], extra_ldflags=['-L' + os.path.abspath('lib'), '-lhelper'])
        print(plugin.answer(), plugin.__file__)
        """
    answer, library = prompt.build("plugin", code).stdout.strip().split(" ", 1)
    assert answer == "42"

    (finding,) = json.loads(prompt.run(".", "fatwood", "inspect", library, "--json", status=1).stdout)["findings"]
    assert "helper.dll" in finding["cause"]


@pytest.mark.slow
def test_install_works_from_an_x86_developer_prompt(prompt):
    from fatwood.toolchain import windows

    vcvarsall = windows.list_toolsets()[-1].setup[0]
    script = f'@chcp 65001 >nul\r\n@call "{vcvarsall}" x86\r\n@fatwood install . --no-deps --target site\r\n'
    (prompt.root / "greeter" / "go.bat").write_text(script, "utf-8", newline="")
    prompt.run("greeter", "cmd", "/c", "go.bat")
    assert "win_amd64" in next(prompt.root.glob("greeter/site/*.dist-info/WHEEL")).read_text()
    assert prompt.run("greeter/site", sys.executable, "-c", "import greeter; print(greeter.greet())").stdout == "你好\n"


@pytest.mark.slow
def test_a_command_too_long_for_windows_goes_through_a_response_file(cuda_prompt):
    code = r"""
        flags = [f'-DMACRO_{number}_{"X" * 80}=1' for number in range(400)] + ['-DSTRING=\\"abc\\"']
        folders = [f'/LIBPATH:C:\\没有 {number}{"x" * 80}' for number in range(400)]
        open('kernel.cu', 'a').write('static_assert(sizeof(STRING) == 4, "");')
        kernel = load('kernel', ['module.cpp', 'kernel.cu'], flags, flags, extra_ldflags=folders)
        index = torch.arange(1)
        print(kernel.index_width(index._cdata))
        """
    assert cuda_prompt.build("kernel", code, cuda=True).stdout == "8\n"


@pytest.mark.slow
@pytest.mark.bench
def test_an_old_toolset_lists_its_headers_in_chinese(prompt):
    old = r"C:\Program Files\Microsoft Visual Studio\2022\Community\VC\Tools\MSVC\14.26.28801\bin\Hostx64\x64\cl.exe"
    code = f"{GREET}\nopen('问候.h', 'w').write('#define GREETING \"hello\"')\n{GREET}"
    old_torch = {"python": r"C:\Python38\python.exe", "PYTHONPATH": r"C:\bench\torch-1.8.1"}
    done = prompt.build("greeter", code, CXX=old, BENCH_LANGUAGE="zh", **old_torch)
    assert "MSVC 19.26" in done.stderr
    assert done.stdout == "你好\nhello\n"


@pytest.mark.slow
@pytest.mark.bench
def test_a_venv_links_against_its_base_pythons_import_library(prompt):
    prompt.run(".", r"C:\Python38\python.exe", "-m", "venv", "--without-pip", "--system-site-packages", "venv")
    python = str(prompt.root / "venv" / "Scripts" / "python.exe")
    assert prompt.build("greeter", GREET, python=python, PYTHONPATH=r"C:\bench\torch-1.8.1").stdout == "你好\n"


@pytest.mark.slow
@pytest.mark.bench
def test_nvcc_takes_a_toolset_whose_folder_has_a_chinese_name(cuda_prompt):
    cl = r"C:\开发 (x64)\VS\VC\Tools\MSVC\14.42.34433\bin\Hostx64\x64\cl.exe"
    code = "load('kernel', ['module.cpp', 'kernel.cu'])"
    assert "MSVC 19.42" in cuda_prompt.build("kernel", code, cuda=True, CXX=cl).stderr


@pytest.mark.slow
def test_shuffles_without_sync_are_compiled_for_the_old_scheduling(cuda_prompt):
    code = """
        open('kernel.cu', 'a').write('__global__ void old(int* x) { *x = __shfl_down(*x, 1) + __any(*x); }')
        load('kernel', ['module.cpp', 'kernel.cu'])
        """
    assert "without _sync get the warp scheduling" in cuda_prompt.build("kernel", code, cuda=True).stderr


@pytest.mark.slow
@pytest.mark.parametrize("python", [sys.executable, pytest.param(r"C:\Python38\python.exe", marks=pytest.mark.bench)])
def test_a_trial_that_fails_gives_way_to_its_parent(prompt, python):
    code = """
        import sys
        sys.modules['hook'] = type(sys)('hook')
        sys.modules['hook'].__path__ = [sys.argv[1]]
        from hook.installer.trial import Trial
        is_child = Trial().begin()
        print(is_child, sys.argv[2])
        sys.exit(is_child and 'fails' in sys.argv[2])
        """
    (prompt.root / "trial.py").write_text(textwrap.dedent(code))
    for outcome, expected in (("it works", "True it works\n"), ("it fails", "True it fails\nFalse it fails\n")):
        assert prompt.run(".", python, "trial.py", hook.__path__[0], outcome).stdout == expected
