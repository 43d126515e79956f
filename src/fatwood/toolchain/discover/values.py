"""Parses what people really put in CC, CXX, CUDA_HOME and similar variables."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from dataclasses import dataclass

_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc", "buildcache", "time", "nice"}
_QUOTES = "\"'“”‘’"


@dataclass(frozen=True)
class Command:
    """A program with the launchers that precede it and the flags that follow it, as in `ccache g++ -m64`."""

    program: str
    launcher: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()


def paths_in(value: str) -> list[str]:
    """Return the paths in a value that should be one path. It may be quoted, unexpanded, or a list like PATH."""
    if os.path.exists(value):
        return [os.path.abspath(value)]
    # A colon after a lone letter belongs to a drive.
    parts = re.split(r"[;\r\n]|(?<!^[A-Za-z])(?<![;\n\s\"'][A-Za-z]):", value)
    cleaned = (_expand(part.strip().strip(_QUOTES).strip()) for part in parts)
    return list(dict.fromkeys(os.path.abspath(part) for part in cleaned if part))


def commands_in(value: str) -> list[Command]:
    """Return the commands that a value may mean, in order. There are several only if it is a list like PATH."""
    text = value.strip()
    bare = _expand(text.strip(_QUOTES))
    if not bare:
        return []
    if os.path.exists(bare):  # A path with spaces needs no quotes.
        return [Command(bare)]
    words = _words(text)
    if len(words) == 1 and words[0] != text:  # The whole command was quoted.
        words = _words(words[0])
    launcher = []
    while len(words) > 1 and os.path.basename(words[0]).removesuffix(".exe") in _LAUNCHERS:
        launcher.append(words.pop(0))
    # A launcher that isn't installed is dropped, since the compiler works without it.
    present = tuple(filter(None, map(shutil.which, launcher)))
    first, *flags = words or [bare]
    names = [first] if os.path.exists(first) else first.split(os.pathsep)
    return [Command(_expand(name), present, tuple(flags)) for name in names if name]


def _words(text: str) -> list[str]:
    straight = text.translate(str.maketrans("“”‘’", "\"\"''"))  # Web pages have typographic quotes.
    try:
        # On Windows a backslash is part of a path.
        return shlex.split(straight.replace("\\", "\\\\") if os.name == "nt" else straight)
    except ValueError:  # A quote is never closed.
        return [word.strip(_QUOTES) for word in text.split()]


def _expand(text: str) -> str:
    return os.path.expandvars(os.path.expanduser(text))
