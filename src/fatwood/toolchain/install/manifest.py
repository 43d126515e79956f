"""Parses redistrib_X.Y.Z.json, in which NVIDIA lists the archives of one release of CUDA with their SHA-256 sums."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

_PATH = re.compile(r"(\w[\w.+-]*/)*\w[\w.+-]*\.(tar\.xz|zip)", re.ASCII)


@dataclass(frozen=True)
class Archive:
    """One component of CUDA for one platform."""

    path: str  # This is relative to the manifest's folder.
    sha256: str
    size: int


def parse_manifest(text: bytes, platform: str, components: tuple[str, ...]) -> dict[str, Archive]:
    """Return the archive of each of the components that the manifest has for the platform.

    Raise ValueError if the text is not a manifest.
    """
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not isinstance(manifest, dict):
        raise ValueError("it is not a JSON object")
    archives = {}
    for name in components:
        platforms = manifest.get(name)
        if isinstance(platforms, dict) and platform in platforms:
            archives[name] = _parse_archive(name, platforms[platform])
    return archives


def _parse_archive(name: str, entry: object) -> Archive:
    def field(key: str, pattern: str | re.Pattern[str]) -> str:
        value = str(entry.get(key)) if isinstance(entry, dict) else ""
        if not re.fullmatch(pattern, value):
            raise ValueError(f"it has no valid {key} for {name}")
        return value

    # NVIDIA writes the size as a string.
    path, sha256 = field("relative_path", _PATH), field("sha256", "[0-9a-fA-F]{64}")
    return Archive(path, sha256.lower(), int(field("size", "[1-9][0-9]{0,11}")))
