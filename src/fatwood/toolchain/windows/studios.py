"""Lists the installations of Visual Studio 2017 and later, with or without their C++ tools."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Version, parse_version

# By default, vswhere leaves out the Build Tools, previews, and installations that wait for a restart.
_VSWHERE_OPTIONS = ("-all", "-prerelease", "-products", "*", "-format", "json", "-utf8")
_RELEASE_OF_FOLDER = {"2017": (15,), "2019": (16,), "2022": (17,)}  # Later folders are named by release: "18".


@dataclass(frozen=True)
class VisualStudio:
    """One installation of Visual Studio or of its Build Tools."""

    root: Path
    name: str
    release: Version  # Visual Studio 2022 has a release such as (17, 14).
    preview: bool = False
    build_tools: bool = False  # Whether this is the edition without an IDE, whose workloads have other names.


def installer_folder() -> Path:
    """Return the folder of vswhere.exe and setup.exe, which is the same wherever Visual Studio itself is."""
    return Path(os.environ.get("PROGRAMFILES(X86)", r"C:\Program Files (x86)"), "Microsoft Visual Studio", "Installer")


def list_studios() -> list[VisualStudio]:
    """Return the installations, newest first.

    The default folders are searched too, since a disk image or a container may lack the installer.
    """
    studios = {studio.root: studio for studio in (*_in_default_folders(), *_registered())}
    return sorted(studios.values(), key=lambda studio: (not studio.preview, studio.release), reverse=True)


def _registered() -> list[VisualStudio]:
    try:
        done = subprocess.run(
            [installer_folder() / "vswhere.exe", *_VSWHERE_OPTIONS],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return read_instances(done.stdout)


def read_instances(report: bytes) -> list[VisualStudio]:
    """Parse vswhere's JSON. A vswhere that is too old for an option prints an error, which gives an empty list."""
    try:
        return [
            VisualStudio(
                root=Path(instance["installationPath"]),
                name=instance.get("displayName") or "Visual Studio",
                release=parse_version(instance["installationVersion"]),
                preview=bool(instance.get("isPrerelease")),
                build_tools=instance.get("productId", "").endswith(".BuildTools"),
            )
            for instance in json.loads(report.decode("utf-8-sig", "replace"))
            if "installationPath" in instance
        ]
    except (ValueError, TypeError, KeyError):
        return []


def _in_default_folders() -> list[VisualStudio]:
    bases = filter(None, map(os.environ.get, ("PROGRAMFILES", "PROGRAMFILES(X86)")))
    roots = (
        tools.parents[2] for base in bases for tools in Path(base).glob("Microsoft Visual Studio/*/*/VC/Tools/MSVC")
    )
    return [
        VisualStudio(
            root=root,
            name=f"Visual Studio {root.name} {root.parent.name}",
            release=_RELEASE_OF_FOLDER.get(root.parent.name) or parse_version(root.parent.name),
            preview=root.name in ("Preview", "Insiders"),
            build_tools=root.name == "BuildTools",
        )
        for root in roots
    ]
