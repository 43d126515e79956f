"""Knows torch's generated headers: three or more for each operator, and together half of all that torch includes.

These headers define no macro, and each declares only names that follow from its file's name. So they need not be read,
or even preprocessed, until one of those names is looked up.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fatwood.cxx.edits import line_marker

_FOLDER = os.path.join("ATen", "ops")
_FILE = re.compile(r"(\w+?)(?:_(?:ops|native|meta))?\.h")
_VARIANT = re.compile(r"_?(?:_symint)?(?:_outf?)?\Z")
_PYTHON_SPELLING = re.compile(r"\A__i?(\w+?)__")
_LISTS = ("Functions.h", "NativeFunctions.h")
_INCLUDE = re.compile(r"#include <ATen/ops/(\w+\.h)>")
# Library code has these as ordinary names, or calls these operators on behalf of many projects.
_COMMON = re.compile(
    r"[a-z0-9]{1,10}|(?:is|sym|set|empty|result|logical|clamp)_[a-z_]+|[a-z]+_(?:equal|grad|offset|nr|memory|tensor)"
)
# These namespaces of the C++ API wrap operators of other names: `nn::functional::pad` calls `_pad_enum`.
_API = os.path.join("torch", "csrc", "api", "include", "torch")
_API_PARTS = ("nn", "fft", "linalg", "special", "nested")
_QUALIFIED = re.compile(r"\b(?:torch|at)::(\w+)\(")
# Names in these namespaces don't follow from their headers' names.
_IRREGULAR_NAMESPACES = frozenset({"native", "meta"})


class Operators:
    """This class maps between torch's operators, their headers and the names that those declare.

    It implements `DeferredHeaders`, with an operator's name as the key.
    """

    def __init__(self, include_dir: str) -> None:
        self._include_dir = include_dir
        self._folder = os.path.join(include_dir, _FOLDER, "")
        files = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        self.names = frozenset(name.removesuffix("_ops.h") for name in files if name.endswith("_ops.h"))
        self._operator_in = functools.cache(self._find_operator_in)  # Each pass asks about the same 6,000 headers.

    def key_of(self, path: str) -> str | None:
        """Return the operator that a header belongs to, or None for any other file."""
        return self._operator_in(path[len(self._folder) :]) if path.startswith(self._folder) else None

    def _find_operator_in(self, file: str) -> str | None:
        match = _FILE.fullmatch(file)
        return next((name for name in (file[:-2], match and match[1]) if name in self.names), None)

    def keys_for(self, name: str) -> Iterator[str]:
        """Yield the operators whose headers may declare a name.

        `add_`, `add_out` and `_ops::add_Tensor` are all in the headers of `add`, and `__iand__` is in those of `and`.
        """
        if name in _IRREGULAR_NAMESPACES:
            yield from self.names
        name = _PYTHON_SPELLING.sub(r"\1", name) if name.startswith("__") else name
        while name:
            if name in self.names:
                yield name
            name = name[: max(0, name.rfind("_"))]

    def declaring(self, names: Iterable[str]) -> set[str]:
        """Return the operators whose headers declare one of the names as a function of `at`."""
        spelled = {_PYTHON_SPELLING.sub(r"\1", name) for name in names}
        return set(self.names & (spelled | {_VARIANT.sub("", name, count=1) for name in spelled}))

    def likely(self, words: frozenset[str]) -> frozenset[str] | None:
        """Return the operators that code with these words is expected to need, or None for all."""
        if not self.names or not _IRREGULAR_NAMESPACES.isdisjoint(words):
            return None
        wrapped = (self._called_in_api(part) for part in _API_PARTS if part in words)
        return frozenset(self.declaring(words)).union(filter(_COMMON.fullmatch, self.names), *wrapped)

    def _called_in_api(self, part: str) -> set[str]:
        """Return the operators that the headers of a part of torch's C++ API, such as `torch::nn`, name."""
        api = Path(self._include_dir, _API)
        headers = [*api.glob(f"{part}.h"), *api.glob(f"{part}/**/*.h")]
        return self.declaring(
            name for path in headers for name in _QUALIFIED.findall(path.read_text("utf-8", "replace"))
        )

    def lists(self, wanted: frozenset[str]) -> dict[str, str]:
        """Return the headers that include all operators, by their real paths, rewritten to include only the wanted
        ones.
        """

        def keep(include: re.Match[str]) -> str:
            operator = self._operator_in(include[1])
            return include[0] if operator is None or operator in wanted else ""

        paths = (os.path.join(self._include_dir, "ATen", name) for name in _LISTS)
        return {path: line_marker(path) + _INCLUDE.sub(keep, Path(path).read_text("utf-8")) for path in paths}
