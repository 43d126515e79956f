"""Compiles the sources of several extensions on one pool of threads, longest first, and finishes each when it can."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any

from fatwood.build.compile import Compilation
from fatwood.build.extension import Extension
from fatwood.build.strategies import Object
from fatwood.execute.runner import CommandRunner
from fatwood.model.report import BuildReport

_NAMES_SHOWN = 3
_POLL_SECONDS = 0.2  # On Windows, Ctrl-C gets through only between waits.

# This is given the number of sources that are done, and the names of some that are being compiled.
Progress = Callable[[int, str], None]


class Schedule:
    def __init__(self, runner: CommandRunner) -> None:
        self._runner = runner
        self._lock = threading.Lock()
        self._unfinished: set[Compilation] = set()
        self._running: list[str] = []
        self._done = 0
        # The extra thread plans the next compile while the cores are busy.
        self._pool = ThreadPoolExecutor(runner.jobs + 1)

    def unfinished(self) -> int:
        """Count the compilations that run or wait."""
        return len(self._unfinished)

    def waiting(self) -> int:
        """Count the compilations that have no core yet. It is negative if cores are idle."""
        return self.unfinished() - self._runner.jobs

    def run(self, extensions: Sequence[Extension], progress: Progress) -> list[BuildReport]:
        """Return a report for each extension. The first failure stops all steps, and is raised."""
        with self._pool, ThreadPoolExecutor(len(extensions)) as finishers:
            try:
                objects = self._submit(extensions, progress)
                reports = [finishers.submit(self._finish, extension, objects, progress) for extension in extensions]
                _wait_for([*objects.values(), *reports])
                return [report.result() for report in reports]
            finally:
                self._runner.stop()
                self._pool.shutdown(wait=False, cancel_futures=True)

    def _submit(self, extensions: Sequence[Extension], progress: Progress) -> dict[Compilation, Future[Object]]:
        owners = {compilation: extension for extension in extensions for compilation in extension.compilations}
        self._unfinished.update(owners)
        longest_first = sorted(owners, key=lambda compilation: -compilation.weight)
        return {item: self._pool.submit(self._compile, owners[item], item, progress) for item in longest_first}

    def _finish(
        self, extension: Extension, objects: dict[Compilation, Future[Object]], progress: Progress
    ) -> BuildReport:
        def results(futures: dict[Compilation, Future[Object]]) -> list[Object]:
            return [futures[compilation].result() for compilation in extension.compilations]

        return extension.finish(results(objects), lambda: results(self._submit([extension], progress)))

    def _compile(self, extension: Extension, compilation: Compilation, progress: Progress) -> Object:
        name = os.path.basename(compilation.source)
        with self._lock:
            self._running.append(name)
            progress(self._done, " ".join(self._running[:_NAMES_SHOWN]))
        made = extension.compile(compilation)
        with self._lock:
            self._done += 1
            self._unfinished.remove(compilation)
            self._running.remove(name)
            progress(self._done, " ".join(self._running[:_NAMES_SHOWN]))
        return made


def _wait_for(futures: list[Future[Any]]) -> None:
    """Raise the first exception among them as soon as there is one."""
    while futures:
        _, waiting = wait(futures, timeout=_POLL_SECONDS, return_when=FIRST_EXCEPTION)
        for future in futures:
            if future not in waiting:
                future.result()
        futures = [future for future in futures if future in waiting]
