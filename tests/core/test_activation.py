import os
import pty
import subprocess
import sys
import venv
from pathlib import Path

import pydemumble
import pytest
from support import FATWOOD, REPOSITORY, environment_with_torch, light_module

LOAD = "from torch.utils.cpp_extension import load; print(load('active', ['value.cpp']).value())"
IS_HOOKED = "import sys; print(any(hasattr(finder, 'fatwood_engine') for finder in sys.meta_path))"


def test_run_leaves_the_command_its_status_and_its_output(project):
    done = project.fatwood("run", "sh", "-c", 'echo "$1"; exit 5', "sh", "-v --help", status=5)
    assert (done.stdout, done.stderr) == ("-v --help\n", "")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run"], 2, "run needs a command"),
        (["run", "no-such-program"], 127, "there is no command no-such-program"),
        (["run", "demo.py"], 127, "try `fatwood run python demo.py`"),
        (["frobnicate"], 2, "invalid choice"),
        (["enable", "--nope"], 2, "unknown option --nope"),
        (["enable", "--python", "/no/python"], 2, "--python names /no/python"),
    ],
)
def test_bad_usage_gets_one_line(project, arguments, status, words):
    (line,) = project.fatwood(*arguments, status=status).stderr.splitlines()
    assert words in line


def test_the_hook_chains_to_another_sitecustomize_and_costs_nothing(project, other_python):
    project.write({"site/sitecustomize.py": "MARK = 'theirs'"})
    script = (
        "import sys, sitecustomize, importlib.util as u;"
        "print(sitecustomize.MARK, u.find_spec('fatwood'), {'torch', 'json', 'subprocess'} & set(sys.modules))"
    )
    done = project.fatwood("run", other_python, "-c", script, PYTHONPATH=project.folder / "site")
    assert done.stdout == "theirs None set()\n"


def test_a_grandchild_builds_with_fatwood(project, other_python):
    project.write({"value.cpp": light_module(21), "load.py": LOAD})
    start = f"import subprocess; subprocess.run(['sh', '-c', '{other_python} load.py'], check=True)"
    done = project.fatwood("run", sys.executable, "-c", start)
    assert done.stdout == "21\n"
    assert done.built == ["active"]


def test_the_engine_finds_dependencies_that_were_installed_to_a_target_folder(project, other_python, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "target").symlink_to(Path(pydemumble.__file__).parent.parent)
    project.write({"value.cpp": light_module(23)})
    bare, path = tmp_path / "bare" / "bin" / "python", f"{REPOSITORY / 'src'}:{tmp_path / 'target'}"
    assert project.command(bare, "-m", "fatwood", "run", other_python, "-c", LOAD, PYTHONPATH=path).stdout == "23\n"


def test_enable_in_a_process_reaches_its_children(project, other_python):
    child = [other_python, "-c", IS_HOOKED]
    script = f"import fatwood, subprocess; fatwood.enable(); {IS_HOOKED}; subprocess.run({child})"
    assert project.command(sys.executable, "-c", script).stdout.split() == ["True", "True"]


def test_enable_lasts_even_for_an_isolated_python_until_disable(project, tmp_path):
    python = environment_with_torch(tmp_path / "it's 中文")
    before = set(tmp_path.rglob("*"))
    project.write({"value.cpp": light_module(22)})
    project.fatwood("enable", VIRTUAL_ENV=Path(python).parent.parent)
    assert [path.suffix for path in set(tmp_path.rglob("*")) - before] == [".pth"]
    done = project.command(python, "-I", "-B", "-c", LOAD)
    assert done.stdout == "22\n"
    assert done.built == ["active"]
    project.fatwood("disable", "--python", python)
    assert set(tmp_path.rglob("*")) == before
    assert "was not enabled" in project.fatwood("disable", "--python", python).stderr


def test_a_terminal_shows_progress(project):
    project.write({"value.cpp": light_module(23, "#include <regex>")})
    ours, theirs = pty.openpty()
    environment = {**project.environment, "TERM": "xterm"}
    process = subprocess.Popen(
        [*FATWOOD, "run", sys.executable, "-c", LOAD],
        cwd=project.folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=theirs,
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # the end of a terminal's output
        while True:
            shown += terminal.read(4096)
    assert process.communicate()[0] == b"23\n"
    assert "━".encode() in shown
    assert b"value.cpp" in shown
