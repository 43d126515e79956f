"""Installs eleven source releases unchanged with no GPU in sight, checks their binaries, and prints a table.

docs/conformance.md has the method and the last results. Linux only.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from fatwood import toolchain
from fatwood.binary.fatbin import device_code
from fatwood.commands.install.environment import Environment, survey
from fatwood.commands.install.programs import pip_command
from fatwood.fastpath.verify.compare import differences
from fatwood.fastpath.verify.programs import find_programs
from fatwood.toolchain.discover.python import find_python, probe_python
from fatwood.util.errors import FatwoodError, UsageError

TORCH = "2.14.1"

# Smallest first: the version, and the variables by which the project's own instructions choose what to build.
RELEASES: dict[str, tuple[str, dict[str, str]]] = {
    "torchsort": ("0.1.10", {}),
    "chamferdist": ("1.0.3", {}),
    "spatial-correlation-sampler": ("0.5.0", {}),
    "diso": ("0.1.4", {}),
    "neural-renderer-pytorch": ("1.1.3", {}),
    "deepspeed": ("0.9.0", {"DS_BUILD_QUANTIZER": "1"}),
    "nerfacc": ("0.5.3", {}),
    "torch-scatter": ("2.1.2", {}),
    "torch-cluster": ("1.6.3", {}),
    "gsplat": ("1.5.3", {}),
    "mmcv-full": ("1.4.0", {"MMCV_WITH_OPS": "1"}),
}
WAYS = ("split", "slim", "plain")
_FILE_LINE = re.compile(r"^  (split|slim|plain) +\S.*?\.(cu|cpp|cc|cxx|c): (from the cache)?", re.MULTILINE)

# Each in a process of its own, since a project's CPU and CUDA libraries may register the same operators.
_IMPORT = """
import ctypes, importlib.util, os, sys, traceback, torch
for path in sys.argv[1:]:
    if os.fork() == 0:
        try:
            name = os.path.basename(path).split(".")[0]
            torch.ops.load_library(path)
            if hasattr(ctypes.CDLL(path), "PyInit_" + name):  # else it only registers operators
                spec = importlib.util.spec_from_file_location(name, path)
                spec.loader.exec_module(importlib.util.module_from_spec(spec))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    print(os.wait()[1] == 0, flush=True)
"""


@dataclass
class Row:
    name: str
    installed: bool
    seconds: float
    files: Counter[tuple[str, str]]  # by kind ("cu" or "cpp") and way
    cached: int
    libraries: int = 0
    imported: int = 0
    code: list[str] = field(default_factory=list)
    torch_seconds: float | None = None
    same: bool | None = None  # as the plain build; None if that wasn't checked
    same_bits: bool | None = None  # in the results of its operations on a GPU

    @property
    def passed(self) -> bool:
        differs = False in (self.same, self.same_bits)
        return self.installed and bool(self.code) and self.imported == self.libraries and not differs


def timed(command: Sequence[str], variables: Mapping[str, str], log: Path) -> tuple[bool, float]:
    """Whether it succeeded, and the processor seconds of it and all its children."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, env={**os.environ, **variables}, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode == 0, usage.ru_utime + usage.ru_stime


def count_files(log: str) -> tuple[Counter[tuple[str, str]], int]:
    lines = _FILE_LINE.findall(log)
    ways = Counter(("cu" if suffix == "cu" else "cpp", way) for way, suffix, _ in lines)
    return ways, sum(bool(cached) for _, _, cached in lines)


class Bench:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self._folder = folder
        self._options = options
        self._sources = ["--no-index", "--find-links", str(options.sdists.absolute())] if options.sdists else []
        self.environment = self._make_environment()
        self._variables = {
            "CUDA_VISIBLE_DEVICES": "",
            "TORCH_CUDA_ARCH_LIST": os.environ.get("TORCH_CUDA_ARCH_LIST") or "9.0",
            "MAX_JOBS": str(options.jobs),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        # Where torch was installed without bytecode, the first build would pay for making it.
        timed([self.environment.python, "-c", "import torch.utils.cpp_extension"], self._variables, Path(os.devnull))
        self._target = probe_python(self.environment.python).require_torch()
        if options.torch_builder:  # what its user would install by hand
            self._pip("install", "--upgrade", "--target", str(folder / "tools"), "setuptools<70", "wheel<0.46", "ninja")

    def _make_environment(self) -> Environment:
        """A venv. It sees the named Python's packages, or this one's if they include the right torch."""
        base = survey(find_python(self._options.python or sys.executable))
        if self._options.python and not base.torch:
            raise UsageError(f"{base.python} has no torch.")
        subprocess.run([base.python, "-m", "venv", "--without-pip", self._folder / "venv"], check=True)
        python = str(self._folder / "venv" / "bin" / "python")
        self.environment = survey(python)
        if base.torch and (self._options.python or base.torch["version"].partition("+")[0] == TORCH):
            folders = [base.torch["folder"], *(entry for entry in base.path if entry.endswith("-packages"))]
            Path(self.environment.site, "base.pth").write_text("\n".join(dict.fromkeys(folders)) + "\n")
        elif not self.environment.torch:
            self._pip("install", f"torch=={TORCH}", "numpy")
        return survey(python)

    def _pip_command(self, *words: str) -> list[str]:
        if (pip := pip_command(self.environment)) is None:
            raise FatwoodError("there is no pip.")
        return [*pip, *words, *self._sources]

    def _pip(self, *words: str) -> None:
        if subprocess.run(self._pip_command(*words, "--quiet"), stdout=sys.stderr, check=False).returncode:
            raise FatwoodError(f"pip {' '.join(words)} failed.")

    def run(self, name: str) -> Row:
        version, switches = RELEASES[name]
        release = [f"{name}=={version}", "--no-binary", name, "--no-deps"]
        log = self._folder / f"{name}.log"
        install = [sys.executable, "-m", "fatwood", "install", "--python", self.environment.python, "--force-reinstall"]
        install += [*release, *self._sources]
        variables = self._variables | switches | {"FATWOOD_VERBOSE": "1", "FATWOOD_CACHE_DIR": self._cache(name)}
        installed, seconds = timed(install, variables, log)
        row = Row(name, installed, seconds, *count_files(log.read_text(errors="replace")))
        if installed:
            self._examine(row, log)
        if self._options.torch_builder:
            row.torch_seconds = self._time_torch_builder(name, release, switches)
        if installed and (self._options.check or self._options.gpu):
            with tempfile.TemporaryDirectory(dir=self._folder) as plain:
                self._compare(row, install, variables, plain)
        verdict = "passed" if row.passed else f"FAILED, see {self._folder / name}*.log"
        print(f"{name}: {verdict} ({seconds:.0f} s)", file=sys.stderr)
        return row

    def _cache(self, name: str) -> str:
        """An empty one for each release. Only what is downloaded is shared."""
        if named := os.environ.get("FATWOOD_CACHE_DIR"):
            return named
        cache = Path(tempfile.mkdtemp(prefix=f"{name}.cache-", dir=self._folder))
        shared = self._folder / "toolchains"
        shared.mkdir(exist_ok=True)
        (cache / shared.name).symlink_to(shared)
        return str(cache)

    def _libraries(self, name: str) -> dict[str, str]:
        """The path of each, by its name within the wheel."""
        (distribution,) = importlib.metadata.distributions(name=name, path=[self.environment.site])
        return {str(file): str(file.locate()) for file in distribution.files or () if file.suffix == ".so"}

    def _compare(self, row: Row, install: Sequence[str], variables: Mapping[str, str], plain: str) -> None:
        """With the plain build, which goes into the folder `plain`. torch's builder's wheel is one."""
        log = self._folder / f"{row.name}.check.log"
        if row.torch_seconds:
            (wheel,) = (self._folder / "wheels" / row.name).glob("*.whl")
            shutil.unpack_archive(wheel, plain, "zip")
        elif not timed([*install, "--no-cache-dir", "--target", plain], {**variables, "FATWOOD_FAST": "0"}, log)[0]:
            row.same = False
            return
        programs = find_programs(self._target, cuda=True)
        pairs = ((path, os.path.join(plain, name)) for name, path in self._libraries(row.name).items())
        found = [line for ours, theirs in pairs for line in differences(ours, theirs, programs)]
        row.same = not found
        with log.open("a") as output:
            print(*found, sep="\n", file=output, flush=True)
            if self._options.gpu:
                command = [self.environment.python, "-I", str(Path(__file__).with_name("operations.py")), row.name]
                digests = [
                    subprocess.run([*command, folder], stdout=subprocess.PIPE, stderr=output, check=False).stdout
                    for folder in (self.environment.site, plain)
                ]
                print(*digests, file=output)
                row.same_bits = bool(digests[0]) and digests[0] == digests[1]

    def _examine(self, row: Row, log: Path) -> None:
        libraries = list(self._libraries(row.name).values())
        row.libraries = len(libraries)
        row.code = list(dict.fromkeys(code for library in libraries for code in device_code(library)))
        with log.open("ab") as errors:  # -I: they must import with nothing of fatwood's around
            command = [self.environment.python, "-I", "-c", _IMPORT, *libraries]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, check=False)
        row.imported = done.stdout.split().count(b"True")

    def _time_torch_builder(self, name: str, release: Sequence[str], switches: Mapping[str, str]) -> float | None:
        tools, wheels = self._folder / "tools", self._folder / "wheels" / name
        if (earlier := wheels / "seconds").exists():
            return float(earlier.read_text())
        helps = toolchain.exports(toolchain.provide(toolchain.Requirements(self._target, cuda=True)))
        path = f"{tools / 'bin'}:{helps.get('PATH', os.environ['PATH'])}"
        helps |= {"FORCE_CUDA": "1", "PYTHONPATH": str(tools), "PATH": path}
        command = self._pip_command("wheel", "-w", str(wheels), "--no-build-isolation", "--no-cache-dir", *release)
        built, seconds = timed(command, {**self._variables, **switches, **helps}, self._folder / f"{name}.torch.log")
        if built:
            earlier.write_text(f"{seconds:.1f}")
        return seconds if built else None


def table(rows: Sequence[Row], with_torch: bool) -> str:
    ways = " / ".join(WAYS)
    lines = [["Release", "Result", "Device code", "Imported", "Processor s", f".cu {ways}", f".cpp {ways}", "Cached"]]
    lines[0] += ["torch's builder, s", "Ratio"] * with_torch
    ratios = {row.name: row.torch_seconds / row.seconds for row in rows if row.passed and row.torch_seconds}
    for row in rows:
        result = "passed" if row.passed else "FAILED" if row.installed else "NOT BUILT"
        result += {None: "", True: ", same", False: ", DIFFERS"}[row.same]
        result += {None: "", True: ", same bits", False: ", NOT THE SAME BITS"}[row.same_bits]
        cells = [f"{row.name} {RELEASES[row.name][0]}", result, ", ".join(row.code) or "none"]
        cells += [f"{row.imported} of {row.libraries}", f"{row.seconds:.0f}"]
        cells += [" / ".join(str(row.files[kind, way]) for way in WAYS) for kind in ("cu", "cpp")]
        cells.append(str(row.cached) if row.files or not row.installed else "all")
        if with_torch:
            cells.append(f"{row.torch_seconds:.0f}" if row.torch_seconds else "fails")
            cells.append(f"{ratios[row.name]:.1f}" if row.name in ratios else "")
        lines.append(cells)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    text = ["| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in lines]
    text += ["", f"{sum(row.passed for row in rows)} of {len(rows)} passed."]
    if ratios:
        mean = statistics.geometric_mean(ratios.values())
        text.append(f"torch's builder takes {mean:.1f} times the processor time (geometric mean of {len(ratios)}).")
    return "\n".join(text)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these, of: {', '.join(RELEASES)}")
    parser.add_argument("--check", action="store_true", help="also build the plain way, and compare the two")
    parser.add_argument("--gpu", action="store_true", help="as --check, and run both builds on the GPU too")
    parser.add_argument("--torch-builder", action="store_true", help="also time torch's own builder")
    parser.add_argument("--jobs", type=_count, default=os.environ.get("MAX_JOBS") or os.cpu_count(), help="per project")
    parser.add_argument("--together", type=_count, default=1, help="how many projects to build at once")
    parser.add_argument("--sdists", type=Path, help="a folder of the releases and build tools, in place of an index")
    parser.add_argument("--python", help=f"use this Python and its torch, in place of torch {TORCH}")
    parser.add_argument("--folder", type=Path, help="keep the environment and the logs here")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in RELEASES]:
        parser.error(f"{unknown[0]} is none of: {', '.join(RELEASES)}")
    if options.sdists and not options.sdists.is_dir():
        parser.error(f"there is no folder {options.sdists}")
    folder = options.folder.absolute() if options.folder else Path(tempfile.mkdtemp(prefix="fatwood-conformance-"))
    try:
        bench = Bench(folder, options)
    except FatwoodError as error:
        parser.exit(error.exit_status, f"{error}\n")
    names = list(dict.fromkeys(options.names or RELEASES))
    rows: dict[str, Row] = {}
    with ThreadPoolExecutor(options.together) as pool:  # side by side, the largest must start first
        for run in as_completed([pool.submit(bench.run, name) for name in names[:: -1 if options.together > 1 else 1]]):
            rows[run.result().name] = run.result()
            results = table([rows[name] for name in names if name in rows], options.torch_builder)
            (folder / "table.md").write_text(results + "\n")  # for a run that is cut short
    print(f"torch {bench.environment.version_of('torch')}, Python {bench.environment.version}; logs in {folder}\n")
    print(results)
    return 0 if all(row.passed for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
