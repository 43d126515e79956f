"""Finds the folders that a step searches although none of its own words names them."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable

from fatwood.engine.order import Order
from fatwood.flags.options import include_folders, values
from fatwood.request import Flags
from fatwood.toolchain.model import Compiler

# Only the compiler knows where these options make it look.
_RELOCATING = re.compile(r"--sysroot|-isysroot|-iprefix|-iwithprefix(?:before)?|-B|--?specs|--gcc-toolchain|-stdlib")
_HEADER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")


def header_folders(order: Order, words: Flags, host: Compiler) -> list[str]:
    """`words` are a compile's options, spelled out."""
    folders = [part for folder in include_folders(words) for part in {folder, *folder.split(",")}]
    if output := _ask(order, host, words, "-E", "-v", "-x", "c++", os.devnull):
        folders += re.findall(r'(?m)^ignoring nonexistent directory "(.*)"$', output)
        for listed in re.findall(r"(?ms)search starts here:\n(.*?)^End of search", output):
            folders += re.findall(r"(?m)^ (.+)$", listed)
    # The assembler looks in its working folder first, and an empty entry of a variable names that too.
    return [*_absolute(order, [*folders, *_entries(order, *_HEADER_VARIABLES)]), _working_folder(order)]


def library_folders(order: Order, words: Flags, host: Compiler) -> list[str]:
    listed = re.search(r"(?m)^libraries: =?(.*)$", _ask(order, host, words, "-print-search-dirs"))
    folders = [*values(words, "-L"), *(listed[1].split(":") if listed else ()), *_entries(order, "LIBRARY_PATH")]
    return [*_absolute(order, folders), _working_folder(order)]  # The linker looks there for a script's inputs.


def _entries(order: Order, *variables: str) -> list[str]:
    """A relative one starts in the step's folder, which need not be this process's."""
    return [entry for name in variables for entry in order.variables.get(name, "").split(os.pathsep)]


def _working_folder(order: Order) -> str:
    """With the dot, it is no prefix of the files that lie in it, so that their names aren't looked for elsewhere."""
    return os.path.join(order.request.directories[0], os.curdir)


def _absolute(order: Order, folders: Iterable[str]) -> list[str]:
    """The compiler may list a file with its folder's own spelling, or with a tidier one."""
    paths = [os.path.join(order.request.directories[0], folder) for folder in folders if folder]
    return list(dict.fromkeys(path for spelled in paths for path in (spelled, os.path.normpath(spelled))))


def _ask(order: Order, host: Compiler, words: Flags, *action: str) -> str:
    options: list[str] = []
    for index, word in enumerate(words):
        if _RELOCATING.match(word):
            options += words[index : index + (2 if _RELOCATING.fullmatch(word) else 1)]
    if options and host.family != "msvc":
        with contextlib.suppress(OSError):
            done = subprocess.run(
                [host.cxx, *host.flags, *options, *action],
                cwd=order.request.directories[0],
                env={**os.environ, "LANGUAGE": "C"},
                capture_output=True,
                check=False,
            )
            return os.fsdecode(done.stdout + done.stderr)
    return ""
