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
from fatwood.hook.installer.facts import mentions_torch, uses_torch

Installed = dict[Path, int]


def installed(environment: Environment | None) -> Installed:
    """The record of each distribution, and when it was written."""
    records = Path(environment.site).glob("*.dist-info/INSTALLER") if environment else ()
    return {record.parent: record.stat().st_mtime_ns for record in records}


def _new(environment: Environment, before: Installed) -> list[PathDistribution]:
    return [PathDistribution(path) for path, written in installed(environment).items() if before.get(path) != written]


def brought_dependent_of_torch(environment: Environment, before: Installed) -> bool:
    return any(map(requires_torch, _new(environment, before)))


def doubtful(environment: Environment, before: Installed, built: Iterable[str]) -> list[str]:
    """The new distributions that were built for some torch, but not just now."""
    fresh = set(map(canonicalize_name, built))
    old = [
        distribution for distribution in _new(environment, before) if canonicalize_name(distribution.name) not in fresh
    ]
    return sorted(distribution.name for distribution in old if _is_built_for_torch(distribution))


def _is_built_for_torch(distribution: PathDistribution) -> bool:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    # uv leaves the first file from 0.8 on.
    if distribution.read_text("uv_build.json") is None and not {"dir_info", "vcs_info"} & origin.keys():
        return False
    if "dir_info" in origin and mentions_torch(url2pathname(urlsplit(origin["url"]).path)):
        return True
    files = [file.as_posix() for file in distribution.files or ()]
    return uses_torch(files, lambda name: Path(str(distribution.locate_file(name))).open("rb"))
