"""Times the warm load of examples/stale, each time in a new process, in a cache of 10 entries and in one of 10,000.

    python benchmarks/cache.py [--runs 7] [--cache FOLDER] [--publish]

docs/results.md describes the method. This Python must have fatwood and torch.
"""

import argparse
import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import results_page

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support import FATWOOD, REPOSITORY, environment_with_torch

from fatwood.cache.checksums import digest_of
from fatwood.cache.fingerprint import file_digest
from fatwood.cache.store import Store
from fatwood.model.report import read_reports

ENTRY_COUNTS = (10, 10_000)

# This program times the demo's call of `load`, and exits before the rest of the demo runs.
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


class Timing(NamedTuple):
    """The milliseconds that one load took on the clock and on the processor, and whether it came from the cache."""

    wall: float
    processor: float
    is_hit: bool


def time_load(python, home):
    report_file = home / "report.jsonl"
    report_file.unlink(missing_ok=True)
    command = [*python, "-c", TIMED, REPOSITORY / "examples/stale/demo.py"]
    environment = {**os.environ, "FATWOOD_REPORT": str(report_file)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    (report,) = read_reports(report_file)
    wall, processor = (float(seconds) * 1000 for seconds in done.stdout.split())
    return Timing(wall, processor, report.built_because is None)


def filled_copy(count, filler):
    """Copy the store, add entries to the copy until it has `count` of them, and return its folder."""
    store = Store()
    store.folder = Path(shutil.copytree(store.folder, store.folder.with_name(f"with-{count}")))
    for number in range(len(list(store.folder.glob("entries/*/*/*"))), count):
        filler.write_text(str(number))
        store.put(digest_of(number), "filler", {"digest": file_digest(filler)}, str(filler))
    return store.folder


def measure(home, runs):
    """Return the timings of the warm loads, by the place of fatwood and the number of entries."""
    pythons = {
        "The same Python": [sys.executable],
        "Another Python": [*FATWOOD, "run", environment_with_torch(home / "venv")],
    }
    for python in pythons.values():
        time_load(python, home)
    active = Store().folder
    stores = {count: filled_copy(count, home / "filler") for count in ENTRY_COUNTS}
    timings = {(name, count): [] for name in pythons for count in stores}
    original = active.rename(active.with_name("original"))
    try:
        for _ in range(runs):  # The cases take turns, so that the machine's other work falls on all of them alike.
            for (name, count), taken in timings.items():
                stores[count].rename(active)
                try:
                    taken.append(time_load(pythons[name], home))
                finally:
                    active.rename(stores[count])
                assert taken[-1].is_hit, "A load that should have been warm built the extension again."
    finally:
        original.rename(active)
        for folder in stores.values():
            shutil.rmtree(folder)
    return timings


def table(timings):
    rows = []
    for (name, count), taken in timings.items():
        walls = [timing.wall for timing in taken]
        figures = (median(walls), min(walls), median(timing.processor for timing in taken))
        rows.append([name, f"{count:,}", *(f"{figure:.0f} ms" for figure in figures)])
    header = ["fatwood is installed in", "Entries", "Wall, median", "Wall, least", "Processor, median"]
    return results_page.markdown_table(header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=7, help="how many loads to time in each case")
    parser.add_argument("--cache", help="a cache for this benchmark alone, which saves the build next time")
    results_page.add_publish_option(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0")
        os.environ.update(
            FATWOOD_CACHE_DIR=arguments.cache or f"{home}/cache", TORCH_EXTENSIONS_DIR=f"{home}/extensions"
        )
        results = table(measure(Path(home), arguments.runs))
    print(results)
    if arguments.publish:
        versions = (f"Python {platform.python_version()}", f"torch {importlib.metadata.version('torch')}")
        machine = results_page.describe_machine(*versions)
        results_page.publish("cache", results, f"Each row is from {arguments.runs} loads. {machine}")


if __name__ == "__main__":
    main()
