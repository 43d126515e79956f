"""Builds one batch both ways and compares the results. If they differ, it tries each of its programs alone."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fatwood.fastpath.verify.compare import differences
from fatwood.model.report import BuildReport, read_reports
from fatwood.util.errors import FatwoodError
from generator.machine import Machine
from generator.program import Program, files_of, generate
from generator.server import Server

_BUILD_SECONDS, _PROBE_SECONDS = 900, 60
_HOST_PROBE = Path(__file__).with_name("children") / "probe_host.py"

# "build": only fatwood fails. "result": a value or an exit status differs. "code": only the check sees a difference.
# "invalid": the program fails with torch's builder too, so it tests nothing.
Kind = Literal["build", "result", "code", "invalid"]


@dataclass(frozen=True)
class Failure:
    """This record describes programs that failed together, and names the folder in which they are kept."""

    kind: Kind
    seeds: list[int]
    fragments: list[str]
    lines: list[str]
    folder: Path


@dataclass
class Report:
    """A report counts what one or more batches tested, and lists their failures."""

    programs: int = 0
    failures: list[Failure] = field(default_factory=list)
    strategies: Counter[str] = field(default_factory=Counter)  # This counts files by suffix and strategy.
    fallbacks: Counter[str] = field(default_factory=Counter)  # This counts the reasons for a slower strategy.
    values: Counter[str] = field(default_factory=Counter)  # This counts the compared host and device probes.
    tested: set[str] = field(default_factory=set)  # These are the folders of the fatwood that built the programs.

    def add(self, other: Report) -> None:
        self.programs += other.programs
        self.failures += other.failures
        self.strategies += other.strategies
        self.fallbacks += other.fallbacks
        self.values += other.values
        self.tested |= other.tested


class Worker:
    """A worker tests one batch after another. With `isolates`, it retries a failing batch's programs one by one."""

    def __init__(self, machine: Machine, folder: Path, isolates: bool) -> None:
        self._machine = machine
        self._folder = folder
        self._isolates = isolates
        self._report_file = folder / f"worker-{os.getpid()}.jsonl"
        environment = {**machine.build_environment, "FATWOOD_REPORT": str(self._report_file)}
        self._builder = Server("build.py", environment, _BUILD_SECONDS)
        # Each side has its own process, since two libraries in one would share their inline variables.
        self._devices = [Server("probe_device.py", machine.probe_environment, _PROBE_SECONDS) for _ in range(2)]

    def run(self, seeds: Sequence[int]) -> Report:
        programs = [generate(seed) for seed in seeds]
        report = Report(len(programs))
        failure = self._try(programs, report)
        if failure and self._isolates and len(programs) > 1:
            alone = (self._try([program], Report(), afresh=True) for program in programs)
            report.failures = [item for item in alone if item]
        if failure and report.failures:
            shutil.rmtree(failure.folder)
        elif failure:
            report.failures.append(failure)
        return report

    def _try(self, programs: Sequence[Program], report: Report, afresh: bool = False) -> Failure | None:
        """Test the programs as one library, and keep their folder only if they fail.

        `afresh` restarts the device processes, for programs that those have loaded before.
        """
        seeds = [program.seed for program in programs]
        folder = self._folder / "_".join(["seed", *map(str, seeds)])
        shutil.rmtree(folder, ignore_errors=True)
        if afresh:
            self._stop_devices()
        kind, lines = self._compare(programs, folder, report)
        if not lines:
            shutil.rmtree(folder)
            return None
        (folder / "failure.txt").write_text("\n".join([kind, *lines, ""]))
        return Failure(kind, seeds, [name for program in programs for name in program.fragments], lines, folder)

    def _compare(self, programs: Sequence[Program], folder: Path, report: Report) -> tuple[Kind, list[str]]:
        """Build and run the programs both ways. Return a kind of failure and its lines, which are none if all is well."""
        sources, files = files_of(programs)
        for name, text in files.items():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "source" / name).write_text(text)
        plain = self._build(programs[0], sources, folder, by_torch=True)
        if "error" in plain:
            return "invalid", _error_lines(plain["error"])
        fast = self._build(programs[0], sources, folder, by_torch=False)
        builds = read_reports(self._report_file)
        self._report_file.unlink(missing_ok=True)
        if "error" in fast:
            return "build", _error_lines(fast["error"])
        report.tested.add(fast["fatwood"])
        _count_strategies(builds, report)
        expected, succeeded = self._observe(programs, plain["library"], self._devices[0])
        if not succeeded:
            return "invalid", expected[-3:]
        observed, _ = self._observe(programs, fast["library"], self._devices[1])
        report.values.update(line.partition("_")[0] for line in expected if line.startswith(("host_", "device_")))
        if observed != expected:
            pairs = itertools.zip_longest(observed, expected, fillvalue="nothing")
            return "result", [f"fatwood: {ours}; torch: {theirs}" for ours, theirs in pairs if ours != theirs]
        try:
            return "code", differences(fast["library"], plain["library"], self._machine.programs)
        except FatwoodError as error:
            return "code", [str(error)]

    def _build(self, program: Program, sources: list[str], folder: Path, by_torch: bool) -> dict[str, Any]:
        settings, machine, side = program.settings, self._machine, "torch" if by_torch else "fatwood"
        (folder / side).mkdir()
        includes = machine.include_flags if by_torch and settings.cuda else ()
        arguments = {
            "name": folder.name,
            "sources": [str(folder / "source" / name) for name in sources],
            "extra_cflags": [*settings.flags],
            "extra_cuda_cflags": [*settings.flags, *settings.nvcc_flags, *includes],
            # Most programs then need none of torch's libraries, which take a second to load.
            "extra_ldflags": ["-Wl,--as-needed", *(machine.link_flags if by_torch else ())],
            "build_directory": str(folder / side),
        }
        answer = self._builder.ask(by_torch=by_torch, cuda_home=machine.cuda_home, arguments=arguments)
        (folder / f"{side}.log").write_text(f"{arguments}\n{answer.get('notices', '')}{answer.get('error', '')}\n")
        return answer

    def _observe(self, programs: Sequence[Program], library: str, device: Server) -> tuple[list[str], bool]:
        """Run a library's probes, and return their output and whether they ran without an error."""
        probes = [name for program in programs for name in program.host_probes]
        command = [sys.executable, "-S", str(_HOST_PROBE), library, *probes]
        try:
            done = subprocess.run(
                command,
                env=self._machine.probe_environment,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return ["the host probes hang"], False
        lines = [
            *done.stdout.splitlines(),
            " ".join([f"exit status {done.returncode}", *done.stderr.splitlines()[-1:]]),
        ]
        probes = [name for program in programs for name in program.device_probes]
        if done.returncode != 0 or not probes or not self._machine.has_gpu:
            return lines, done.returncode == 0
        answer = device.ask(path=library, probes=probes)
        if "error" in answer:
            device.stop()  # A CUDA error may last as long as its context.
            return [*lines, answer["error"]], False
        return [*lines, *answer["lines"]], True

    def _stop_devices(self) -> None:
        for device in self._devices:
            device.stop()


def _count_strategies(builds: Sequence[BuildReport], report: Report) -> None:
    """Add to the report the strategy of each file that fatwood compiled, and the reason for each fallback."""
    for file in (file for build in builds for file in build.files):
        report.strategies[f"{Path(file.source).suffix} {file.strategy.value}"] += 1
        if file.reason:  # Generated names and paths are masked, so that reasons of one kind are counted together.
            report.fallbacks[re.sub(r"\S*[pP]\d+[a-cA-C]\S*|\S*/\S+", "…", file.reason)[:150]] += 1


def _error_lines(text: str) -> list[str]:
    lines = [line[:400] for line in text.splitlines()]
    return [line for line in lines if re.search(r"\berror\b", line)][:5] or lines[-5:]
