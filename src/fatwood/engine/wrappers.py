"""Asks a compiler that is a wrapper what it would run, since a script may read any file or variable."""

from __future__ import annotations

import contextlib
import os
import re

from fatwood.cache.sealed import digest_of
from fatwood.engine.order import Order
from fatwood.flags.expansion import split_words
from fatwood.request import Flags
from fatwood.toolchain.model import Toolchain

_DRIVER = r"(?:.*-)?(?:gcc|[cg]\+\+|cc|clang(?:\+\+)?|nvcc|s?ccache)(?:-[\d.]+)?"
_ONLY_EXEC = rb'(?:\s*#.*\n)*\s*exec (/[\w/.+-]+) "\$@"\s*'
# gcc, clang and nvcc give their temporary files such names.
_TEMPORARY = r"\bcc[A-Za-z0-9]{6}(?=\.)|-[0-9a-f]{6}(?=\.\w+\"?$)|tmpxft_[0-9a-f_]+"


def commands_for(order: Order, toolchain: Toolchain, source: str | None) -> Flags:
    """Return the words of what wrappers would run for a source, or with None for the link. Most compilers give none."""
    if source not in order.wrapped:
        order.wrapped[source] = tuple(
            word
            for command in _dry_runs(order, toolchain, source)
            if _is_wrapper(command[0])
            for word in _ask(order, command)
        )
    return order.wrapped[source]


def wrappers_digest(order: Order, toolchain: Toolchain, *sources: str | None) -> str:
    """Digest the commands for those sources, or for all of them and the link."""
    steps = sources or (*(source.path for source in order.request.sources), None)
    words = [word for source in steps for word in commands_for(order, toolchain, source)]
    for place in filter(None, (order.request.directories[0], order.root.path)):
        words = [word.replace(place, "\0") for word in words]
    return digest_of(words)


def _dry_runs(order: Order, toolchain: Toolchain, source: str | None) -> list[Flags]:
    request, host = order.request, toolchain.host
    if host.family == "msvc":
        return []
    if source is None:
        return [(host.cxx, *host.flags, "-###", os.devnull, *request.link_flags, "-o", "fatwood.so")]
    action = ("-c", source, "-o", "fatwood.o")
    language = next(item.language for item in request.sources if item.path == source)
    if language != "cuda" or toolchain.cuda is None:
        return [(host.cc if language == "c" else host.cxx, *host.flags, "-###", *request.cxx_flags, *action)]
    host = toolchain.cuda_host or host
    return [
        (host.cxx, *host.flags, "-###", "-x", "c++", *action),
        (toolchain.cuda.nvcc, "-ccbin", host.cxx, *toolchain.nvcc_flags, "--dryrun", "-x", "cu", *action),
    ]


def _is_wrapper(program: str, depth: int = 0) -> bool:
    with contextlib.suppress(OSError), open(program, "rb") as file:
        text = file.read(4096)
        if not text.startswith(b"#!"):
            return not re.fullmatch(_DRIVER, os.path.basename(os.path.realpath(program)))
        only = re.fullmatch(_ONLY_EXEC, text)
        return not only or depth > 8 or _is_wrapper(os.fsdecode(only[1]), depth + 1)
    return False


def _ask(order: Order, command: Flags) -> list[str]:
    """A wrapper that shows no command gets an answer that never repeats, so nothing that it has built is used again."""
    import subprocess
    import tempfile

    directory = order.request.directories[0]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command,
            cwd=directory if os.path.isdir(directory) else None,
            env={**os.environ, "LANGUAGE": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=20,
            check=False,
        )
        # gcc and clang indent each command, and nvcc marks it. Its other marked lines set variables.
        lines = re.findall(r"(?m)^(?: |#\$ (?!\w+=))(.*)", os.fsdecode(done.stdout))
        if words := [re.sub(_TEMPORARY, "\0", word) for line in lines for word in split_words(line)]:
            scratch = os.environ.get("TMPDIR") or tempfile.gettempdir()
            return [word.replace(scratch, "").replace("\0", "*") if "\0" in word else word for word in words]
    return [os.urandom(16).hex()]
