"""Gets a toolset's x64 environment from vcvarsall.bat, checks it, and caches it."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from fatwood.model.flags.msvc import MICROSOFT_FOLDER
from fatwood.toolchain.model import Compiler
from fatwood.toolchain.windows.advice import repair_advice
from fatwood.toolchain.windows.paths import ansi_code_page, ascii_path, temporary_folders
from fatwood.toolchain.windows.toolsets import Toolset
from fatwood.util import files, settings
from fatwood.util.errors import ToolchainError

_SEARCH_PATHS = ("PATH", "INCLUDE", "LIB", "LIBPATH", "EXTERNAL_INCLUDE")
# A developer prompt sets these variables. vcvarsall keeps or trusts any that it finds, and would mix two toolsets.
_PROMPT_VARIABLE = re.compile(
    r"(_*VSCMD_|VC(?!PKG)|VS\d|VSINSTALL|VISUALSTUDIO|WINDOWSSDK|WINDOWSLIB|UCRT|UNIVERSALCRT|DEVENV|FRAMEWORK|NETFX).*"
    r"|PLATFORM|COMMANDPROMPTTYPE|EXTENSIONSDKDIR|" + "|".join(_SEARCH_PATHS)
)
# Each row has a search path, a file that must be on it, and the part of Visual Studio that provides the file.
_REQUIRED_FILES = (
    ("INCLUDE", "vcruntime.h", "C++ headers"),
    ("LIB", "msvcrt.lib", "C++ libraries"),
    ("INCLUDE", "corecrt.h", "Windows SDK"),
    ("INCLUDE", "windows.h", "Windows SDK"),
    ("LIB", "ucrt.lib", "Windows SDK"),
    ("LIB", "kernel32.lib", "Windows SDK"),
)
_PROGRAMS = ("cl.exe", "c1.dll", "c1xx.dll", "c2.dll", "link.exe")


def probe_toolset(toolset: Toolset) -> Compiler:
    """Return the toolset's compiler.

    If the toolset can't build, raise ToolchainError with the command that installs what is missing.
    """
    added = _cached_vcvarsall(toolset) if toolset.setup else _from_caller(toolset)
    if missing := _missing_part(added):
        if not toolset.setup:
            raise ToolchainError(f"it has no vcvarsall.bat, and INCLUDE and LIB don't lead to its {missing}")
        raise ToolchainError(f"it has no {missing}. {repair_advice(Path(toolset.setup[0]).parents[3])}")
    programs = (Path(toolset.cl).with_name(name) for name in _PROGRAMS)
    return Compiler(
        family="msvc",
        version=toolset.version,
        cxx=toolset.cl,
        cc=toolset.cl,
        include_dirs=tuple(folders_on(added["INCLUDE"])),
        library_dirs=tuple(folders_on(added["LIB"])),
        programs=tuple(str(program) for program in programs if program.is_file()),
        environment=tuple(sorted(added.items())),
        code_page=ansi_code_page(),
    )


def variables(compiler: Compiler, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the environment for the compiler's programs.

    Each search path has the compiler's folders, then the user's own, and none of another toolset.
    """
    before = {name.upper(): value for name, value in inherited.items()}
    after = {**before, **dict(compiler.environment)}
    for name in filter(after.__contains__, _SEARCH_PATHS):
        own = folders_on(dict(compiler.environment).get(name, ""))
        after[name] = ";".join(dict.fromkeys((*own, *_users_folders(before.get(name, "")))))
    # nvcc looks for cl.exe here, whatever -ccbin says.
    path = ";".join(map(ascii_path, folders_on(after.get("PATH", ""))))
    return {**after, "PATH": path, **temporary_folders()}


def _users_folders(search_path: str) -> list[str]:
    """Return the folders that conda, vcpkg or the user put on a search path, without those of a developer prompt."""
    return [folder for folder in folders_on(search_path) if not MICROSOFT_FOLDER.search(folder)]


def folders_on(search_path: str) -> list[str]:
    return [folder for entry in search_path.split(";") if (folder := entry.strip().strip('"'))]


def _missing_part(added: Mapping[str, str]) -> str | None:
    for variable, name, part in _REQUIRED_FILES:
        if not any(os.path.isfile(os.path.join(folder, name)) for folder in folders_on(added.get(variable, ""))):
            return f"{part} ({name} is missing)"
    return None


def _from_caller(toolset: Toolset) -> dict[str, str]:
    return {"PATH": os.path.dirname(toolset.cl), **{name: os.environ.get(name, "") for name in ("INCLUDE", "LIB")}}


def _cached_vcvarsall(toolset: Toolset) -> dict[str, str]:
    """Return the variables that vcvarsall sets, which takes it seconds.

    They are cached until the compiler changes or a required file is gone.
    """
    identity = json.dumps([toolset.setup, os.stat(toolset.cl).st_mtime_ns])
    record = settings.CACHE_DIR.get() / "msvc" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        known = {str(name): str(value) for name, value in dict(json.loads(record.read_bytes())).items()}
        if not _missing_part(known):
            return known
    added = _run_vcvarsall(toolset)
    with contextlib.suppress(OSError):  # A read-only cache costs only time.
        files.publish(record, json.dumps(added, indent=1).encode())
    return added


def _run_vcvarsall(toolset: Toolset) -> dict[str, str]:
    script, *arguments = toolset.setup
    system = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
    # The user's PATH stays out: the script fails on one that is long or holds a stray quote.
    bare_path = [system, os.path.join(system, "Wbem"), os.path.join(system, "WindowsPowerShell", "v1.0")]
    before = {name: value for name, value in os.environ.items() if not _PROMPT_VARIABLE.fullmatch(name)}
    before.update(PATH=";".join(bare_path), VSCMD_SKIP_SENDTELEMETRY="1")
    # /d skips the user's AutoRun commands, and /u makes `set` print UTF-16. The script is run from its own folder so
    # that cmd never parses that folder's name.
    command = f'cmd.exe /d /u /s /c ".\\vcvarsall.bat {" ".join(arguments)} 1>&2 && set"'
    try:
        done = subprocess.run(
            command,
            executable=os.path.join(system, "cmd.exe"),
            cwd=os.path.dirname(script),
            env=before,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolchainError(f"{script} did not run: {error}") from None
    after = read_variables(done.stdout)
    if after.get("VSCMD_ARG_TGT_ARCH") != "x64":
        output = " ".join(done.stderr.decode("utf-16-le", "replace").replace("*", "").split())
        raise ToolchainError(
            f"{script} failed ({output or 'it printed nothing'}). {repair_advice(Path(script).parents[3])}"
        )
    added = {name: value for name, value in after.items() if _PROMPT_VARIABLE.fullmatch(name) and name[0] != "_"}
    added["PATH"] = ";".join(folder for folder in folders_on(after["PATH"]) if folder not in bare_path)
    return added


def read_variables(listing: bytes) -> dict[str, str]:
    """Parse what `set` prints under `cmd /u`."""
    lines = (line.partition("=") for line in listing.decode("utf-16-le", "replace").split("\r\n"))
    return {name.upper(): value for name, _, value in lines if name and value}
