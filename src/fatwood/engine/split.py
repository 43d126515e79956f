"""Compiles a `.cu` file as two halves, each cached by itself, and joins their objects."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from fatwood.cache.inputs import ChangedMeanwhile, merged
from fatwood.cache.sealed import digest_of
from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import GIB, Object, Objects
from fatwood.engine.piece import Piece
from fatwood.flags.options import values
from fatwood.plan.model import InDoubt, Staged
from fatwood.plan.split import host, libraries, symbols
from fatwood.plan.split.device import device_half
from fatwood.plan.split.flags import host_flags
from fatwood.plan.split.spaces import Macros
from fatwood.source.closure import Closure

_LINE_FLAGS = ("-lineinfo", "--generate-line-info")


class Split:
    """Raises InDoubt at anything unexpected, errors included: the other ways report those in nvcc's own words."""

    def __init__(self, objects: Objects, staged: Staged, closure: Closure) -> None:
        self._objects = objects
        self._staged = staged
        self._closure = closure
        self._macros = Macros(closure, values(staged.flags, "-D"))
        self.failed_key: str | None = None  # of the half that didn't compile
        toolchain = self._objects.prepared.toolchain
        assert toolchain.cuda is not None
        hosts = {(item.family, item.version, item.flags) for item in (toolchain.host, toolchain.cuda_host) if item}
        if toolchain.host.family == "msvc" or len(hosts) > 1:
            raise InDoubt("the split needs gcc or clang, and the same one for all files")
        if toolchain.cuda.launcher or any(name.startswith("NVCC_") for name in self._objects.prepared.order.variables):
            raise InDoubt("nvcc has a launcher, or flags from the environment")
        if self._closure.has_computed_include:
            raise InDoubt("it includes a file that only the preprocessor can name")
        if not any(map(self._objects.workshop.index.resolve, self._closure.outside)):
            raise InDoubt("it includes none of torch's headers")
        flags = host_flags(self._staged.flags, toolchain.cuda)
        self._half = host.host_half(self._closure, self._macros)
        self.host_piece = self._host_piece(self._half, flags)

    def run(self) -> Object:
        host_made = self._made(self.host_piece, "host")
        host_object = symbols.ObjectFile(Path(host_made.path).read_bytes())
        wanted = symbols.kernels_in_use(host_object, self._half.kernels, self._half.device_only)
        wanted |= symbols.variables_in_use(host_object, self._half.variables)

        texts, uses_lines = device_half(self._closure, self._macros, wanted.values())
        closure, unused = self._without_unused(texts, libraries.unused_by_device)
        staged = self._in_folder("device")
        staged = replace(staged, flags=(*staged.flags, *libraries.device_flags(closure.words, closure.macros)))
        piece = self._objects.plan(staged, closure, copy=True, unused_by_device=unused)
        # Without its blank lines in the key, an edit that adds lines to a launcher doesn't rerun nvcc.
        device_made = self._made(
            piece, "device", ignore_lines=not uses_lines and not set(_LINE_FLAGS) & set(self._staged.flags)
        )
        device_object = symbols.ObjectFile(Path(device_made.path).read_bytes())
        root = self._objects.prepared.order.root
        symbols.join(host_object, device_object, wanted, digest_of(root.relative(self._objects.source))[:16])
        Path(host_made.path).write_bytes(host_object.content())
        Path(device_made.path).write_bytes(device_object.content())
        return self._joined(host_made, device_made)

    def _in_folder(self, name: str) -> Staged:
        return replace(self._staged, folder=os.path.join(self._staged.folder, name))

    def _host_piece(self, half: host.HostHalf, flags: tuple[str, ...]) -> Piece:
        closure, _ = self._without_unused(half.texts, libraries.unused_by_host)
        staged = self._in_folder("host")
        first = os.path.join(staged.folder, "host_half.h")
        staged = replace(
            staged, language="c++", flags=("-include", first, *flags), files={**staged.files, first: host.PRELUDE}
        )
        piece = self._objects.plan(staged, closure, copy=True)
        if piece.shadow is None:
            raise InDoubt(piece.reason)
        index = self._objects.workshop.index
        with index.lock:
            for name in sorted(piece.shadow.needed):
                if name.endswith(".cuh") and "__global__" in index.source(name).words:
                    raise InDoubt(f"its host code uses {name}, which has kernels of its own")
        return replace(piece, first=host.PRELUDE)

    def _without_unused(
        self, texts: dict[str, str], unused_by: Callable[[Collection[str], str], libraries.Unused]
    ) -> tuple[Closure, libraries.Unused]:
        return libraries.without_unused(self._closure.with_texts(texts), self._macros, self._staged.flags, unused_by)

    def _made(self, piece: Piece, half: str, ignore_lines: bool = False) -> Object:
        objects = self._objects
        key = objects.key(piece, ignore_lines)
        with objects.workshop.object_locks[key]:
            found, why = objects.stored(key, piece)
            if found and found.way == "split":
                return found
            if found:  # the whole file's object, left here when this half failed before
                raise InDoubt(found.reason)
            outcome, made = objects.compile(piece, GIB)
            if made is None:
                self.failed_key = key
                raise InDoubt(f"its {half} half: {StepFailed(objects.source, outcome).first_line}")
            made = replace(made, way="split", why=why, reason="")
            objects.store(key, made)
            return made

    def _joined(self, host_made: Object, device_made: Object) -> Object:
        output = os.path.join(self._staged.folder, "unit.o")
        # The device half comes first: its initializer registers the kernels, which the host half's may launch.
        self._objects.join([device_made.path, host_made.path], output, "its halves")
        inputs = None
        with contextlib.suppress(ChangedMeanwhile):
            inputs = merged([host_made.inputs, device_made.inputs]) if host_made.inputs and device_made.inputs else None
        halves = {"host": host_made, "device": device_made}
        cached = [name for name, made in halves.items() if made.why is None]
        return Object(
            output,
            "split",
            inputs,
            reason=f"the {cached[0]} half from the cache" if len(cached) == 1 else "",
            why=host_made.why or device_made.why,
            seconds=host_made.seconds + device_made.seconds,
            precompiled=host_made.precompiled,
            printed=device_made.printed,
        )
