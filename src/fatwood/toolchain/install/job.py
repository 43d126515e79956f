"""What every source shares: the folder that it fills, the announcement, and running an installer."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Python
from fatwood.toolchain.install.failure import InstallFailure, failure_from
from fatwood.util import console

_ROOM_PER_BYTE = 4  # the archive and its contents lie side by side for a moment


@dataclass(frozen=True)
class Job:
    what: str  # as the user reads it: "CUDA 13.0"
    python: Python  # whose platform it is for
    scratch: Path  # empty, on the store's disk, and deleted afterwards
    destination: Path  # where the result will be moved to

    def announce(self, source: str, size: int, exact: bool) -> None:
        """Refuses before the download where it can't fit."""
        free, needed = shutil.disk_usage(self.scratch).free, size * _ROOM_PER_BYTE
        if free < needed:
            detail = f"it needs about {megabytes(needed)}, and {self.destination.parent} has {megabytes(free)} free"
            raise InstallFailure(self.what, "disk", detail)
        about = "" if exact else "about "
        console.say(f"installing {self.what} from {source} ({about}{megabytes(size)}) into {self.destination}")

    def run(self, command: Sequence[str], on_line: Callable[[str], bool], mirror: str, **variables: str) -> None:
        """`on_line` gets each line of output, and says whether it was meant for it rather than for an error report."""
        # PYTHONPATH may hold fatwood's hook, which would treat this pip as one that builds the user's project.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        environment.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.scratch)), **variables)
        said = []
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env={**environment, "PYTHONUNBUFFERED": "1", "NO_COLOR": "1"},
        ) as process:
            try:
                said = [line for line in process.stdout or () if not on_line(line.strip())]
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            raise failure_from(self.what, "".join(said) or f"exit status {process.returncode}", mirror)


def megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e6:.1f} MB"
