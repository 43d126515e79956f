"""Finds the folders that a step searches although none of its own words names them."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable

from fatwood.build.job import BuildJob
from fatwood.model.flags.options import Flags
from fatwood.toolchain.model import Compiler

# Only the compiler knows where these options make it look.
_RELOCATING = re.compile(r"--sysroot|-isysroot|-iprefix|-iwithprefix(?:before)?|-B|--?specs|--gcc-toolchain|-stdlib")
_HEADER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")


def header_folders(job: BuildJob, flags: Flags, host: Compiler) -> list[str]:
    """Return the folders that a compile searches for headers, given its options with the hidden ones spelled out."""
    folders = [part for folder in flags.include_folders for part in {folder, *folder.split(",")}]
    if output := _ask(job, host, flags, "-E", "-v", "-x", "c++", os.devnull):
        folders += re.findall(r'(?m)^ignoring nonexistent directory "(.*)"$', output)
        for listed in re.findall(r"(?ms)search starts here:\n(.*?)^End of search", output):
            folders += re.findall(r"(?m)^ (.+)$", listed)
    # The assembler looks in its working folder first, and an empty entry of a variable names that too.
    return [*_absolute(job, [*folders, *_entries(job, *_HEADER_VARIABLES)]), _working_folder(job)]


def library_folders(job: BuildJob, flags: Flags, host: Compiler) -> list[str]:
    """Return the folders that a link searches for libraries, given its options with the hidden ones spelled out."""
    listed = re.search(r"(?m)^libraries: =?(.*)$", _ask(job, host, flags, "-print-search-dirs"))
    folders = [*flags.values("-L"), *(listed[1].split(":") if listed else ()), *_entries(job, "LIBRARY_PATH")]
    return [*_absolute(job, folders), _working_folder(job)]  # The linker looks there for a script's inputs.


def _entries(job: BuildJob, *variables: str) -> list[str]:
    """Return the entries of path variables as they are, since a relative one starts in the step's folder."""
    return [entry for name in variables for entry in job.variables.get(name, "").split(os.pathsep)]


def _working_folder(job: BuildJob) -> str:
    """Return the step's folder with a final dot.

    It is then no prefix of the files in it, so a manifest doesn't look for their names in the other folders.
    """
    return os.path.join(job.request.directories[0], os.curdir)


def _absolute(job: BuildJob, folders: Iterable[str]) -> list[str]:
    """Return each folder's absolute path both as it is spelled and normalized, since the compiler may list either."""
    paths = [os.path.join(job.request.directories[0], folder) for folder in folders if folder]
    return list(dict.fromkeys(path for spelled in paths for path in (spelled, os.path.normpath(spelled))))


def _ask(job: BuildJob, host: Compiler, flags: Flags, *action: str) -> str:
    """Return the compiler's output for an action, if the flags move its search folders. Otherwise return ""."""
    options: list[str] = []
    for index, word in enumerate(flags):
        if _RELOCATING.match(word):
            options += flags[index : index + (2 if _RELOCATING.fullmatch(word) else 1)]
    if options and host.family != "msvc":
        with contextlib.suppress(OSError):
            done = subprocess.run(
                [host.cxx, *host.flags, *options, *action],
                cwd=job.request.directories[0],
                env={**job.environment.variables, "LANGUAGE": "C"},
                capture_output=True,
                check=False,
            )
            return os.fsdecode(done.stdout + done.stderr)
    return ""
