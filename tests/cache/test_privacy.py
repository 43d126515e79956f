"""The default cache is its user's alone. A folder that is named is shared as far as its permissions say."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from cache import container

from fatwood.cache.store import Store
from fatwood.util import settings

pytestmark = pytest.mark.compiler


@pytest.fixture
def usual(monkeypatch, tmp_path):
    monkeypatch.delenv("FATWOOD_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return tmp_path / "home/fatwood"


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_default_is_closed_to_others_whatever_the_umask(checkout, usual, open_umask):
    checkout.build()
    assert stat.S_IMODE(usual.stat().st_mode) == 0o700
    assert checkout.build().hit


@pytest.mark.parametrize("exposure", ["mode", "owner"])
def test_default_that_others_control_is_not_read(checkout, usual, exposure, tmp_path, capsys):
    if exposure == "owner" and os.geteuid() != 0:
        pytest.skip("needs root, to give the folder away")
    checkout.build()
    usual.chmod(0o777) if exposure == "mode" else os.chown(usual, container.NOBODY, -1)
    built = checkout.build()
    assert (built.value, built.hit) == (1, False)
    assert f"{usual} is not this user's alone" in built.said
    stand_in = settings.CACHE_DIR.get()
    assert (stand_in.parent, stat.S_IMODE(stand_in.stat().st_mode)) == (tmp_path / "tmp", 0o700)
    assert checkout.build().hit


def test_stand_in_whose_name_is_taken(usual, tmp_path):
    usual.parent.write_text("no folder can be made below a file")
    taken = tmp_path / f"tmp/fatwood-cache-{os.geteuid()}"
    taken.mkdir()
    taken.chmod(0o777)
    assert settings.CACHE_DIR.get() != taken
    assert stat.S_IMODE(settings.CACHE_DIR.get().stat().st_mode) == 0o700


def test_nothing_is_loaded_from_a_build_folder_that_others_can_write(checkout, usual):
    checkout.build_folder.mkdir()
    checkout.build_folder.chmod(0o777)
    for built in (checkout.build(), checkout.build()):
        assert built.value == 1 and Path(built.result.load).is_relative_to(usual)
        assert built.result.output == str(checkout.build_folder / "m.so")


def test_named_folder_is_not_opened_by_the_umask(checkout, cache, open_umask):
    cache.chmod(0o755)
    checkout.build()
    assert not [path for path in Store().folder.rglob("*") if path.stat().st_mode & 0o022]


@pytest.mark.skipif(not container.possible(), reason="needs root, to change the user")
def test_two_users_of_a_groups_folder_serve_each_other(checkout, cache, tmp_path):
    os.chown(cache, -1, container.NOBODY)
    cache.chmod(0o2770)
    tmp_path.chmod(0o755)
    (tmp_path / "tmp").chmod(0o1777)
    assert not checkout.build().hit
    shutil.rmtree(checkout.build_folder)
    checkout.build_folder = tmp_path / "tmp/build"
    if not (pid := os.fork()):
        status = 1
        try:
            container.enter()
            container.become(container.NOBODY, tmp_path)
            status = not (checkout.build().hit and "can't take" not in checkout.build(name="second").said)
        finally:
            os._exit(status)
    assert os.waitpid(pid, 0)[1] == 0
    assert checkout.build(name="second").hit
