"""What all the builds of one call share."""

from __future__ import annotations

import itertools
import os
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from fatwood.cache.inputs import Inputs
from fatwood.cache.store import Store
from fatwood.cxx.unit import Parser
from fatwood.engine.launcher import Launcher
from fatwood.engine.misses import Misses
from fatwood.execute.runner import Runner
from fatwood.fastpath.slim.operators import Operators
from fatwood.target import Target

if TYPE_CHECKING:
    from fatwood.engine.preambles import Preamble
    from fatwood.engine.precompiled import Precompiled


class Workshop:
    def __init__(self, target: Target, store: Store, inputs: Inputs, scratch: str) -> None:
        self.store = store
        self.inputs = inputs
        self.runner = Runner()
        self.launcher = Launcher()
        self.scratch = scratch
        self.object_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self.beside = ThreadPoolExecutor(self.runner.jobs)  # For the preprocessor's passes.
        self.parser = Parser()
        self.operators = Operators(target.torch.include_dir)
        self.misses = Misses(store, scratch, lambda: len(self.unfinished) - self.runner.jobs)
        self.preambles: dict[str, Preamble | None] = {}
        self.precompiled: dict[str, Precompiled | None] = {}
        self.users: Counter[str] = Counter()  # How many extensions have each source.
        self.twins: dict[str, str] = {}
        self.unfinished: set[object] = set()  # the compilations that run or wait
        self._numbers = itertools.count()

    def new_folder(self) -> str:
        """The name of one; it is made when a step first needs it."""
        return os.path.join(self.scratch, f"{next(self._numbers)}_")
