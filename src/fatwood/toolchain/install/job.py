"""What all sources of packages share: the folder to fill, the announcement, and the way to run an installer."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Python
from fatwood.toolchain.install.failure import InstallFailure, classify_failure
from fatwood.util import console

_ROOM_PER_BYTE = 4  # The archive and its contents lie side by side for a moment.


@dataclass(frozen=True)
class InstallJob:
    """One attempt to install one package."""

    label: str  # The name of the package in messages, such as "CUDA 13.0".
    python: Python  # The package is for the platform of this Python.
    scratch: Path  # An empty folder on the store's disk, which is deleted afterwards.
    destination: Path  # The folder to which the result will be moved.

    def announce(self, source: str, size: int, exact: bool, room: int | None = None) -> None:
        """Tell the user what is about to be downloaded, or raise InstallFailure if the disk has no room for it.

        `room` is the space that the install needs. By default, that is enough to unpack the whole download.
        """
        free, needed = shutil.disk_usage(self.scratch).free, room or size * _ROOM_PER_BYTE
        if free < needed:
            detail = f"it needs about {_megabytes(needed)}, and {self.destination.parent} has {_megabytes(free)} free"
            raise InstallFailure(self.label, "disk", detail)
        about = "" if exact else "about "
        console.say(f"installing {self.label} from {source} ({about}{_megabytes(size)}) into {self.destination}")

    def run(self, command: Sequence[str], on_line: Callable[[str], bool], mirror_hint: str, **variables: str) -> None:
        """Run an installer with the added `variables`, and raise InstallFailure if it fails.

        `on_line` gets each line of output and returns whether the line reports progress. The other lines explain a
        failure.
        """
        # PYTHONPATH may hold fatwood's hook, which would treat this pip as one that builds the user's project.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        environment.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.scratch)), **variables)
        output = []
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
                output = [line for line in process.stdout or () if not on_line(line.strip())]
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            raise classify_failure(self.label, "".join(output) or f"exit status {process.returncode}", mirror_hint)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e6:.1f} MB"
