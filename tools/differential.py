"""Builds generated programs with fatwood and with torch's builder, and compares what they compute.

    python tools/differential.py [--programs 1000] [--seed 0] [--jobs N] [--time-limit SECONDS] [--folder FOLDER]

It tests the fatwood that PYTHONPATH names, or else this one. docs/checking.md describes the programs and the output.
"""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

sys.path.insert(0, str(Path(__file__).absolute().parent.parent / "src"))

from generator.machine import Machine, probe_machine
from generator.program import BATCH_SIZE, settings_of
from generator.worker import Failure, Report, Worker

_SHOWN_LINES = 4
_SHOWN_FALLBACKS = 8
_worker: Worker | None = None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000, help="how many consecutive seeds to try")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many builds run at once")
    parser.add_argument("--time-limit", type=float, default=float("inf"), help="start no batch after this many seconds")
    parser.add_argument("--folder", type=Path, help="where failing programs are kept; by default a temporary folder")
    parser.add_argument("--no-isolate", action="store_true", help="don't build a failing batch's programs one by one")
    return parser.parse_args()


def start_worker(machine: Machine, folder: Path, isolates: bool) -> None:
    global _worker  # noqa: PLW0603
    _worker = Worker(machine, folder, isolates)


def run_batch(seeds: list[int], deadline: float) -> Report:
    """Test a batch in this process's worker. Return an empty report if the deadline has passed."""
    assert _worker is not None
    return _worker.run(seeds) if time.monotonic() < deadline else Report()


def show_failure(failure: Failure) -> None:
    print(f"{failure.kind}: seed {', '.join(map(str, failure.seeds))} ({'; '.join(failure.fragments)})")
    for line in (*failure.lines[:_SHOWN_LINES], f"kept in {failure.folder}"):
        print(f"    {line}", flush=True)


def show_summary(report: Report, asked: int, machine: Machine, seconds: float) -> None:
    def listed(counts: Counter[str]) -> str:
        return ", ".join(f"{count} {name}" for name, count in sorted(counts.items())) or "none"

    print(f"tested: {', '.join(sorted(report.tested))}")
    gpu = "with a GPU" if machine.has_gpu else "with no GPU"
    print(f"programs: {report.programs} of {asked} in {seconds:.0f} s, {gpu}")
    print(f"files: {listed(report.strategies)}")
    for reason, count in report.fallbacks.most_common(_SHOWN_FALLBACKS):
        print(f"    {count} took a slower strategy: {reason}")
    print(f"probes compared: {listed(report.values)}")
    print(f"failures: {listed(Counter(failure.kind for failure in report.failures))}")


def main() -> int:
    options, started = parse_arguments(), time.monotonic()
    folder = (options.folder or Path(tempfile.mkdtemp(prefix="fatwood-differential-"))).absolute()
    machine, total = probe_machine(), Report()
    seeds = range(options.seed, options.seed + options.programs)
    batches = [list(batch) for _, batch in itertools.groupby(seeds, lambda seed: seed // BATCH_SIZE)]
    # The heaviest batches start first. With a time limit that order would leave out all the light programs.
    if options.time_limit == float("inf"):
        batches.sort(key=lambda batch: -settings_of(batch[0]).weight)
    setup = (machine, folder, not options.no_isolate)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), start_worker, setup) as pool:
        for done in as_completed([pool.submit(run_batch, batch, started + options.time_limit) for batch in batches]):
            total.add(report := done.result())
            for failure in report.failures:
                show_failure(failure)
    show_summary(total, options.programs, machine, time.monotonic() - started)
    if not options.folder and not total.failures:
        folder.rmdir()
    return 1 if total.failures or not total.programs else 0


if __name__ == "__main__":
    sys.exit(main())
