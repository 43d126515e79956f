"""Describes this Python for an installer, without importing torch."""

from __future__ import annotations

import importlib.machinery
import os
import re
import sys
import sysconfig
from typing import Any

TORCH_FAMILY = ("torch", "torchvision", "torchaudio")  # Each release of the other two pins one torch.


def _package(name: str) -> str | None:
    spec = importlib.machinery.PathFinder.find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.has_location and spec.origin else None


def installed_torch(name: str = "torch") -> dict[str, Any] | None:
    """Return the package's version as installers know it, and the folder that holds it."""
    package = _package(name)
    if package is None:
        return None
    folder = os.path.dirname(package)
    record = re.compile(name + r"-([^-]+)(?:-py.*)?\.(?:dist|egg)-info")
    version = next((match[1] for match in map(record.fullmatch, sorted(os.listdir(folder))) if match), None)
    if version is None and os.path.isfile(os.path.join(package, "version.py")):  # It is a checkout or a copy.
        with open(os.path.join(package, "version.py"), encoding="utf-8") as file:
            version = next(iter(re.findall(r"__version__ *= *['\"]([^'\"]+)", file.read())), None)
    return {"version": version, "folder": folder} if version else None


def lender_facts() -> dict[str, Any] | None:
    """Return what an isolated build needs in order to borrow this environment's torch."""
    found = {name: installed_torch(name) for name in TORCH_FAMILY}
    if found["torch"] is None:
        return None
    return {
        "python": sys.executable,
        "prefix": sys.prefix,
        "tag": sys.implementation.cache_tag,
        "path": [entry for entry in sys.path if os.path.isabs(entry) and entry != os.getcwd()],
        "folder": found["torch"]["folder"],
        "versions": {name: facts["version"] for name, facts in found.items() if facts},
    }


def _bundled_pip() -> str | None:
    """Return the wheel that `ensurepip` would install. pip can run straight from it."""
    folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), os.path.join(_package("ensurepip") or "", "_bundled")]
    wheels = [
        os.path.join(folder, name)
        for folder in folders
        if folder and os.path.isdir(folder)
        for name in sorted(os.listdir(folder))
        if name.startswith("pip-")
    ]
    return wheels[0] if wheels else None


def environment_facts() -> dict[str, Any]:
    return {
        "python": sys.executable,
        "version": ".".join(map(str, sys.version_info[:3])),
        "abi": sysconfig.get_config_var("EXT_SUFFIX"),
        "prefix": sys.prefix,
        "site": sysconfig.get_path("platlib"),
        "path": [entry for entry in sys.path if os.path.isabs(entry)],
        "torch": installed_torch(),
        "lender": lender_facts(),
        "has_pip": _package("pip") is not None,
        "bundled_pip": _bundled_pip(),
    }
