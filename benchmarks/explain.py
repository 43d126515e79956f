"""Measures the time and peak memory of `fatwood explain`, as a whole process, on logs from 10 kB to 100 MB.

    python benchmarks/explain.py [--largest MB] [--publish]

Each large log is filler with one real failure in its middle, and must give that failure as its first finding.
The exit status is 1 if a goal is missed. Reading a child process's peak memory needs a Unix.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import results_page

SAMPLES = Path(__file__).parents[1] / "tests" / "diagnose" / "samples"
FAILURE = (SAMPLES / "gcc-too-new.linux.log").read_text(encoding="utf-8")
WARNINGS = (SAMPLES / "none.linux.log").read_text(encoding="utf-8")
ORDINARY_SECONDS, MAX_MEGABYTES, MAX_GROWTH = 0.3, 500, 1.5


def word(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


# Each shape of log has a function that gives the filler's nth piece, a line end and an encoding.
SHAPES = {
    "warnings": (lambda n: WARNINGS, "\n", "utf-8"),
    "one line": (lambda n: WARNINGS + "🚀", " ", "utf-8"),
    "UTF-16": (lambda n: WARNINGS, "\r\n", "utf-16"),
    "no two lines alike": (lambda n: f"step {word(n)}: relative error: {n}, nothing failed\n", "\n", "utf-8"),
    "one word": (lambda n: "a" * 1000, "\n", "utf-8"),
}


def write_log(path, shape, megabytes):
    filler, line_end, encoding = SHAPES[shape]
    count = 0
    with path.open("w", encoding=encoding, newline="") as log:
        for limit, after in ((megabytes * 500_000, f"\n{FAILURE}"), (megabytes * 1_000_000, "")):
            while log.tell() < limit:
                log.write("".join(filler(count + n) for n in range(10)).replace("\n", line_end))
                count += 10
            log.write(after.replace("\n", line_end))


class Measurement(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float
    first_finding: str | None


def measure(path):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "fatwood", "explain", "--json", path], stdout=subprocess.PIPE)
    findings = json.load(process.stdout)["findings"]
    usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    first_finding = findings[0]["id"] if findings else None
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, first_finding)


def missed_goals(ordinary, large):
    """Return a sentence for each goal that was missed. `large` has each shape's measurements by the log's megabytes."""
    missed = []
    if ordinary.seconds > ORDINARY_SECONDS:
        missed.append(f"An ordinary log took over {ORDINARY_SECONDS} s.")
    for shape, by_size in {"ordinary": {len(FAILURE) / 1e6: ordinary}, **large}.items():
        for result in by_size.values():
            if result.megabytes > MAX_MEGABYTES or result.first_finding != "gcc-too-new":
                missed.append(f"The log '{shape}' took {result.megabytes:.0f} MB and gave {result.first_finding}.")
        rates = [result.processor_seconds / megabytes for megabytes, result in by_size.items()]
        if rates[-1] > MAX_GROWTH * rates[0]:
            missed.append(f"The time for the log '{shape}' grew faster than its size.")
    return missed


def table(ordinary, large):
    def row(shape, size, result):
        return shape, size, f"{result.seconds:.2f} s", f"{result.processor_seconds:.2f} s", f"{result.megabytes:.0f} MB"

    rows = [row("ordinary, median of 9", f"{len(FAILURE) // 1000} kB", ordinary)]
    for shape, by_size in large.items():
        rows += [row(shape, f"{megabytes} MB", result) for megabytes, result in by_size.items()]
    return results_page.markdown_table(["Log", "Size", "Wall", "Processor", "Memory"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--largest", type=int, default=100, metavar="MB", help="the size of the largest log")
    results_page.add_publish_option(parser)
    arguments = parser.parse_args()
    ordinary = sorted(measure(SAMPLES / "gcc-too-new.linux.log") for _ in range(9))[4]
    large = {shape: {} for shape in SHAPES}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "build.log")
        for shape, by_size in large.items():
            for megabytes in (max(1, arguments.largest // 10), arguments.largest):
                write_log(path, shape, megabytes)
                by_size[megabytes] = measure(path)
    results = table(ordinary, large)
    print(results)
    if arguments.publish:
        results_page.publish("explain", results, results_page.describe_machine(f"Python {platform.python_version()}"))
    missed = missed_goals(ordinary, large)
    for sentence in missed:
        print(f"missed: {sentence}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
