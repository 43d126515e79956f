"""Builds exactly the text that `load_inline` was given, although all callers with one name write to the same files."""

from __future__ import annotations

import hashlib
import inspect
import os
import sys
import threading
from typing import Any, Callable

from ..client import BuildError
from .builder import Builder

_WITHOUT_MAYBE_WRITE = ("1.", "2.0.")  # These releases of torch have no `_maybe_write`.


class InlineSources:
    """Remembers what each thread's `load_inline` wrote, in order to notice when another caller overwrites it."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._thread = threading.local()
        write = getattr(builder.module, "_maybe_write", None)

        def maybe_write(filename: str, new_content: str) -> None:
            assert write is not None
            write(filename, new_content)
            vars(self._thread)[os.path.abspath(filename)] = new_content

        builder.replace("_maybe_write", maybe_write)

    def build(self, sources: list[str], build: Callable[[list[str]], Any]) -> Any:
        """Call `build` with the sources. If another caller overwrites them before it ends, call it again with copies."""
        written = self._take_texts()
        texts = {path: written[os.path.abspath(path)] for path in sources if os.path.abspath(path) in written}
        before = [_file_identity(path) for path in texts]
        if all(_has_content(path, text) for path, text in texts.items()):
            try:
                result = build(sources)
                if before == [_file_identity(path) for path in texts]:
                    return result
            except BuildError:
                if before == [_file_identity(path) for path in texts]:
                    raise
        return build([_copy(path, texts[path]) if path in texts else path for path in sources])

    def _take_texts(self) -> dict[str, str]:
        """Return what this thread has written since its last build, by path."""
        texts = dict(vars(self._thread))
        vars(self._thread).clear()
        if not sys.modules["torch"].__version__.startswith(_WITHOUT_MAYBE_WRITE):
            return texts
        frame = inspect.currentframe()
        while frame and frame.f_code is not self._builder.original["load_inline"].__code__:
            frame = frame.f_back
        names = frame.f_locals if frame else {}
        for kind in ("cpp", "cuda"):
            if f"{kind}_source_path" in names:
                texts[os.path.abspath(names[f"{kind}_source_path"])] = "\n".join(names[f"{kind}_sources"])
        return texts


def _file_identity(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _has_content(path: str, text: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read() in (_encoded(text), _encoded(text.replace("\n", os.linesep)))
    except OSError:
        return False


def _copy(path: str, text: str) -> str:
    """Write the text to a file beside `path`, and return it. Its name has the text's digest, so it never changes."""
    folder, name = os.path.split(path)
    stem, suffix = os.path.splitext(name)
    copy = os.path.join(folder, f".{stem}.{hashlib.sha256(_encoded(text)).hexdigest()[:20]}{suffix}")
    if not _has_content(copy, text):
        draft = os.path.join(folder, f".{os.urandom(6).hex()}.draft")
        with open(draft, "wb") as file:
            file.write(_encoded(text))
        os.replace(draft, copy)
    return copy
