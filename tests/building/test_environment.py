"""A build reads the environment once, and parses a setting only when it uses it."""

import os
import sys

import pytest

from fatwood.execute.runner import Runner
from fatwood.model.environment import Environment
from fatwood.model.steps import Step
from fatwood.util.errors import UsageError


def test_a_later_change_of_the_variables_does_not_reach_the_copy(monkeypatch):
    monkeypatch.setenv("FATWOOD_FAST", "0")
    monkeypatch.setenv("CPATH", "before")
    environment = Environment.capture()
    monkeypatch.setenv("FATWOOD_FAST", "1")
    monkeypatch.setenv("CPATH", "after")
    assert (environment.fast, environment.compiler_variables["CPATH"]) == (False, "before")


@pytest.mark.skipif(os.name == "nt", reason="a step on Windows needs the variables of a toolset")
def test_a_step_inherits_the_variables_of_the_copy(monkeypatch, tmp_path):
    monkeypatch.setenv("CPATH", "before")
    runner = Runner(Environment.capture())
    monkeypatch.setenv("CPATH", "after")
    step = Step((sys.executable, "-c", "import os; print(os.environ['CPATH'])"), str(tmp_path / "output"))
    assert runner.run(step, str(tmp_path), memory=0).output == "before\n"


def test_a_bad_setting_fails_only_where_it_is_used():
    environment = Environment({"FATWOOD_LAUNCHER": "no-such-launcher"})
    assert environment.repair
    with pytest.raises(UsageError, match="FATWOOD_LAUNCHER is set to 'no-such-launcher'"):
        _ = environment.launcher
