"""Finds what uv has just installed from its cache of built wheels, whose keys know nothing of torch."""

from __future__ import annotations

import json
from collections.abc import Iterable
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from fatwood.commands.install.environment import Environment, requires_torch
from fatwood.hook.installer.torch_usage import mentions_torch, uses_torch

Installed = dict[Path, int]


def installed(environment: Environment | None) -> Installed:
    """Map each installed distribution's dist-info folder to the time at which it was written."""
    records = Path(environment.site).glob("*.dist-info/INSTALLER") if environment else ()
    return {record.parent: record.stat().st_mtime_ns for record in records}


def _new(environment: Environment | None, before: Installed) -> list[PathDistribution]:
    return [PathDistribution(path) for path, written in installed(environment).items() if before.get(path) != written]


def installed_dependent_of_torch(environment: Environment | None, before: Installed) -> bool:
    """Return whether a newly installed distribution requires torch."""
    return any(map(requires_torch, _new(environment, before)))


def possibly_stale(environment: Environment, before: Installed, built: Iterable[str]) -> list[str]:
    """Return the names of the new distributions that were built for some torch, but not by this command."""
    fresh = set(map(canonicalize_name, built))
    old = [
        distribution for distribution in _new(environment, before) if canonicalize_name(distribution.name) not in fresh
    ]
    return sorted(distribution.name for distribution in old if _is_built_for_torch(distribution))


def _is_built_for_torch(distribution: PathDistribution) -> bool:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    # uv 0.8 and later write uv_build.json into each distribution that they build.
    if distribution.read_text("uv_build.json") is None and not {"dir_info", "vcs_info"} & origin.keys():
        return False
    if "dir_info" in origin and mentions_torch(url2pathname(urlsplit(origin["url"]).path)):
        return True
    files = [file.as_posix() for file in distribution.files or ()]
    return uses_torch(files, lambda name: Path(str(distribution.locate_file(name))).open("rb"))
