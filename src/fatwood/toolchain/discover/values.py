"""Reading what people really put in CC, CXX, CUDA_HOME and their kin."""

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
    program: str
    launcher: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()


def paths_in(value: str) -> list[str]:
    """The paths in a value that should be one: it may be quoted, unexpanded, or appended to as PATH is."""
    if os.path.exists(value):
        return [os.path.abspath(value)]
    # A colon after a lone letter belongs to a drive.
    parts = re.split(r"[;\r\n]|(?<!^[A-Za-z])(?<![;\n\s\"'][A-Za-z]):", value)
    cleaned = (_expand(part.strip().strip(_QUOTES).strip()) for part in parts)
    return list(dict.fromkeys(os.path.abspath(part) for part in cleaned if part))


def commands_in(value: str) -> list[Command]:
    """The programs that a value may mean, in order. Several only where it was appended to as PATH is."""
    text = value.strip()
    bare = _expand(text.strip(_QUOTES))
    if not bare:
        return []
    if os.path.exists(bare):  # a path with spaces needs no quotes
        return [Command(bare)]
    words = _words(text)
    if len(words) == 1 and words[0] != text:  # the whole command was quoted
        words = _words(words[0])
    launcher = []
    while len(words) > 1 and os.path.basename(words[0]).removesuffix(".exe") in _LAUNCHERS:
        launcher.append(words.pop(0))
    # A cache that isn't installed takes nothing from the compiler behind it.
    present = tuple(filter(None, map(shutil.which, launcher)))
    first, *flags = words or [bare]
    names = [first] if os.path.exists(first) else first.split(os.pathsep)
    return [Command(_expand(name), present, tuple(flags)) for name in names if name]


def _words(text: str) -> list[str]:
    straight = text.translate(str.maketrans("“”‘’", "\"\"''"))  # as pasted from a web page
    try:
        # On Windows a backslash is part of a path.
        return shlex.split(straight.replace("\\", "\\\\") if os.name == "nt" else straight)
    except ValueError:  # a quote that is never closed
        return [word.strip(_QUOTES) for word in text.split()]


def _expand(text: str) -> str:
    return os.path.expandvars(os.path.expanduser(text))
