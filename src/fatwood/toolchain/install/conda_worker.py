"""Solves and installs one request from `conda.py`.

It prints `size N`, and then `done N` as the bytes arrive. If it fails, it prints the error.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import rattler
from rattler.install import InstallerReporter

_TIMEOUT = 600  # These seconds are for one HTTP request, from start to end.
_REPORT_EVERY_BYTES = 500_000


class _Progress(InstallerReporter):
    def __init__(self) -> None:
        self.received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        if progress != total and progress - self.received.get(download_idx, 0) < _REPORT_EVERY_BYTES:
            return
        self.received[download_idx] = progress
        try:
            os.write(sys.stdout.fileno(), b"done %d\n" % sum(list(self.received.values())))
        except OSError:  # The parent process has been killed.
            os._exit(1)


async def _install(request: dict[str, Any]) -> None:
    client = rattler.Client.default_client(timeout=_TIMEOUT)
    records = await rattler.solve(
        [request["channel"]],
        request["specs"],
        gateway=rattler.Gateway(cache_dir=Path(request["index"]), client=client),
        platforms=[request["platform"], "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    records = [record for record in records if re.match(request["only"], record.name.normalized)]
    print("size", sum(record.size or 0 for record in records), flush=True)
    await rattler.install(
        records,
        request["prefix"],
        cache_dir=Path(request["downloads"]),
        platform=rattler.Subdir(request["platform"]),
        execute_link_scripts=False,
        client=client,
        reporter=_Progress(),  # type: ignore[abstract]  # Its other methods do nothing by default.
        alternative_target_prefix=request["destination"],
    )


def main() -> None:
    status = 0
    try:
        asyncio.run(_install(json.loads(os.environ["FATWOOD_CONDA_REQUEST"])))
    except Exception as error:  # rattler's exceptions have no common base.
        print(" ".join(str(error).split()), flush=True)
        status = 1
    os._exit(status)  # rattler's threads may still hold the interpreter, and would crash an orderly exit.
