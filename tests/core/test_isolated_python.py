"""`python -I` and `python -E` get the hook through the launcher, and their programs can't tell."""

import os
import pty
import py_compile
import subprocess
import sys
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.commands.activate import hooked_environment
from fatwood.hook.isolated.commands import LAUNCHER, line_with_launcher, with_launcher
from fatwood.hook.isolated.options import parse_arguments

SHOW = """
import sys, __main__
print(sys.argv, sys.path, sys.flags, sys.warnoptions, sorted(vars(__main__)), __name__, __doc__, __package__)
print(globals().get("__file__"), __spec__ and __spec__.name, globals() is vars(__main__))
def annotated(value: int): pass
print(annotated.__annotations__)
"""
IS_HOOKED = "import sys; print(any(hasattr(finder, 'fatwood_engine') for finder in sys.meta_path))"


@pytest.mark.parametrize("option", ["-I", "-E"])
def test_run_reaches_a_python_that_ignores_the_environment(project, option):
    child = f"import subprocess; subprocess.run([sys.executable, '{option}c', {IS_HOOKED!r}])"
    assert project.fatwood("run", sys.executable, option, "-c", f"{IS_HOOKED}; {child}").stdout == "True\nTrue\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["-I", "-W", "error", "folder/show.py", "-c", "a b"],
        ["-E", "folder/show.py"],
        ["-Esmfolder.show", "-I"],
        ["-Ec", SHOW, "x"],
        ["-IXutf8", "--", "folder", "x"],
        ["-E", "show.pyc"],
        ["-E", "-", "x"],
        ["-E"],
        ["-I", "fails.py"],
        ["-I", "missing.py"],
        ["-Ic", "raise SystemExit(7)"],
    ],
    ids=lambda arguments: " ".join(arguments)[:24],
)
def test_the_program_runs_as_it_does_without_the_launcher(project, arguments):
    project.write({"folder/show.py": SHOW, "folder/__main__.py": SHOW, "fails.py": "def f(): 1 / 0\nf()\n"})
    py_compile.compile(project.folder / "folder/show.py", project.folder / "show.pyc")
    plain = [sys.executable, *arguments]
    launched = with_launcher(plain, stdin=subprocess.PIPE)
    assert LAUNCHER in launched

    def outcome(command, **variables):
        options = {"cwd": project.folder, "env": project.environment | variables, "capture_output": True, "text": True}
        done = subprocess.run(command, input=SHOW, check=False, **options)
        return done.returncode, done.stdout, done.stderr

    assert outcome(launched, **hooked_environment({})) == outcome(plain)


def test_a_program_keeps_its_own_modules_its_name_and_its_shell_lines(project):
    script = f"""
        #!{sys.executable} -E
        import os, pickle, subprocess, sys
        print(sys.argv, flush=True)
        pickle.loads(pickle.dumps(os.system))(sys.executable + r" -I -X a\\ b -c 'print(3)'")
        print(subprocess.run([sys.executable, "-I", ""], input=b"").returncode)
    """
    project.write({"bin/typing.py": "raise SystemExit(9)"})
    (project.folder / "bin/tool").write_text(textwrap.dedent(script).lstrip())
    (project.folder / "bin/tool").chmod(0o755)
    assert project.fatwood("run", "bin/tool").stdout == "['bin/tool']\n3\n1\n"


def test_a_child_that_reads_its_program_from_a_pipe_is_no_prompt_though_the_parent_has_a_terminal(project):
    parent = "import subprocess, sys; sys.exit(subprocess.run([sys.executable, '-I'], input=b'1 / 0').returncode)"
    keyboard, terminal = pty.openpty()
    command = with_launcher([sys.executable, "-I", "-c", parent])
    environment = project.environment | hooked_environment({})
    done = subprocess.run(command, stdin=terminal, env=environment, capture_output=True, check=False)
    assert "-i" in with_launcher([sys.executable, "-I", "-"], stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, b">>>" in done.stderr) == (1, False)


@pytest.mark.parametrize("arguments", ["x.py -I", "-c -I", "-I -V", "-I --help", "-I -S x.py", "-I -W", "-Ix x.py"])
def test_other_commands_stay_as_they_are(arguments):
    command = [sys.executable, *arguments.split()]
    assert with_launcher(command) == command
    assert line_with_launcher(" ".join(command) + " $X") == " ".join(command) + " $X"


@given(st.lists(st.sampled_from(["-I", "-Es", "-Ic", "-c", "-m", "-mx", "-W", "-Xa", "--", "-", "x", "", "-V", "--x"])))
def test_a_parsed_command_line_parses_the_same_again(arguments):
    call = parse_arguments(arguments)
    if call and "--" not in arguments:
        again = parse_arguments([*call.options, *call.program])
        assert vars(again) == vars(call)
