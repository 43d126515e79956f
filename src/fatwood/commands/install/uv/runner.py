"""Runs uv once, and relays what it prints."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fatwood.commands.install.uv.call import (
    Call,
)
from fatwood.hook import notices

_FAILURE = re.compile(r"(?:\x1b\[[\d;]*m|\s)*(?:error\b|×)")


class Result(NamedTuple):
    status: int
    output: str = ""  # This is all that uv wrote to standard error.
    failure: str = ""  # This is its report of a failure, which is held back in case another attempt succeeds.


@dataclass(frozen=True)
class Runner:
    uv: str
    input_file: Path | None  # Each run reads this file as its standard input.

    def run(self, call: Call, is_silent: bool = False) -> Result:
        output: list[str] = []
        failure: list[str] = []
        with (
            open(self.input_file or os.devnull, "rb") as saved_input,
            subprocess.Popen(
                [self.uv, *call.words],
                env={**os.environ, **call.variables},
                stdin=saved_input if self.input_file else None,
                stdout=subprocess.DEVNULL if is_silent else None,
                stderr=subprocess.PIPE,
            ) as process,
        ):
            assert process.stderr is not None
            handler = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
            for line in (raw.decode(errors="replace") for raw in process.stderr):
                output.append(line)
                if failure or _FAILURE.match(line):
                    failure.append(line)
                elif not is_silent:
                    show(line)
        signal.signal(signal.SIGTERM, handler)
        status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        return Result(status, "".join(output), "".join(failure))


def show(text: str) -> None:
    """Show uv's output through the relay, so that it stays in order with the notices of the builds."""
    if text and not notices.send("line", text.rstrip("\r\n")):
        sys.stderr.write(text)
