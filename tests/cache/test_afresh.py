"""The two ways to build from nothing. The spy's hook stands for an input that the cache can't see."""

import os
import shutil
import sys

import pytest
from support import FATWOOD, Project

from fatwood.build import build_folder

pytestmark = pytest.mark.compiler


@pytest.fixture
def stale(checkout, spy):
    assert checkout.build().value == 1
    spy.before.write_text("set -- \"$@\" '-Dreturn=return 1 +'")
    assert checkout.build().value == 1
    return checkout


@pytest.mark.parametrize("what", ["folder", "contents"])
def test_deleting_the_build_folder(stale, spy, what):
    if what == "folder":
        shutil.rmtree(stale.build_folder)
    for path in stale.build_folder.glob("[!.]*"):
        path.unlink()
    built = stale.build()
    assert (built.value, "its build folder was deleted" in built.said) == (2, True)
    assert (stale.build().value, spy.compiles) == (2, 2)


def test_the_setting_replaces_what_is_stored(stale, spy, monkeypatch):
    monkeypatch.setenv("FATWOOD_FRESH", "1")
    assert stale.build().value == 2
    monkeypatch.delenv("FATWOOD_FRESH")
    assert (stale.build().value, spy.compiles) == (2, 2)


def test_a_new_folder_job_or_machine_uses_the_cache(checkout, tmp_path, monkeypatch):
    checkout.build()
    checkout.build_folder = tmp_path / "another"
    assert checkout.build().hit
    shutil.rmtree(checkout.build_folder)
    monkeypatch.setattr(build_folder, "_session", lambda environment: ["another container"])
    assert checkout.build().hit


def test_without_a_compiler_a_deleted_folder_is_filled_from_the_cache(checkout, tmp_path, monkeypatch):
    checkout.build()
    shutil.rmtree(checkout.build_folder)
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    assert checkout.build().hit


def test_the_option_sets_the_variable(tmp_path):
    show = "import os; print(os.environ['FATWOOD_FRESH'])"
    assert Project(tmp_path, os.environ).command(*FATWOOD, "run", "--fresh", sys.executable, "-c", show).stdout == "1\n"
