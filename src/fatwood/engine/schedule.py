"""One schedule for all the extensions that the cache doesn't have: the longest compile first."""

from __future__ import annotations

import contextlib
import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait

from fatwood import console
from fatwood.cache.inputs import Inputs
from fatwood.cache.store import Store
from fatwood.engine.compile import Compilation
from fatwood.engine.editors import write_compile_commands
from fatwood.engine.extension import Extension
from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import Object
from fatwood.engine.order import BuildFailure, Order, Result, blamed_on
from fatwood.engine.prepare import Prepared, prepare
from fatwood.engine.workshop import Workshop
from fatwood.execute.scratch import scratch_folder
from fatwood.toolchain.mend import mend


@contextlib.contextmanager
def _few_collections() -> Iterator[None]:
    """Planning makes many small objects, and in the user's Python each full collection walks all of torch's too."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 200_000), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_few_collections()
def build_all(orders: Sequence[Order], store: Store, may_mend: bool = True) -> dict[Order, Result]:
    """With `may_mend`, a compiler of the store that crashes because it is damaged is installed again."""
    inputs = Inputs()
    prepared = []
    for order in orders:
        with blamed_on(order.request.name):
            prepared.append(prepare(order, inputs))
    try:
        return _build_prepared(prepared, store, inputs)
    except BuildFailure as failure:
        with blamed_on(orders[0].request.name):
            if not (
                may_mend and any(mend(item.toolchain, item.order.target.python, str(failure)) for item in prepared)
            ):
                raise
    return build_all(orders, store, may_mend=False)


def _build_prepared(prepared: Sequence[Prepared], store: Store, inputs: Inputs) -> dict[Order, Result]:
    orders = [item.order for item in prepared]
    inputs.begin()
    with (
        blamed_on(orders[0].request.name),
        scratch_folder() as scratch,
    ):
        workshop = Workshop(orders[0].target, store, inputs, scratch)
        extensions = [Extension(item, workshop) for item in prepared]
        for extension in extensions:
            write_compile_commands(extension.prepared)
            for label, text in extension.heading():
                console.detail(label, text) if label else console.say(text)
        with console.progress(sum(len(extension.compilations) for extension in extensions)) as update:
            return dict(zip(orders, _Schedule(workshop, update).run(extensions), strict=True))


class _Schedule:
    def __init__(self, workshop: Workshop, update: Callable[[int, str], None]) -> None:
        self._workshop = workshop
        self._update = update
        self._lock = threading.Lock()
        self._running: list[str] = []
        self._done = 0
        # One more than can run, so that the next compile is planned while the cores are busy.
        self._pool = ThreadPoolExecutor(workshop.runner.jobs + 1)

    def run(self, extensions: Sequence[Extension]) -> list[Result]:
        with self._pool, ThreadPoolExecutor(len(extensions)) as finishers:
            try:
                objects = self._start(extensions)
                results = [finishers.submit(self._finish, extension, objects) for extension in extensions]
                futures: list[Future[Object] | Future[Result]] = [*objects.values(), *results]
                while futures:  # on Windows, Ctrl-C gets through only between waits
                    done, waiting = wait(futures, timeout=0.2, return_when=FIRST_EXCEPTION)  # type: ignore[misc]
                    for future in done:
                        future.result()
                    futures = [future for future in futures if future in waiting]
                return [result.result() for result in results]
            finally:
                self._workshop.runner.stop()
                self._pool.shutdown(wait=False, cancel_futures=True)
                self._workshop.beside.shutdown(cancel_futures=True)

    def _start(self, extensions: Sequence[Extension]) -> dict[Compilation, Future[Object]]:
        owners = {compilation: extension for extension in extensions for compilation in extension.compilations}
        self._workshop.unfinished.update(owners)
        longest_first = sorted(owners, key=lambda compilation: -compilation.weight)
        return {item: self._pool.submit(self._compile, owners[item], item) for item in longest_first}

    def _finish(self, extension: Extension, objects: dict[Compilation, Future[Object]]) -> Result:
        def compile_again(compilations: Sequence[Compilation]) -> list[Object]:
            self._workshop.unfinished.update(compilations)
            return list(self._pool.map(lambda compilation: self._compile(extension, compilation), compilations))

        made = [objects[compilation].result() for compilation in extension.compilations]
        with self._reporting(extension):
            return extension.finish(made, compile_again)

    def _compile(self, extension: Extension, compilation: Compilation) -> Object:
        name = os.path.basename(compilation.unit.source)
        self._show(lambda: self._running.append(name))
        with self._reporting(extension):
            made = compilation.run()
        self._done += 1
        self._workshop.unfinished.remove(compilation)
        self._show(lambda: self._running.remove(name))
        if extension.prepared.order.verbose:
            headers = " with precompiled headers" * made.precompiled
            how = f"{made.seconds:.1f} s{headers}, since {made.why}" if made.why else "from the cache"
            console.detail(made.way, f"{name}: {how}" + f" ({made.reason})" * bool(made.reason))
            if made.printed.strip():
                console.relay(made.printed)
        return made

    def _show(self, change: Callable[[], None]) -> None:
        with self._lock:
            change()
            self._update(self._done, " ".join(self._running[:3]))

    @contextlib.contextmanager
    def _reporting(self, extension: Extension) -> Iterator[None]:
        with blamed_on(extension.name):
            try:
                yield
            except StepFailed as failure:
                lines = [*extension.heading(), *(("repair", text) for text in extension.show_repairs())]
                preamble = "".join(f"{label or 'fatwood'}: {text}\n" for label, text in lines)
                logs, key = self._workshop.store.logs, extension.prepared.order.key
                raise failure.as_error(extension.name, preamble, logs, key) from None
