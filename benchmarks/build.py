"""Times `load()` on an ordinary two-file extension: fatwood beside torch's builder, with and without ccache.

    python benchmarks/build.py [--builders fatwood,torch,ccache] [--together] [--check] [--chart docs/speed.svg]

Each figure is one `load()` in a new process, after torch and its builder have been imported, for one architecture.
Processor time counts that process and all that it starts. Memory is the peak of their sum, less that process's own
size before the call. The exit status is 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from chart import bar_chart

from fatwood import toolchain
from fatwood.toolchain.discover.python import probe_python

ORDINARY = Path(__file__).parent / "ordinary"
NAMES = {"torch": "torch's builder", "ccache": "torch's builder with ccache", "fatwood": "fatwood"}
EMPTY, SHARED, EDIT, UNCHANGED = "empty cache", "shared headers exist", "after a kernel edit", "nothing changed"

_LOAD = """
import json, os, sys, time, torch
from torch.utils.cpp_extension import load
print(flush=True)
start, before = time.perf_counter(), os.times()
load("ordinary", ["bindings.cpp", "kernels.cu"])
print(json.dumps([time.perf_counter() - start, sum(os.times()[:4]) - sum(before[:4])]))
"""


class Cost(NamedTuple):
    wall: float
    processor: float
    memory: int


class Bench:
    def __init__(self, builder: str, folder: Path) -> None:
        self._folder = folder
        self._command = [sys.executable, "-c", _LOAD]
        self._variables = {"TORCH_CUDA_ARCH_LIST": "9.0", "TORCH_NO_COMPILER_WRAPPER": "1"}
        if builder == "fatwood":
            self._command = [sys.executable, "-m", "fatwood", "run", *self._command]
            self._variables["FATWOOD_CACHE_DIR"] = str(folder / "cache")
        else:  # it can't complete a toolkit from NVIDIA's wheels by itself
            chosen = toolchain.provide(toolchain.Requirements(probe_python(sys.executable).require_torch(), cuda=True))
            self._variables |= toolchain.exports(chosen)
        if builder == "ccache":  # by links, which every release of torch follows
            (folder / "bin").mkdir(parents=True)
            (folder / "bin" / "c++").symlink_to(shutil.which("ccache") or "ccache")
            self._variables |= {"CXX": str(folder / "bin" / "c++"), "PYTORCH_NVCC": "ccache nvcc"}
            self._variables["CCACHE_DIR"] = str(folder / "cache")

    def project(self, name: str) -> Path:
        """A copy that differs from every other in its bindings, its launchers and its kernels."""
        project = Path(shutil.copytree(ORDINARY, self._folder / name))
        for file in project.iterdir():
            file.write_text(file.read_text().replace("swish", f"swish_{name}").replace("logistic", f"logistic_{name}"))
        return project

    def load(self, project: Path, **variables: str) -> Cost:
        environment = {**os.environ, **self._variables, "TORCH_EXTENSIONS_DIR": str(project / "build"), **variables}
        with tempfile.TemporaryFile() as log:
            process = psutil.Popen(self._command, cwd=project, env=environment, stdout=subprocess.PIPE, stderr=log)
            process.stdout.readline()
            peak = before = process.memory_info().rss
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(
                        peak, sum(item.memory_info().rss for item in (process, *process.children(recursive=True)))
                    )
                time.sleep(0.1)
            log.seek(0)
            if process.returncode:
                sys.exit(log.read().decode(errors="replace"))
        return Cost(*json.loads(process.stdout.read().splitlines()[-1]), peak - before)


def measure(builder: str, folder: Path, check: bool) -> dict[str, Cost]:
    bench = Bench(builder, folder / builder)
    project = bench.project("first")
    costs = {EMPTY: bench.load(project)}
    if builder == "fatwood":
        costs["second project"] = bench.load(bench.project("second"))
        costs[SHARED] = bench.load(bench.project("third"))
    kernels = project / "kernels.cu"
    kernels.write_text(kernels.read_text().replace("  output[i] =", "  if (isnan(input[i])) return;\n  output[i] ="))
    costs[EDIT] = bench.load(project)
    costs[UNCHANGED] = sorted(bench.load(project) for _ in range(5))[2]
    if builder == "fatwood" and check:
        bench.load(project, FATWOOD_CHECK="1")
        print("The check finds no difference.")
    return costs


def goals(ours: dict[str, Cost], theirs: Cost) -> list[tuple[str, float, float]]:
    """Each with its figure and the least that it should be."""
    return [
        ("times less processor time, empty cache", theirs.processor / ours[EMPTY].processor, 10),
        ("times less processor time, with shared headers", theirs.processor / ours[SHARED].processor, 20),
        ("times less memory, empty cache", theirs.memory / ours[EMPTY].memory, 3),
        ("times within 5 s after a kernel edit", 5 / ours[EDIT].wall, 1),
        ("times within 50 ms when nothing changed", 0.05 / ours[UNCHANGED].wall, 1),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--builders", default="torch,ccache,fatwood", help="ccache is left out if it isn't installed")
    parser.add_argument("--together", action="store_true", help="measure the builders side by side: needs 6 cores")
    parser.add_argument("--check", action="store_true", help="also build the plain way, and compare")
    parser.add_argument("--chart", type=Path, help="write the processor times here, as SVG")
    arguments = parser.parse_args()
    builders = [name for name in arguments.builders.split(",") if name != "ccache" or shutil.which("ccache")]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3 if arguments.together else 1) as pool:
        measured = pool.map(lambda name: measure(name, Path(folder), arguments.check), builders)
        costs = dict(zip(builders, measured, strict=True))

    print("| Builder | Situation | Processor | Wall | Memory |\n|---|---|---|---|---|")
    for builder, situations in costs.items():
        for situation, cost in situations.items():
            wall = f"{cost.wall:.1f} s" if cost.wall > 1 else f"{cost.wall * 1000:.0f} ms"
            print(
                f"| {NAMES[builder]} | {situation} | {cost.processor:.2f} s | {wall} | {cost.memory / 2**30:.2f} GiB |"
            )
    if arguments.chart:
        bars = [
            (f"{NAMES[builder]}, {situation}", situations[situation].processor, builder == "fatwood")
            for situation in (EMPTY, SHARED, EDIT)
            for builder, situations in costs.items()
            if situation in situations
        ]
        arguments.chart.write_text(bar_chart("Processor seconds to build a two-file CUDA extension", bars))
    reached = goals(costs["fatwood"], costs["torch"][EMPTY]) if {"fatwood", "torch"} <= costs.keys() else []
    for what, figure, least in reached:
        print(f"{'met' if figure >= least else 'MISSED':<7}{figure:5.1f} {what} (goal {least})")
    return int(any(figure < least for _, figure, least in reached))


if __name__ == "__main__":
    sys.exit(main())
