"""Lists the MSVC toolsets that build for x64. One Visual Studio may hold several side by side."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Version, parse_version
from fatwood.toolchain.windows.studios import list_studios

# This maps the folder of each cl.exe that builds for x64, best first, to vcvarsall's name for that compiler.
_HOSTS = {"Hostx64": "x64", "Hostx86": "x86_amd64"}


@dataclass(frozen=True)
class Toolset:
    """One version of MSVC's compiler, before it has been probed."""

    cl: str
    version: Version  # The compiler's version. For toolset 14.44.35207 it is (19, 44, 35207).
    origin: str  # The place where the toolset was found, for messages.
    setup: tuple[str, ...] = ()  # vcvarsall.bat and its arguments. If this is empty, the caller's variables serve.


def list_toolsets() -> list[Toolset]:
    """Return the toolsets, newest first and previews last.

    The user's choice precedes them all: that is the toolset of the open developer prompt, or of the cl.exe on PATH.
    """
    prompt = os.environ.get("VCTOOLSINSTALLDIR")
    chosen = [_in_folder(Path(prompt), "this developer prompt") if prompt else None, toolset_at("cl")]
    installed = [
        (not studio.preview, toolset)
        for studio in list_studios()
        for folder in studio.root.glob("VC/Tools/MSVC/*")
        if (toolset := _in_folder(folder, studio.name))
    ]
    installed.sort(key=lambda entry: (entry[0], entry[1].version), reverse=True)
    distinct: dict[Path, Toolset] = {}
    for toolset in (*filter(None, chosen), *(toolset for _, toolset in installed)):
        distinct.setdefault(Path(toolset.cl), toolset)
    return list(distinct.values())


def path_with_cl(path: str) -> str:
    """Return a value for PATH that has a cl.exe on it, if any is installed.

    Many projects look for cl.exe before they build, on PATH and then in a few folders that are long out of date.
    """
    toolsets = [] if shutil.which("cl", path=path) else list_toolsets()
    return os.pathsep.join([path, *(os.path.dirname(toolset.cl) for toolset in toolsets[:1])])


def toolset_at(name: str) -> Toolset | None:
    """Return the toolset that CXX or -ccbin means by a name, file or folder.

    A 32-bit cl.exe stands for its x64 sibling.
    """
    name = name.strip().strip('"')
    found = os.path.join(name, "cl.exe") if os.path.isdir(name) else shutil.which(name) or shutil.which(name + ".exe")
    if not found or not os.path.isfile(found) or os.path.basename(found).lower() != "cl.exe":
        return None
    cl = Path(os.path.abspath(found))
    origin = str(cl.parent) if os.path.dirname(name) else "PATH"
    if cl.parent.parent.name.lower().startswith("host"):
        return _in_folder(cl.parent.parent.parent.parent, origin)
    return _from_banner(cl, origin)


def _in_folder(folder: Path, origin: str) -> Toolset | None:
    """Return the toolset in a folder such as VC/Tools/MSVC/14.44.35207, or None if the folder has no cl.exe.

    The installer leaves the folder behind when it removes a toolset.
    """
    number = parse_version(folder.name)
    host = next((host for host in _HOSTS if (folder / "bin" / host / "x64" / "cl.exe").is_file()), None)
    if host is None:
        return None
    cl = folder / "bin" / host / "x64" / "cl.exe"
    if len(number) != 3:
        return _from_banner(cl, origin)
    vcvarsall = folder.parent.parent.parent / "Auxiliary" / "Build" / "vcvarsall.bat"
    setup = (str(vcvarsall), _HOSTS[host], f"-vcvars_ver={'.'.join(map(str, number))}") if vcvarsall.is_file() else ()
    return Toolset(str(cl), (number[0] + 5, *number[1:]), origin, setup)


def _from_banner(cl: Path, origin: str) -> Toolset | None:
    try:
        done = subprocess.run([cl], stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = read_banner(done.stderr)
    return Toolset(str(cl), version, origin) if version else None


def read_banner(banner: bytes) -> Version | None:
    """Return the version in the banner of a cl.exe that builds for x64.

    Each display language orders the first line in its own way.
    """
    line = banner.strip().partition(b"\n")[0]
    version = re.search(rb"\d\d\.\d\d\.\d{5}", line)
    return parse_version(version[0].decode()) if version and b"x64" in line else None
