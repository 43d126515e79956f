"""Fits a step's command to what Windows programs can take.

This comes last, since only existing files have short names.
"""

from __future__ import annotations

import itertools
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from fatwood.model.flags.options import Flags
from fatwood.toolchain.windows import ascii_path

# A command may have 32,767 characters, but 8,191 once it passes through cmd.exe, as a wrapper's does.
_LONGEST = 8000
_PATH_WORD = re.compile(r"(-[IL]|)((?:[A-Za-z]:|\\\\).*)", re.DOTALL)
_TOOLS = ("nvcc.exe", "cl.exe", "link.exe")


def uses_code_page(argv: Sequence[str]) -> bool:
    """Return whether the command's paths pass through a code page, into nvcc or out of /showIncludes."""
    return _tool(argv)[1] == "nvcc.exe" or "/showIncludes" in argv


def fitted(argv: Sequence[str], folder: str) -> list[str]:
    """Return the command with paths that its tool can read. A long command gets a response file in `folder`."""
    index, tool = _tool(argv)
    words = [_with_ascii_path(word) for word in argv] if uses_code_page(argv) else list(argv)
    if tool not in _TOOLS or len(subprocess.list2cmdline(words)) <= _LONGEST:
        return words
    program, arguments = words[: index + 1], words[index + 1 :]
    if tool == "nvcc.exe":
        file = Path(folder, "arguments.rsp")
        # Its options file has no sure way to hold a quote, so an option with one stays on the command line.
        options = [(item, '"' in "".join(item.words)) for item in Flags(arguments).options]
        file.write_text(subprocess.list2cmdline(Flags.of(item for item, stays in options if not stays)), "utf-8")
        return [*program, "--options-file", ascii_path(str(file)), *Flags.of(item for item, stays in options if stays)]
    # cl needs an option and its value on one line, and link limits the length of a line.
    return [*program, *_in_response_files(arguments, " " if tool == "cl.exe" else "\n", folder)]


def _in_response_files(arguments: Sequence[str], separator: str, folder: str) -> Iterator[str]:
    """Yield the names of response files that hold the arguments. Such files can't be nested, so the project's stay."""
    groups = itertools.groupby(arguments, lambda word: word.startswith("@"))
    for number, (are_files, words) in enumerate(groups):
        if are_files:
            yield from words
        else:
            file = Path(folder, f"arguments{number}.rsp")
            # Without a byte order mark, cl and link read the ANSI code page.
            file.write_text(separator.join(subprocess.list2cmdline([word]) for word in words), encoding="utf-16")
            yield f"@{file}"


def _tool(argv: Sequence[str]) -> tuple[int, str]:
    """Return the index and the name of the compiler or linker in a command. A launcher may stand before it."""
    names = (os.path.basename(word).lower() for word in argv)
    return next(((index, name) for index, name in enumerate(names) if name in _TOOLS), (0, ""))


def _with_ascii_path(word: str) -> str:
    found = _PATH_WORD.fullmatch(word)
    return found[1] + ascii_path(found[2]) if found else word
