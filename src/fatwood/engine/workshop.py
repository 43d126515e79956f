"""What all the builds of one call share."""

from __future__ import annotations

import itertools
import os
import threading
from collections import defaultdict
from typing import TYPE_CHECKING

from fatwood.cache.inputs import Inputs
from fatwood.cache.store import Store
from fatwood.engine.launcher import Launcher
from fatwood.engine.precompiled import Headers
from fatwood.execute.runner import Runner
from fatwood.plan.slim.index import Index
from fatwood.target import Target

if TYPE_CHECKING:
    from fatwood.engine.objects import Object


class Workshop:
    def __init__(self, target: Target, store: Store, inputs: Inputs, scratch: str) -> None:
        self.store = store
        self.inputs = inputs
        self.runner = Runner()
        self.launcher = Launcher()
        self.scratch = scratch
        self.object_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self.index = Index(target.torch.include_dir, store.headers)
        self.headers = Headers(store, inputs, self.runner, self.new_folder)
        self.unfinished: set[object] = set()  # the compilations that run or wait
        self.twins: dict[str, Object] = {}
        self._numbers = itertools.count()

    def new_folder(self) -> str:
        """The name of one; it is made when a step first needs it."""
        return os.path.join(self.scratch, f"{next(self._numbers)}_")
