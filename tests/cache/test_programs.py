"""A program behaves under fatwood as it does without, whatever it has done to its streams and signals."""

import ctypes
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest
from cache.rig import Built, Checkout, real_target, returning, write
from support import FATWOOD, light_module

from fatwood.build import build, delivery
from fatwood.model.request import RawRequest, Source

pytestmark = pytest.mark.compiler

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs an nvcc on PATH")
LOAD = "print(load('m', ['m.cpp'], verbose=True).value())"
STREAMS = {
    "logger": "type('Logger', (), {'write': lambda _, text: print(text, end=''), 'flush': lambda _: None})()",
    "only-write": "type('Logger', (), {'write': lambda _, text: print(text, end='')})()",
    "closed": "open(os.devnull, 'w'); sys.stderr.close()",
    "full": "open('/dev/full', 'w')",
}
IGNORE_CHILDREN = "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)"


def ignore_sigchld():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


@pytest.mark.parametrize(("stream", "prelude"), [*((name, "") for name in STREAMS), ("logger", IGNORE_CHILDREN)])
def test_any_object_may_stand_for_standard_error(in_torch, tmp_path, stream, prelude):
    write(tmp_path, {"m.cpp": light_module(7)})
    lines = in_torch(f"{prelude}\nimport sys; sys.stderr = {STREAMS[stream]}\n{LOAD}").stdout.splitlines()
    assert lines[-1] == "7"
    assert any("built m" in line for line in lines) == (stream in ("logger", "only-write"))


def test_a_failed_compile_is_seen_by_a_program_that_ignores_sigchld(in_torch, tmp_path):
    write(tmp_path, {"m.cpp": light_module("nowhere")})
    ran = in_torch(f"""
        {IGNORE_CHILDREN}
        try:
            {LOAD}
        except RuntimeError as error:
            print(error, signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN)
    """)
    assert "nowhere" in ran.stdout
    assert ran.stdout.endswith(" True\n")


def test_commands_see_exit_statuses_and_run_passes_an_ignored_sigchld_on(tmp_path):
    def fatwood(*arguments):
        command = [*FATWOOD, *arguments]
        return subprocess.run(command, preexec_fn=ignore_sigchld, capture_output=True, text=True, check=False)

    show = "import signal; print(signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN)"
    assert fatwood("run", sys.executable, "-c", show).stdout == "True\n"
    broken = fatwood("doctor", "--python", shutil.which("false"))
    assert broken.returncode != 0
    assert "Traceback" not in broken.stderr


def test_processes_that_share_a_name_each_get_their_own_inline_source(in_torch):
    """They all write before any of them builds."""
    ran = in_torch(
        f"""
        import time
        from torch.utils import cpp_extension

        def after_the_others(*arguments, build=cpp_extension._jit_compile, **keywords):
            Path(f"written-{{os.getpid()}}").touch()
            while len(list(Path().glob("written-*"))) < 4:
                time.sleep(0.01)
            return build(*arguments, **keywords)

        cpp_extension._jit_compile = after_the_others
        source = {light_module("NUMBER")!r}.replace("NUMBER", str(os.getpid()))
        os.write(1, b"%d" % (load_inline("m", source, no_implicit_headers=True).value() == os.getpid()))
        """,
        copies=4,
    )
    assert ran.stdout == "1111"


def test_an_inline_source_that_is_replaced_during_its_build(in_torch, tmp_path, spy):
    write(tmp_path, {"other.cpp": light_module(2)})
    spy.before.write_text(f"cp {tmp_path}/other.cpp {tmp_path}/extensions/m/main.cpp")
    code = f"print(load_inline('m', {light_module(1)!r}, no_implicit_headers=True).value())"
    assert in_torch(code, CXX=spy.path).stdout == "1\n"


@pytest.mark.parametrize(
    ("tail", "status", "said"),
    [
        ('run ""', 2, "fatwood: run needs a command"),
        ("cache info > /dev/full", 1, "fatwood: can't write the output: No space left on device.\n"),
        ("--version > /dev/full", 1, "fatwood: can't write the output"),
        ("cache info >&-", 0, ""),
        ("run true >&-", 0, ""),
    ],
)
def test_odd_command_lines_give_no_traceback(tail, status, said):
    command = ["sh", "-c", f'"$@" {tail}', "sh", "env", "-u", "PYTHONUNBUFFERED", *FATWOOD]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr[: len(said)], done.stderr.count("\n")) == (status, said, bool(said))


@needs_nvcc
def test_a_space_in_the_temporary_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "my temp's").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    source = returning(3, "__global__ void kernel(int* out) { *out = 7; }")
    assert Checkout(tmp_path / "project", {"k.cu": source}, ["k.cu"]).build().value == 3


def text_of(built):
    value = ctypes.CDLL(built.result.load).where
    value.restype = ctypes.c_char_p
    return value().decode()


@pytest.mark.parametrize(
    "path", ["__FILE__", "__builtin_FILE()", "std::source_location::current().file_name()", "HERE"]
)
def test_code_knows_where_its_file_is(checkout, tmp_path, path):
    checkout.write({"m.cpp": f'#include <source_location>\nextern "C" const char* where() {{ return {path}; }}'})
    checkout.flags = ["-std=c++20", *["-DHERE=__FILE__"] * (path == "HERE")]
    assert text_of(checkout.build()) == str(checkout.folder / "m.cpp")
    checkout.folder = checkout.folder.rename(tmp_path / "moved")
    assert text_of(checkout.build()) == str(checkout.folder / "m.cpp")


def test_an_installers_temporary_folder_is_left_out_of_the_path(tmp_path):
    def path_in(name):
        write(tmp_path / name, {"m.cpp": 'extern "C" const char* where() { return __FILE__; }'})
        folder = tmp_path / name
        source, directories = Source(str(folder / "m.cpp"), "c++"), (str(folder), str(folder / "build"))
        request = RawRequest(
            "m", "library", (source,), str(folder / "m.so"), directories, cxx_flags=("-fPIC",), link_flags=("-shared",)
        )
        return text_of(Built(build(real_target(), [request])[0], ""))

    assert path_in("pip-req-build-abcd_123") == "./m.cpp"
    assert path_in("checkout") == str(tmp_path / "checkout/m.cpp")


def test_coverage_files_lie_in_the_build_folder_and_match_the_library(checkout):
    def counts(built):
        (checkout.build_folder / "m.gcda").unlink(missing_ok=True)
        subprocess.run([sys.executable, "-c", f"import ctypes; ctypes.CDLL({built.result.load!r}).value()"], check=True)
        command = ["gcov", "--stdout", "m.o"]
        return subprocess.run(command, cwd=checkout.build_folder, capture_output=True, text=True, check=True).stdout

    checkout.flags = checkout.link_flags = ["--coverage"]
    assert '1:    2:extern "C" int value()' in counts(checkout.build())
    assert checkout.build().hit
    checkout.write({"v.h": "#define V 2\n"})
    checkout.build()
    checkout.write({"v.h": "#define V 1\n"})
    assert '1:    2:extern "C" int value()' in counts(checkout.build())


@pytest.mark.parametrize("flags", ["-Wp,-MMD,x.d", "-MMD -MF x.d", "-Wp,-MD,x.d"])
def test_a_projects_own_list_of_headers(checkout, tmp_path, flags):
    write(tmp_path, {"system/s.h": "#define V 1"})
    checkout.write({"v.h": "#include <s.h>"})
    checkout.flags = [*flags.split(), "-isystem", str(tmp_path / "system")]
    assert checkout.build().value == 1
    assert str(checkout.folder / "v.h") in (checkout.build_folder / "x.d").read_text()
    assert checkout.build().hit
    write(tmp_path, {"system/s.h": "#define V 2"})
    assert checkout.build().value == 2


def test_only_fatwoods_own_leftovers_leave_the_build_folder(checkout, monkeypatch):
    theirs = [".chapter.draft", ".m.notes-on-kernels.so", ".m.0123456789abcdef.md"]
    ours = [".0123456789ab.draft", ".m.0123456789abcdef.so"]
    write(checkout.build_folder, dict.fromkeys(theirs + ours, ""))
    monkeypatch.setattr(delivery, "_GRACE_SECONDS", -1)
    checkout.build()
    assert [name for name in theirs + ours if (checkout.build_folder / name).exists()] == theirs


def test_a_loaded_module_hides_no_other(in_torch, tmp_path):
    write(tmp_path, {"m.cpp": light_module("7"), "ops/tools/more.py": "", "elsewhere/edited.py": "mine = True"})
    code = """
        import importlib.machinery, os, sys

        class Editable:
            def find_spec(name, path=None, target=None):
                return importlib.machinery.PathFinder.find_spec(name, ["elsewhere"]) if name == "edited" else None

        sys.meta_path.append(Editable)
        sys.path.insert(0, os.getcwd())
        for name in ("ops", "edited", "free"):
            load(name, ["m.cpp"])
        import edited, free, ops.tools.more
        print(edited.mine, free.value())
    """
    assert in_torch(code).stdout.split()[-2:] == ["True", "7"]


@pytest.mark.parametrize("threads", [0, 1], ids=["forked", "started again"])
def test_a_failed_trial_is_seen_by_a_program_that_ignores_sigchld(tmp_path, threads):
    code = f"""
        import signal, sys, threading
        from fatwood.hook.installer.trial import Trial
        trial = Trial()
        {IGNORE_CHILDREN}
        for _ in range({threads}):
            threading.Thread(target=signal.pause, daemon=True).start()
        is_child = trial.begin()
        print(is_child, signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN)
        sys.exit(is_child)
    """
    write(tmp_path, {"main.py": code})
    done = subprocess.run([sys.executable, tmp_path / "main.py"], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["True True", "False True"]


def test_a_returned_path_goes_on_naming_its_own_build(in_torch, tmp_path):
    both = light_module("N", 'extern "C" int number() { return N; }')
    write(tmp_path, {"m.cpp": both, "program.cpp": "int main() { return N; }"})
    ran = in_torch("""
        import ctypes, subprocess

        def twice(name, source, **options):
            return [load(name, [source], extra_cflags=[f"-DN={n}"], **options) for n in (1, 2)]

        paths = twice("library", "m.cpp", is_python_module=False) + [item.__file__ for item in twice("module", "m.cpp")]
        programs = twice("program", "program.cpp", is_python_module=False, is_standalone=True)
        print([ctypes.CDLL(path).number() for path in paths], [subprocess.call(path) for path in programs])
        print(os.path.basename(paths[0]))
    """)
    assert ran.stdout == "[1, 2, 1, 2] [1, 2]\nlibrary.so\n"
