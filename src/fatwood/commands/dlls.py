"""Finds the DLLs that a built library needs and that Python's own search misses."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from fatwood import toolchain
from fatwood.binary.library import read_library
from fatwood.model.flags.msvc import common_spelling, windows_words
from fatwood.model.target import Target
from fatwood.toolchain.model import Requirements
from fatwood.util.errors import FatwoodError

# These paths lead from a folder of import libraries, such as lib or lib/x64, to the folder of their DLLs.
_BESIDE = (".", "../bin", "../../bin", "../../bin/x64", "../../bin/x86_64")


def dll_folders(target: Target, path: str, link_flags: list[str]) -> list[str]:
    """Return the folders of the missing DLLs. The search tries the link's folders, the toolkit's, and then PATH."""
    system = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
    searched = [os.path.dirname(path), os.path.join(target.torch.root, "lib"), target.python.base_prefix, system]
    places = [*_near_libraries(target, link_flags, os.path.dirname(path)), *os.environ["PATH"].split(os.pathsep)]
    found: dict[str, str] = {}
    pending = [path]
    while pending:
        for name in map(str.lower, _needed(pending.pop())):
            if name not in found and not name.startswith("api-ms-") and not _first_with(name, searched):
                found[name] = _first_with(name, places)
                if found[name]:
                    pending.append(os.path.join(found[name], name))
    return list(dict.fromkeys(filter(None, found.values())))


def _near_libraries(target: Target, link_flags: list[str], build_folder: str) -> Iterator[str]:
    flags = common_spelling(windows_words(f'"{flag}"' if " " in flag else flag for flag in link_flags), "link")
    folders = [*flags.values("-L"), *(os.path.dirname(flag) for flag in flags if flag.lower().endswith(".lib"))]
    installed = toolchain.find(Requirements(target, cuda=True)) if target.torch.cuda else None
    folders += installed.cuda.library_dirs if installed and installed.cuda else ()
    return (os.path.normpath(os.path.join(build_folder, folder, step)) for folder in folders for step in _BESIDE)


def _needed(path: str) -> Iterable[str]:
    try:
        return read_library(Path(path)).needed
    except FatwoodError:  # The damage is explained when the load fails again.
        return ()


def _first_with(name: str, folders: Iterable[str]) -> str:
    return next(
        (folder for folder in folders if os.path.isabs(folder) and os.path.isfile(os.path.join(folder, name))), ""
    )
