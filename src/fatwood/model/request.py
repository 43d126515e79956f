"""One build as the hook asks for it. With the target, this is all that crosses from the user's Python to ours."""

from __future__ import annotations

from typing import Any, Literal

from fatwood.util.frozen import frozen

Language = Literal["c", "c++", "cuda"]
Flags = tuple[str, ...]


@frozen
class Source:
    path: str
    language: Language


@frozen
class Request:
    name: str
    kind: Literal["library", "executable", "object"]
    sources: tuple[Source, ...]
    output: str
    directories: tuple[str, ...]  # where relative paths in the flags may start; the steps run in the first
    jit: bool = False  # from `load`: the flags are shell text, and the result is about to be loaded
    cxx_flags: Flags = ()
    cuda_flags: Flags = ()
    dlink_flags: Flags = ()  # for a device link; none without one
    link_flags: Flags = ()
    with_cuda: bool = False
    inherits_debug_flag: bool = False  # `-g` is in the C++ flags only because Python was built with it
    always_add_archs: bool = False  # this torch adds its architectures even where the flags name some
    offered_cuda_homes: tuple[str, ...] = ()  # what the hook said CUDA_HOME is; flags may have been made from it
    cuda_home: str | None = None  # what the project said it is
    ccbin: str | None = None  # the host compiler that the nvcc flags named, once they have been tidied
    verbose: bool = False


def request_from_json(data: dict[str, Any]) -> Request:
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in data.items()}
    fields["sources"] = tuple(Source(**source) for source in data["sources"])
    return Request(**fields)
