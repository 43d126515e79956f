"""Runs steps for any number of threads, and starts only as many at once as the cores and the memory allow."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from fatwood.execute import limits
from fatwood.execute.silence import is_silent, run_again
from fatwood.model.environment import Environment
from fatwood.model.steps import Step
from fatwood.util.files import write_texts

if sys.platform == "win32":
    from fatwood.execute.windows import ProcessTree
else:
    from fatwood.execute.posix import ProcessTree

ALL_MEMORY = 1 << 60  # A step that claims this much runs alone.


class Stopped(Exception):
    """The build was given up while the step waited or ran."""


class StepResult(NamedTuple):
    step: Step
    status: int
    output: str  # What the command printed, on both of its streams.
    seconds: float
    # If the step failed silently, this is a verbose run's output and a last line of what is known.
    second_try: str = ""


class CommandRunner(Protocol):
    """This is what a build needs of a runner. A test can pass one that runs no compiler."""

    jobs: int  # How many steps may run at once.
    memory: int  # How many bytes they may need together.

    def run(self, step: Step, directory: str, memory: int) -> StepResult:
        """Run a step in that folder when there is room for it. `memory` is its expected peak, in bytes."""

    def stop(self) -> None:
        """Kill the steps that run. They, and all later ones, raise Stopped."""


class Runner:
    """This implements `CommandRunner` with real processes, which inherit the given environment."""

    def __init__(self, environment: Environment) -> None:
        self._inherited = environment.variables
        self.jobs = limits.jobs(environment.variables)
        self.memory = limits.memory(environment.variables)
        self._changed = threading.Condition()
        self._tickets = itertools.count()
        self._queue: list[int] = []
        self._claims: list[int] = []  # The memory that each running step has claimed.
        self._trees: set[ProcessTree] = set()
        self._stopped = False

    def run(self, step: Step, directory: str, memory: int) -> StepResult:
        result = self._run(step, directory, memory)
        return run_again(result, lambda again: self._run(again, directory, memory)) if is_silent(result) else result

    def _run(self, step: Step, directory: str, memory: int) -> StepResult:
        folder = os.path.dirname(step.output)
        _write_files(step, folder)
        # The compilers' temporary files then go with the build's, also after a kill.
        environment = {**self._inherited, "TMPDIR": folder, **step.environment}
        with self._slot(memory):
            started = time.monotonic()
            with self._changed:
                self._raise_if_stopped()
                tree = ProcessTree(step.argv, directory if os.path.isdir(directory) else folder, environment)
                self._trees.add(tree)
            status, output = tree.wait()
            with self._changed:
                self._trees.remove(tree)
                self._raise_if_stopped()
            return StepResult(step, status, output.decode("utf-8", "surrogateescape"), time.monotonic() - started)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            for tree in self._trees:
                tree.kill()
            self._changed.notify_all()

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise Stopped

    @contextlib.contextmanager
    def _slot(self, memory: int) -> Iterator[None]:
        """Wait for a core and the memory, and hold them.

        Steps start in order, so small ones can't starve a large one.
        """

        def fits() -> bool:
            room = len(self._claims) < self.jobs and sum(self._claims) + memory <= self.memory
            return self._queue[0] == ticket and (room or not self._claims)

        with self._changed:
            ticket = next(self._tickets)
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._stopped or fits())
            self._queue.remove(ticket)
            self._claims.append(memory)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._claims.remove(memory)
                self._changed.notify_all()


def _write_files(step: Step, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    write_texts(step.files)
    for link, target in step.links.items():
        Path(link).unlink(missing_ok=True)
        os.symlink(target, link)
