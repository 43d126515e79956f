"""Writes empty wheels that stand for the environment's packages, so that a resolver fits to them and fetches none."""

from __future__ import annotations

import os
import zipfile


def write_stand_in(folder: str, name: str, version: str) -> str:
    """Write an empty wheel with this name and version into the folder, and return its path."""
    path, record = os.path.join(folder, f"{name}-{version}-py3-none-any.whl"), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{record}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{record}/RECORD", "".join(f"{record}/{file},,\n" for file in ("METADATA", "WHEEL", "RECORD")))
    return path
