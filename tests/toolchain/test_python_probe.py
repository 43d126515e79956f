"""The one probe of the target Python, on Pythons that are broken, noisy or no Python at all."""

import sys

import pytest
from toolchain.support import script

from fatwood.toolchain.discover.probe_process import ask
from fatwood.toolchain.discover.python import probe_python
from fatwood.util.errors import FatwoodError, UsageError


@pytest.mark.parametrize("question", ["target", "environment", "module"])
def test_a_program_that_is_no_python_is_refused_with_its_last_line(tmp_path, question):
    program = script(tmp_path / "python", "echo 'SyntaxError: too old' >&2; exit 1")
    with pytest.raises(UsageError, match=r"is not Python 3\.7 or later \(SyntaxError: too old\)"):
        ask(str(program), question)


def test_a_torch_that_crashes_leaves_the_facts_of_python(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    probe = probe_python(sys.executable)
    assert probe.python.version == sys.version_info[:3]
    with pytest.raises(FatwoodError, match="signal 6"):
        probe.require_torch()


def test_other_output_and_the_current_folders_modules_do_not_disturb_the_reply(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('{}', end='')")
    (tmp_path / "json.py").write_text("raise SystemExit('hidden')")
    monkeypatch.chdir(tmp_path)
    assert ask(sys.executable, "environment", variables={"PYTHONPATH": str(tmp_path / "site")})["prefix"] == sys.prefix


def test_a_module_in_the_current_folder_is_found_and_not_run(tmp_path, monkeypatch):
    (tmp_path / "nearby.py").write_text("raise SystemExit('it ran')")
    monkeypatch.chdir(tmp_path)
    assert ask(sys.executable, "module", "nearby")["origin"] == str(tmp_path / "nearby.py")


def test_an_exception_in_the_probe_is_named():
    with pytest.raises(UsageError, match=r"could not answer .*ValueError"):
        ask(sys.executable, "module", "__main__")
