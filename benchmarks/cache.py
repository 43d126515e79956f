"""Times the warm load of examples/stale, each time in a new process, in a cache of 10 entries and in one of 10,000.

    python benchmarks/cache.py [--runs 7] [--cache FOLDER]

The time starts once torch and its builder are imported. It needs fatwood and torch in this Python.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support import FATWOOD, REPOSITORY, environment_with_torch

from fatwood.cache.checksums import digest_of
from fatwood.cache.fingerprint import file_digest
from fatwood.cache.store import Store

# The demo's own call is timed, and the rest of it is left out.
TIMED = """
import os, resource, runpy, sys, time, torch
from torch.utils import cpp_extension

def busy():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

def timed(**arguments):
    started, before = time.perf_counter(), busy()
    if "FATWOOD_ENGINE" not in os.environ:
        import fatwood
        fatwood.enable()
    load(**arguments)
    print(time.perf_counter() - started, busy() - before, flush=True)
    os._exit(0)

load, cpp_extension.load = cpp_extension.load, timed
runpy.run_path(sys.argv[1])
"""


def milliseconds(python, warm=True):
    """On the clock, and of CPU time."""
    command = [*python, "-c", TIMED, REPOSITORY / "examples/stale/demo.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and not (warm and "building" in done.stderr), done.stderr
    return [float(seconds) * 1000 for seconds in done.stdout.split()]


def fill(store, count, file):
    for number in range(len(list(store.folder.glob("entries/*/*/*"))), count):
        file.write_text(str(number))
        store.put(digest_of(number), "filler", {"digest": file_digest(file)}, str(file))


def measure(home, runs):
    pythons = {
        "the same Python": [sys.executable],
        "another Python": [*FATWOOD, "run", environment_with_torch(home / "venv")],
    }
    for python in pythons.values():
        milliseconds(python, warm=False)
    store = Store()
    stores = {count: store.folder.with_name(f"with-{count}") for count in (10, 10_000)}
    for count, folder in stores.items():
        store.folder = Path(shutil.copytree(Store().folder, folder))
        fill(store, count, home / "filler")
    times = {(name, count): [] for name in pythons for count in stores}
    original = Store().folder.rename(store.folder.with_name("original"))
    try:
        for name, count in [*times] * runs:  # in turns, so that the machine's other work falls on all alike
            stores[count].rename(Store().folder)
            try:
                times[name, count].append(milliseconds(pythons[name]))
            finally:
                Store().folder.rename(stores[count])
    finally:
        original.rename(Store().folder)
        for folder in stores.values():
            shutil.rmtree(folder)
    for (name, count), taken in times.items():
        clock, cpu = (f"{median(values):.0f} ms (least {min(values):.0f})" for values in zip(*taken, strict=True))
        print(f"fatwood in {name}, {count:>6,} entries: median {clock}, CPU {cpu}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--cache", help="a cache for this benchmark alone, which saves the build next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0")
        os.environ.update(
            FATWOOD_CACHE_DIR=arguments.cache or f"{home}/cache", TORCH_EXTENSIONS_DIR=f"{home}/extensions"
        )
        measure(Path(home), arguments.runs)


if __name__ == "__main__":
    main()
