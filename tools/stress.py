"""Kills builds, damages the cache and builds in many processes at once, and checks the result of every build.

    python tools/stress.py [--kills 200] [--processes 32] [--ranks 4] [--rounds 3] [--seed 0]

It needs Linux and g++, and this Python must have fatwood and torch. It works in a temporary folder, and exits with 1 at
the first wrong result.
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
    """Run a task in a forked process, which needn't import anything again, and return the process's id."""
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
    """Wait for a process, and fail if it fails or hangs. `what` names it in the message."""
    try:
        status = psutil.Process(pid).wait(HANG_SECONDS)
    except psutil.TimeoutExpired:
        os.kill(pid, signal.SIGKILL)
        status = "a hang"
    assert status == 0, f"{what}: {status}"


def expect(checkout, number, what):
    """Build the checkout in another process, and fail unless its library returns `number`."""

    def build():
        assert (value := checkout.build().value) == number, f"{value} in place of {number}"

    finish(start(build), what)


def two_file_checkout(folder):
    files = {"m.cpp": returning("part()", "int part();"), "part.cpp": '#include "v.h"\nint part() { return V; }'}
    return Checkout(folder / "project", {**files, "v.h": "#define V 0"}, files)


def steps_running(home):
    """Return the running steps and their children, which are known by a TMPDIR in the scratch folder."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TMPDIR", "").startswith(f"{home}/tmp/"):
                found.append(process)
    return found


def kills(home, count, rng):
    """Kill builds at random moments. No compiler may be left running, and the next build must be right."""
    checkout, moments = two_file_checkout(home / "kills"), Counter()
    checkout.build()
    seconds, number = 1.0, 0
    while moments.total() < count:
        number += 1
        checkout.write({"v.h": f"#define V {number}"})
        if rng.random() < 0.1:
            shutil.rmtree(Store().folder)
        # Under a small limit, some kills land in an eviction.
        os.environ["FATWOOD_CACHE_SIZE"] = rng.choice(["10G", "100K"])
        victim, started = psutil.Process(start(checkout.build)), time.monotonic()
        with contextlib.suppress(psutil.TimeoutExpired):
            assert victim.wait(rng.uniform(0, seconds * 1.1)) == 0, "a build failed before it could be killed"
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


def truncate(path, rng):
    os.truncate(path, rng.randrange(path.stat().st_size or 1))


def flip(path, rng):
    with path.open("r+b") as file:
        content = bytearray(file.read())
        for place in rng.sample(range(len(content)), min(len(content), rng.choice([1, 1, 20]))):
            content[place] ^= 1 << rng.randrange(8)
        file.seek(0)
        file.write(content)


def damage(home, rounds, rng):
    """Damage each stored file in turn, and check the next build.

    Whatever could be used in the file's place is removed first, so that the build has to read the file.
    """
    checkout, store, damaged = two_file_checkout(home / "damage"), Store(), Counter()
    checkout.write({"m.cpp": returning("part()", "#include <c10/macros/Export.h>", "int part();"), "v.h": "#error"})
    checkout.flags = ["-isystem", checkout.target.torch.include_dir]
    shutil.rmtree(store.folder, ignore_errors=True)
    with contextlib.suppress(FatwoodError):
        checkout.build()  # This failure puts a log into the store.
    checkout.write({"v.h": "#define V 7"})
    expect(checkout, 7, "the first build")
    library = store.file(checkout.build().result.digest)
    copy = shutil.copytree(store.folder.parent, home / "sound", symlinks=True)
    stored = [store.folder.parent / path.relative_to(copy) for path in sorted(copy.rglob("*")) if path.is_file()]
    for path in [*stored, checkout.build_folder / "m.so"] * rounds:
        for corrupt in (truncate, flip):
            shutil.copytree(copy / store.folder.name, store.folder, dirs_exist_ok=True)
            is_delivered = path.parent == checkout.build_folder
            kind = "delivered" if is_delivered else path.relative_to(store.folder.parent).parts[1]
            if path.is_symlink() or kind in ("views", "stand-ins"):
                continue
            if not is_delivered:
                for delivered in checkout.build_folder.glob("*.so"):
                    delivered.unlink()
            is_library_entry = b'"registers"' in path.read_bytes()
            is_read_by_a_hit = kind in ("delivered", "probes") or path == library or is_library_entry
            if not is_read_by_a_hit:
                library.unlink()
            corrupt(path, rng)
            expect(checkout, 7, f"the build after {corrupt.__name__} of {path}")
            damaged[kind] += 1
    return (
        f"{damaged.total()} damaged files ({', '.join(f'{kind} {times}' for kind, times in sorted(damaged.items()))})"
    )


def spied_project(home, name):
    """Write a project. Return a compiler that counts its compiles, and an environment that selects it."""
    write(home / name, {"m.cpp": light_module(42, f"// {name}")})
    spy = Spy(home / name / "spy")
    return spy, {**os.environ, "CXX": str(spy.path), "TORCH_EXTENSIONS_DIR": str(home / name / "extensions")}


def processes(home, count, rng):
    """Load one extension in many processes at once. Only one of them may build it."""
    spy, environment = spied_project(home, "processes")
    with Forks(environment) as forks:
        ran = forks.run(f"import signal; signal.alarm({HANG_SECONDS * 3}); {LOAD}", home / "processes", copies=count)
    builds = len(ran.built)
    assert (spy.compiles, builds) == (1, 1), f"{spy.compiles} compiles in {builds} builds:\n{ran.stderr}"
    return f"{count} processes at once: 1 compile"


def ranks(home, count, rng):
    """Load one extension in each rank of torchrun. It must be compiled only once."""
    spy, environment = spied_project(home, "ranks")
    write(home / "ranks", {"rank.py": f"from torch.utils.cpp_extension import load\n{LOAD}\nprint('loaded')"})
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", *loopback, f"--nproc-per-node={count}"]
    command = [*FATWOOD, "run", *torchrun, "rank.py"]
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
    for name, (_, default) in parts.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"{default} by default; 0 skips this part")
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
                print(f"{outcome}; passed in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
