"""Runs a step again verbosely if it failed without a message, and adds what can be found out to its log."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from fatwood.model.steps import Step

if TYPE_CHECKING:
    from fatwood.execute.runner import StepResult

# cl prints the name of each file that it is given, and `nvcc -v` each command.
_NO_MESSAGE = re.compile(r"[^:]*\.(?:cu|c|cc|cpp|cxx|ii)|#[$ ].*", re.IGNORECASE)
_STAGE = re.compile(
    r'^#\$ "?(?:[^"=\n]*[\\/])?(cl|cudafe\+\+|cicc|ptxas|fatbinary|nvlink|gcc|[cg]\+\+|clang\+\+)\b', re.M
)
_KILLED = 137
_LITTLE_ROOM = 200 << 20
# Windows gives these exit statuses to a program that ends before it can print a message.
_STATUSES = {
    0xC0000005: "it crashed (access violation)",
    0xC0000017: "it ran out of memory",
    0xC000007B: "a DLL that it needs is damaged or 32-bit",
    0xC00000FD: "it ran out of stack",
    0xC0000135: "a DLL that it needs is missing",
    0xC0000139: "a DLL that it needs is of another version",
    0xC0000142: "a DLL that it needs failed to start",
    0xC0000409: "it aborted",
}


def is_silent(result: StepResult) -> bool:
    """Return whether the step failed without printing a message."""
    lines = filter(None, map(str.strip, result.output.splitlines()))
    return result.status not in (0, _KILLED) and all(map(_NO_MESSAGE.fullmatch, lines))


def run_again(result: StepResult, run: Callable[[Step], StepResult]) -> StepResult:
    """Run a silent step again. It may succeed this time, as when a virus scanner held a file."""
    step = result.step
    is_nvcc = any(os.path.basename(word).lower() in ("nvcc", "nvcc.exe") for word in step.argv)
    again = run(replace(step, argv=(*step.argv, "-v")) if is_nvcc else step)
    if not is_silent(again):
        return again._replace(step=step, output=again.output if again.status else result.output)
    meaning = _STATUSES.get(again.status)
    facts = [
        f"The exit status was {again.status:#x}: {meaning}." if meaning else f"The exit status was {again.status}."
    ]
    if stages := _STAGE.findall(again.output):
        facts.append(f"Run again with -v, nvcc stopped in {stages[-1]}.")
    elif is_nvcc:
        facts.append("Run again with -v, nvcc stopped before its first stage, where it tries the host compiler.")
    facts.append(_check_temporary_folder(os.path.dirname(step.output)))
    return result._replace(second_try=again.output + " ".join(facts))


def _check_temporary_folder(folder: str) -> str:
    """Return a sentence on whether the step's folder, which holds its temporary files, may be the cause."""
    variables = "TMP and TEMP" if os.name == "nt" else "TMPDIR"
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"\0")
            file.flush()
        free = shutil.disk_usage(folder).free
    except OSError as error:
        return f"{variables} named {folder}, which can't be written ({error.strerror})."
    if free < _LITTLE_ROOM:
        return f"{variables} named {folder}, which has only {free >> 20} MB free."
    return f"{variables} named a folder that can be written and has room, so that is not the cause."
