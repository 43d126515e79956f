"""Which of torch's headers a file can take precompiled, and the flags under which projects can share them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from fatwood.flags.options import INCLUDE_FOLDERS, Option, values, without
from fatwood.plan.divide import PYBIND
from fatwood.plan.model import Staged
from fatwood.plan.slim.catalogue import is_umbrella
from fatwood.plan.slim.index import Index
from fatwood.plan.slim.shadow import Shadow
from fatwood.plan.stage import PRELUDE
from fatwood.request import Flags
from fatwood.source.closure import Closure
from fatwood.source.opening import Opening

_TENSOR, _BINDINGS = "ATen/core/Tensor.h", "torch/csrc/utils/pybind.h"
_REGISTRATION = ("ATen/core/op_registration/op_registration.h", "torch/library.h")
# The costly ones, each after those that it may include. Few combinations mean more sharing.
_CANDIDATES = (_TENSOR, "ATen/core/ivalue.h", *_REGISTRATION, _BINDINGS)
# What the skeletons of the other headers bring in. They declare nothing outside std.
_STANDARD = (
    *("algorithm", "chrono", "condition_variable", "deque", "functional", "iomanip", "iostream", "list", "map"),
    *("mutex", "numeric", "queue", "set", "shared_mutex", "sstream", "thread", "unordered_map", "unordered_set"),
)
# Macros that torch's or the system's headers may test. gcc itself sets a precompiled header aside if it used another.
_CONFIGURES = re.compile(
    r"_|NDEBUG|Py|PY|(?!TORCH_EXTENSION_NAME)TORCH|C10|AT_|CAFFE2|USE_|CUDA_(?!HAS_FP16)|THRUST|CCCL|NV"
)


class Precompiled(NamedTuple):
    text: str
    flags: Flags
    divided: tuple[str, ...]  # the headers whose functions are compiled once, into an object

    @property
    def defined_by(self) -> list[str]:
        """Those of them that include the others."""
        return [name for name in (*_REGISTRATION, PYBIND) if name in self.divided]


def precompiled_for(
    staged: Staged,
    closure: Closure,
    opening: Opening,
    shadow: Shadow,
    index: Index,
    is_foreign: Callable[[str], bool],
    first: str = "",
) -> list[Precompiled]:
    """The fullest first, and each lesser one after it. `first` is text that the file is compiled after in any case."""
    preludes = [file for path, file in closure.files.items() if path in staged.files and path.endswith(PRELUDE)]
    if len(values(staged.flags, "-include", "-imacros")) > bool(first) + len(preludes):
        return []
    if any(_CONFIGURES.match(name) for file in preludes for name in file.macros if not name.startswith("AT_")):
        return []
    with index.lock:
        reached = index.reachable(filter(None, map(index.resolve, opening.includes)))
        wanted = {name: index.reachable([name]) for name in _CANDIDATES if name in shadow.needed and name in reached}
    # An umbrella differs from file to file, so a header that leads to one can't be shared.
    wanted = {name: below for name, below in wanted.items() if not any(map(is_umbrella, below))}

    def is_projects(item: Option) -> bool:
        if item.name in INCLUDE_FOLDERS:
            return not is_foreign(item.value)
        return (
            item.name == "-include"
            or (item.name.startswith(("-W", "-w")) and "," not in item.name)
            or (item.name in ("-D", "-U") and not _CONFIGURES.match(item.value))
        )

    flags, choices = (*without(staged.flags, is_projects), "-w"), []
    while wanted:
        headers = [name for name in wanted if not any(name in wanted[other] for other in wanted if other != name)]
        divided = () if any(flag.startswith("-flto") for flag in staged.flags) else _divided(wanted)
        text = first + "".join(f"#include <{name}>\n" for name in (*headers, *_STANDARD))
        choices.append(Precompiled(text, flags, divided))
        wanted.popitem()
    return choices


def _divided(wanted: Mapping[str, Collection[str]]) -> tuple[str, ...]:
    """What `Tensor` itself includes stays whole, since a project's loops call it."""
    registering = {name for header in _REGISTRATION if _TENSOR in wanted for name in wanted.get(header, ())}
    own = (name for name in registering if name.startswith(("ATen/core/", "torch/")) and name not in wanted[_TENSOR])
    return (*sorted(own), *[PYBIND] * (_BINDINGS in wanted))
