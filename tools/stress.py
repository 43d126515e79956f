"""Kills builds, damages the cache and crowds it, and checks every result. Exits with 1 at the first that is wrong.

    python tools/stress.py [--kills 200] [--processes 32] [--ranks 4] [--rounds 3] [--seed 0]

It needs Linux, g++, and fatwood and torch in this Python. All of it happens in a temporary folder.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from cache.forks import Forks
from cache.rig import Checkout, Spy, returning, wait_until, write
from support import FATWOOD, light_module

from fatwood.cache.store import Store
from fatwood.util.errors import FatwoodError

HANG_SECONDS = 120
LOAD = "assert load('m', ['m.cpp']).value() == 42"


def start(task):
    """In a process of its own, which saves the imports by being forked."""
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    try:
        task()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def finish(pid, what):
    try:
        status = psutil.Process(pid).wait(HANG_SECONDS)
    except psutil.TimeoutExpired:
        os.kill(pid, signal.SIGKILL)
        status = "a hang"
    assert status == 0, f"{what}: {status}"


def expect(checkout, number, what):
    def build():
        assert (value := checkout.build().value) == number, f"{value} in place of {number}"

    finish(start(build), what)


def two_files(folder):
    files = {"m.cpp": returning("part()", "int part();"), "part.cpp": '#include "v.h"\nint part() { return V; }'}
    return Checkout(folder / "project", {**files, "v.h": "#define V 0"}, files)


def steps_running(home):
    """Every step, and each of its children, has its TMPDIR in the scratch folder."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TMPDIR", "").startswith(f"{home}/tmp/"):
                found.append(process)
    return found


def kills(home, count, chance):
    checkout, moments = two_files(home / "kills"), Counter()
    checkout.build()
    seconds, number = 1.0, 0
    while moments.total() < count:
        number += 1
        checkout.write({"v.h": f"#define V {number}"})
        if chance.random() < 0.1:
            shutil.rmtree(Store().folder)
        # Under a small limit, some kills land in an eviction.
        os.environ["FATWOOD_CACHE_SIZE"] = chance.choice(["10G", "100K"])
        victim, started = psutil.Process(start(checkout.build)), time.monotonic()
        with contextlib.suppress(psutil.TimeoutExpired):
            assert victim.wait(chance.uniform(0, seconds * 1.1)) == 0, "a build failed before it could be killed"
            seconds = time.monotonic() - started
            continue
        in_step = bool(victim.children())
        victim.kill()
        if victim.wait() == -signal.SIGKILL:
            moments["while a compiler or the linker ran" if in_step else "in fatwood's own work"] += 1
        wait_until(lambda: not steps_running(home), 10)
        started = time.monotonic()
        expect(checkout, number, f"the build after kill {moments.total()}")
        seconds = max(seconds, time.monotonic() - started)
        left = [folder for folder in (home / "tmp").iterdir() if any(part.is_dir() for part in folder.iterdir())]
        assert len(left) <= 1, f"scratch folders pile up: {left}"
    del os.environ["FATWOOD_CACHE_SIZE"]
    return f"{count} kills ({', '.join(f'{times} {moment}' for moment, times in moments.items())})"


def truncate(path, chance):
    os.truncate(path, chance.randrange(path.stat().st_size or 1))


def flip(path, chance):
    with path.open("r+b") as file:
        content = bytearray(file.read())
        for place in chance.sample(range(len(content)), min(len(content), chance.choice([1, 1, 20]))):
            content[place] ^= 1 << chance.randrange(8)
        file.seek(0)
        file.write(content)


def damage(home, rounds, chance):
    """Each file in turn, with whatever could stand in for it removed, so that it is really read."""
    checkout, store, hurt = two_files(home / "damage"), Store(), Counter()
    checkout.write({"m.cpp": returning("part()", "#include <c10/macros/Export.h>", "int part();"), "v.h": "#error"})
    checkout.flags = ["-isystem", checkout.target.torch.include_dir]
    shutil.rmtree(store.folder, ignore_errors=True)
    with contextlib.suppress(FatwoodError):
        checkout.build()  # for a log
    checkout.write({"v.h": "#define V 7"})
    expect(checkout, 7, "the first build")
    library = store.file(checkout.build().result.digest)
    copy = shutil.copytree(store.folder.parent, home / "sound", symlinks=True)
    stored = [store.folder.parent / path.relative_to(copy) for path in sorted(copy.rglob("*")) if path.is_file()]
    for path in [*stored, checkout.build_folder / "m.so"] * rounds:
        for harm in (truncate, flip):
            shutil.copytree(copy / store.folder.name, store.folder, dirs_exist_ok=True)
            kind = (
                "delivered" if path.parent == checkout.build_folder else path.relative_to(store.folder.parent).parts[1]
            )
            if path.is_symlink() or kind in ("views", "stand-ins"):
                continue
            if kind != "delivered":
                for delivered in checkout.build_folder.glob("*.so"):
                    delivered.unlink()
            if kind not in ("delivered", "probes") and path != library and b'"registers"' not in path.read_bytes():
                library.unlink()
            harm(path, chance)
            expect(checkout, 7, f"the build after {harm.__name__} of {path}")
            hurt[kind] += 1
    return f"{hurt.total()} damaged files ({', '.join(f'{kind} {times}' for kind, times in sorted(hurt.items()))})"


def crowded(home, name):
    write(home / name, {"m.cpp": light_module(42, f"// {name}")})
    spy = Spy(home / name / "spy")
    return spy, {**os.environ, "CXX": str(spy.path), "TORCH_EXTENSIONS_DIR": str(home / name / "extensions")}


def processes(home, count, chance):
    spy, environment = crowded(home, "processes")
    with Forks(environment) as forks:
        ran = forks.run(f"import signal; signal.alarm({HANG_SECONDS * 3}); {LOAD}", home / "processes", copies=count)
    assert (spy.compiles, ran.builds) == (1, 1), f"{spy.compiles} compiles:\n{ran.stderr}"
    return f"{count} processes at once: 1 compile, {ran.stderr.count('waiting for')} said that they waited"


def ranks(home, count, chance):
    spy, environment = crowded(home, "ranks")
    write(home / "ranks", {"rank.py": f"from torch.utils.cpp_extension import load\n{LOAD}\nprint('loaded')"})
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [
        *FATWOOD,
        "run",
        sys.executable,
        "-m",
        "torch.distributed.run",
        *loopback,
        f"--nproc-per-node={count}",
        "rank.py",
    ]
    done = subprocess.run(
        command,
        cwd=home / "ranks",
        env=environment,
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS * 3,
        check=False,
    )
    assert (done.returncode, done.stdout.count("loaded"), spy.compiles) == (0, count, 1), (
        f"{spy.compiles} compiles:\n{done.stderr}"
    )
    return f"torchrun with {count} ranks: 1 compile"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = {"kills": (kills, 200), "rounds": (damage, 3), "processes": (processes, 32), "ranks": (ranks, 4)}
    for name, (_, usual) in parts.items():
        parser.add_argument(f"--{name}", type=int, default=usual, help=f"{usual} unless given; 0 leaves that part out")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="stress-") as folder:
        home = Path(os.path.realpath(folder))
        (home / "tmp").mkdir()
        tempfile.tempdir = str(home / "tmp")
        os.environ.update(FATWOOD_CACHE_DIR=str(home / "cache"), FATWOOD_OFFLINE="1")
        for name, (part, _) in parts.items():
            if count := getattr(arguments, name):
                started = time.monotonic()
                outcome = part(home, count, random.Random(arguments.seed))
                print(f"{outcome}; all right, in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
