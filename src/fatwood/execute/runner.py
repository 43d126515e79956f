"""Runs steps for any number of threads, letting only as many start as fit."""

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
    from fatwood.execute.windows import Tree
else:
    from fatwood.execute.posix import Tree

ALL_MEMORY = 1 << 60  # for a step that must run alone


class Stopped(Exception):
    """The build was given up while the step waited or ran."""


class StepResult(NamedTuple):
    step: Step
    status: int
    printed: str
    seconds: float
    second_try: str = ""  # of a step that failed in silence: its verbose output, and a last line of what is known


class CommandRunner(Protocol):
    """What a build needs of a runner. A test can pass one that runs no compiler."""

    jobs: int  # How many steps may run at once.
    memory: int  # How many bytes they may need together.

    def run(self, step: Step, directory: str, memory: int) -> StepResult:
        """Run a step in that folder when there is room for it. `memory` is its expected peak, in bytes."""

    def stop(self) -> None:
        """Kill the steps that run. They, and all later ones, raise Stopped."""


class Runner:
    def __init__(self, environment: Environment) -> None:
        self._inherited = environment.variables
        self.jobs = limits.jobs(environment.variables)
        self.memory = limits.memory(environment.variables)
        self._changed = threading.Condition()
        self._tickets = itertools.count()
        self._queue: list[int] = []
        self._claims: list[int] = []  # the memory of each running step
        self._trees: set[Tree] = set()
        self._stopped = False

    def run(self, step: Step, directory: str, memory: int) -> StepResult:
        outcome = self._run(step, directory, memory)
        return run_again(outcome, lambda again: self._run(again, directory, memory)) if is_silent(outcome) else outcome

    def _run(self, step: Step, directory: str, memory: int) -> StepResult:
        folder = os.path.dirname(step.output)
        _write_files(step, folder)
        # The compilers' temporary files then go with the build's, also after a kill.
        environment = {**self._inherited, "TMPDIR": folder, **step.environment}
        with self._turn(memory):
            started = time.monotonic()
            with self._changed:
                self._check()
                tree = Tree(step.argv, directory if os.path.isdir(directory) else folder, environment)
                self._trees.add(tree)
            status, printed = tree.wait()
            with self._changed:
                self._trees.remove(tree)
                self._check()
            return StepResult(step, status, printed.decode("utf-8", "surrogateescape"), time.monotonic() - started)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            for tree in self._trees:
                tree.kill()
            self._changed.notify_all()

    def _check(self) -> None:
        if self._stopped:
            raise Stopped

    @contextlib.contextmanager
    def _turn(self, memory: int) -> Iterator[None]:
        """First come, first served, so that a large step isn't starved by small ones."""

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
