"""Builds and runs the example under each torch, and on each kind of bare machine, that CONTRIBUTING.md lists.

Each case starts with an empty store and none of the user's compiler variables. The environments take about 25 GB.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cuda_mirror import MANIFEST, serving

from fatwood.model.report import read_reports
from fatwood.toolchain import probe_cache

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "stale"
NVCC = r"nvcc"
COMPILERS = r"nvcc|(.*-)?(gcc|g\+\+|cc|c\+\+|cpp|clang.*|as|ld.*)(-\d+)?"


@dataclass(frozen=True)
class Case:
    """One torch, one Python and one kind of machine, which make one row of the table."""

    name: str
    torch: str  # This is a version, or "newest".
    python: str
    machine: str  # The table's description of the machine.
    hidden: str = ""  # A pattern for the programs that are taken off PATH.
    cuda11: bool = False  # Whether the case installs CUDA 11, and compares the fast path with the plain build.
    arguments: tuple[str, ...] = ()


CASES = (
    Case("no-nvcc", "2.14.1", "3.11", "no nvcc", hidden=NVCC),
    Case("no-compiler", "2.14.1", "3.11", "no nvcc, gcc or binutils", hidden=COMPILERS),
    Case("2.5.1", "2.5.1", "3.10", "as it is"),
    Case("2.8.0", "2.8.0", "3.12", "as it is"),
    Case("newest", "newest", "3.13", "as it is"),
    Case("1.13.1", "1.13.1", "3.8", "no nvcc", hidden=NVCC, cuda11=True),
    Case("1.13.1-py37", "1.13.1", "3.7", "as it is", cuda11=True),
    Case("1.8.1", "1.8.1", "3.8", "as it is; C++ part only", arguments=("--cpu-only",)),
)


def environment_for(case: Case, folder: Path) -> Path:
    """Return the Python of the case's environment.

    uv makes the environment on first use, and has to find that version of Python on PATH or fetch it.
    """
    python = folder / f"torch-{case.torch}-{case.python}" / "bin" / "python"
    if (
        python.exists()
        and subprocess.run([python, "-c", "import torch"], capture_output=True, check=False).returncode == 0
    ):
        return python
    uv = [sys.executable, "-m", "uv"]
    requirement = "torch" if case.torch == "newest" else f"torch=={case.torch}"
    subprocess.run([*uv, "venv", "--clear", "--python", case.python, python.parents[1]], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, requirement, "numpy", "setuptools", "pip"], check=True)
    return python


def path_without(pattern: str, folder: Path) -> str:
    """Fill a folder with a link to each program on PATH that doesn't match the pattern, and return its path."""
    folder.mkdir()
    for place in filter(os.path.isdir, os.get_exec_path()):
        for program in Path(place).iterdir():
            if not re.fullmatch(pattern, program.name) and not os.path.lexists(folder / program.name):
                (folder / program.name).symlink_to(program)
    return str(folder)


def run(case: Case, python: Path, mirror: str | None) -> tuple[bool, str]:
    """Run one case, and return whether it passed and its row of the table."""
    with tempfile.TemporaryDirectory(prefix="fatwood-matrix-") as scratch:
        variables = {name: value for name, value in os.environ.items() if name not in probe_cache.CHOICE_VARIABLES}
        variables.update(FATWOOD_CACHE_DIR=f"{scratch}/cache", HOME=os.path.expanduser("~"))
        variables["TORCH_EXTENSIONS_DIR"] = f"{scratch}/extensions"
        report_file = Path(scratch, "report.jsonl")
        variables["FATWOOD_REPORT"] = str(report_file)
        if case.hidden:  # The programs are still in /usr, so the search must not look there.
            variables.update(PATH=path_without(case.hidden, Path(scratch, "bin")), FATWOOD_TOOLCHAIN_SEARCH="0")
        if mirror:
            variables["FATWOOD_CUDA_MIRROR"] = mirror
        if case.cuda11:
            variables["FATWOOD_CHECK"] = "1"
        demo = shutil.copytree(EXAMPLE, Path(scratch, "example")) / "demo.py"
        started = time.monotonic()
        command = [sys.executable, "-m", "fatwood", "run", python, demo, *case.arguments]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - started
        reports = read_reports(report_file)
        installed = sorted(path.name for path in Path(scratch, "cache").glob("toolchains/installed/[!.]*"))
    print(f"== {case.name}, {seconds:.0f} s\n{done.stderr}{done.stdout}", file=sys.stderr, flush=True)
    version = subprocess.check_output([python, "-c", "import torch; print(torch.__version__)"], text=True).strip()
    passed = done.returncode == 0 and bool(reports)
    cells = (
        version,
        case.python,
        case.machine,
        ", ".join(installed) or "nothing",
        ", ".join(max((report.tools for report in reports), key=len, default=())),
        "passed" if passed else "FAILED",
    )
    return passed, f"| {' | '.join(cells)} |"


def main() -> int:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(names)}; all if none is named")
    parser.add_argument("--envs", type=Path, required=True, help="where the environments are kept")
    parser.add_argument("--mirror", type=Path, help="a folder from cuda_mirror.py, to serve in place of NVIDIA's")
    options = parser.parse_args()
    cases = [case for case in CASES if case.name in (options.cases or names)]
    if unknown := set(options.cases) - set(names):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if any(case.cuda11 for case in cases) and not (options.mirror and (options.mirror / MANIFEST).exists()):
        parser.error(f"the cases for torch 1.13.1 need --mirror, a folder with {MANIFEST}")

    with serving(options.mirror) if options.mirror else contextlib.nullcontext() as mirror:
        results = [run(case, environment_for(case, options.envs.resolve()), mirror) for case in cases]
    print("| torch | Python | Machine | fatwood installed | Built with | Result |\n|---|---|---|---|---|---|")
    print("\n".join(row for _, row in results))
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
