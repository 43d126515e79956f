"""The size limit, and `fatwood cache`."""

import os
import threading
import time

import pytest
from cache.rig import write

from fatwood.cache import upkeep
from fatwood.cache.fingerprint import file_digest
from fatwood.cache.store import Store
from fatwood.cli.main import main
from fatwood.util.errors import UsageError

pytestmark = pytest.mark.compiler

DAY = 24 * 3600


def size():
    return sum(item.size for item in upkeep.items(Store().folder))


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main(["cache", *arguments]) == status
        return "".join(capsys.readouterr())

    return run


def test_limit_evicts_what_was_used_longest_ago(checkout, monkeypatch):
    def build(number):
        checkout.write({"v.h": f"#define V {number}"})
        return checkout.build(name=f"m{number}")

    build(0)
    limit = int(size() * 3.8)
    monkeypatch.setenv("FATWOOD_CACHE_SIZE", str(limit))
    for number in range(1, 7):
        build(number)
        assert size() <= limit
        assert build(0).hit
    assert not build(1).hit


def test_hit_neither_measures_nor_evicts_and_a_build_under_the_limit_does_not_measure(checkout, monkeypatch):
    checkout.build()
    monkeypatch.setattr(upkeep, "items", None)
    assert not checkout.build(name="other").hit
    monkeypatch.setenv("FATWOOD_CACHE_SIZE", "0")
    assert checkout.build().hit


def test_limit_of_nothing_still_builds(checkout, monkeypatch):
    monkeypatch.setenv("FATWOOD_CACHE_SIZE", "0")
    assert (checkout.build().value, size()) == (1, 0)


def test_limit_that_is_no_size(checkout, monkeypatch):
    monkeypatch.setenv("FATWOOD_CACHE_SIZE", "plenty")
    with pytest.raises(UsageError, match=r"FATWOOD_CACHE_SIZE.*500M"):
        checkout.build()


def test_prune_removes_every_kind_of_leftover_but_nothing_in_use(cache, command):
    dead = [
        "files/ab/.1.draft",
        "locks/old",
        "locks/old.pulse",
        "loans/1/m.so",
        "logs/old.log",
        "headers/old",
        "../builds-v0/x/y",
    ]
    alive = [
        "files/ab/.2.draft",
        "locks/held",
        "locks/held.pulse",
        "loans/2/m.so",
        "logs/new.log",
        "../toolchains/installed/x",
    ]
    store = Store().folder
    store.mkdir()
    write(store, dict.fromkeys(dead + alive, "x"))
    for name in [*dead, "locks/held", alive[-1]]:
        age(store / name, 3 * DAY)
    command("prune")
    assert [name for name in dead if (store / name).exists()] == dead[4:]
    command("prune", "--days", "2")
    assert [name for name in dead + alive if (store / name).exists()] == alive


def test_info_prune_and_clear(checkout, cache, command):
    assert "0 B of at most 10.0 GiB" in command("info")
    write(cache, {"toolchains/installed/cuda-12.4/bin/nvcc": "kept", "notes.txt": "kept"})
    checkout.build()
    info = command("info")
    assert str(cache) in info and "2  libraries, objects" in info and "only this user" in info
    command("prune")
    assert checkout.build().hit
    command("prune", "--size", str(size() - 1))
    assert size() > 0
    assert command("clear").endswith("; 0 B left\n")
    assert not checkout.build().hit
    assert (cache / "toolchains/installed/cuda-12.4/bin/nvcc").exists() and (cache / "notes.txt").exists()


@pytest.mark.parametrize(
    "arguments", [["prune", "--size", "big"], ["prune", "--days", "-1"], ["prune", "--days", "nan"], []]
)
def test_bad_usage(command, arguments):
    assert "see `fatwood cache" in command(*arguments, status=2)


def test_folder_that_is_absent_or_a_file(command, monkeypatch, tmp_path):
    monkeypatch.setenv("FATWOOD_CACHE_DIR", str(tmp_path / "absent"))
    assert "not made yet" in command("info") and "removed 0 B" in command("clear")
    (tmp_path / "absent").write_text("")
    assert "is not a folder" in command("info", status=1)


def test_clearing_again_and_again_harms_no_build(checkout):
    done = threading.Event()

    def clear():
        while not done.wait(0.01):
            upkeep.prune(Store().folder, 0, unused_for=0)

    clearing = threading.Thread(target=clear)
    clearing.start()
    try:
        for number in range(8):
            checkout.write({"v.h": f"#define V {number // 2}"})
            assert checkout.build().value == number // 2
    finally:
        done.set()
        clearing.join()


def test_large_file_is_checked_and_outlasts_its_eviction(tmp_path):
    write(tmp_path, {"large": b"precompiled" * 1000})
    store, digest = Store(), file_digest(tmp_path / "large")
    store.put("ab", "variant", {"digest": digest}, str(tmp_path / "large"))
    assert store.link_out(digest, tmp_path / "in-use")
    upkeep.prune(store.folder, 0)
    assert file_digest(tmp_path / "in-use") == digest
    assert not store.link_out(digest, tmp_path / "gone")
    store.put("ab", "variant", {"digest": digest}, str(tmp_path / "large"))
    os.truncate(store.file(digest), 10)
    assert not store.link_out(digest, tmp_path / "damaged")
    assert not (tmp_path / "damaged").exists()
