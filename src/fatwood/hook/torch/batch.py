"""Turns the compiles and links that setuptools asks for into build requests."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from typing import Any, Iterator

from ..client import BuildError
from .builder import Builder
from .setuptools_flags import (
    inherits_debug_flag,
    is_program,
    library_name,
    read_link,
    spelled_out,
    unquote,
    without_build_environment,
)


@contextlib.contextmanager
def as_setuptools_error() -> Iterator[None]:
    """Make a `BuildError` a `CompileError` too, which setuptools prints briefly and allows in an optional extension."""
    try:
        yield
    except BuildError as error:
        bases = (BuildError, sys.modules["distutils.errors"].CompileError)
        raise type("BuildError", bases, {"__module__": "fatwood"})(str(error)) from None


class Batch:
    """The requests for a package's extensions, collected so that the engine can run all their steps on one schedule."""

    def __init__(self, builder: Builder, command: Any, may_defer: bool) -> None:
        self._builder = builder
        self._command = command
        self._may_defer = may_defer
        self._with_ninja: bool = command.use_ninja
        self._pending: list[dict[str, Any]] = []
        self._compiles: list[dict[str, Any]] | None = None  # These belong to the current extension.

    @contextlib.contextmanager
    def extension(self, extension: Any) -> Iterator[None]:
        """Record the compile and the link that setuptools asks for within this block, and queue them as one request."""
        compiler = self._command.compiler
        links: list[list[str]] = []
        compiles = self._compiles = []

        def record_link(words: list[Any], **_: Any) -> None:
            links.append(spelled_out([os.fspath(word) for word in words]))

        before = {name: vars(compiler).get(name) for name in ("spawn", "call")}  # Newer setuptools uses `call`.
        vars(compiler).update(spawn=record_link, call=record_link)
        try:
            yield
        finally:
            self._compiles = None
            for name, value in before.items():
                if value is None:
                    del vars(compiler)[name]
                else:
                    setattr(compiler, name, value)
        (request,) = compiles
        flags, output = read_link(links[-1], request.pop("objects"))
        alone = not self._may_defer or getattr(extension, "optional", False)
        with as_setuptools_error():
            if alone or self._links_to_pending(flags):
                self.run()
            self._pending.append(
                {**request, "name": extension.name, "kind": "library", "link_flags": flags, "output": output}
            )
            if alone:
                self.run()

    def _links_to_pending(self, link_flags: list[str]) -> bool:
        linked = set(map(library_name, link_flags))
        return any(library_name(request["output"]) in linked for request in self._pending)

    def compile(self, call: Any) -> None:
        """Record a call of torch's `_write_ninja_file_and_compile_objects`. Outside an extension, build it at once."""
        recording = self._builder.recording
        assert recording is not None
        project, build = os.getcwd(), call["build_directory"]
        sources = [os.path.abspath(source) for source in call["sources"]]

        def words(name: str) -> list[str]:
            return unquote(call.get(name), self._with_ninja)

        cxx_flags = list(itertools.dropwhile(is_program, words("cflags"))) + words("post_cflags")
        cuda_flags = words("cuda_cflags") + words("cuda_post_cflags")
        request = self._builder.request(
            recording,
            sources=[{"path": path, "language": self._language(path)} for path in sources],
            cxx_flags=without_build_environment(cxx_flags),
            cuda_flags=without_build_environment(cuda_flags),
            dlink_flags=words("cuda_dlink_post_cflags"),
            jit=False,
            inherits_debug_flag=inherits_debug_flag(cxx_flags),
            with_cuda=bool(call["with_cuda"]),
            # Relative paths in flags start from the build folder under ninja, and from the project without it.
            directories=[project, build],
            verbose=False,
        )
        if self._compiles is not None:
            self._compiles.append({**request, "objects": list(call["objects"])})
            return
        # The project calls the compiler itself, and expects the objects.
        self._builder.build(
            [
                {**request, "name": os.path.basename(output), "kind": "object", "sources": [source], "output": output}
                for source, output in zip(request["sources"], call["objects"])
            ]
        )

    def _language(self, path: str) -> str:
        if self._builder.module._is_cuda_file(path):
            return "cuda"
        return "c" if path.endswith(".c") and not self._with_ninja else "c++"

    def run(self) -> None:
        """Build the queued requests."""
        pending, self._pending = self._pending, []
        if pending:
            self._builder.build(pending)
