"""The layout of the store. A package's folder appears and vanishes by rename, so one that is there is whole."""

from __future__ import annotations

import os
import re
from pathlib import Path

from fatwood.model.target import parse_version
from fatwood.toolchain import probe_cache
from fatwood.toolchain.candidate import Package

ORIGIN = "fatwood's store"


def packages_dir() -> Path:
    return probe_cache.root() / "installed"


def folder(package: Package) -> Path:
    return packages_dir() / str(package)


def parse_package(name: str) -> Package | None:
    match = re.fullmatch(r"([a-z]+)-(\d{1,4}(?:\.\d{1,4})?)(t?)", name, re.ASCII)
    return Package(match[1], parse_version(match[2]), match[3]) if match else None


def installed(watch: probe_cache.FileWatch) -> list[Package]:
    return [package for name in watch.names(str(packages_dir())) if (package := parse_package(name))]


def holds(path: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(probe_cache.root()))


def package_of(path: str) -> Package | None:
    real, packages = Path(os.path.realpath(path)), os.path.realpath(packages_dir())
    return parse_package(real.relative_to(packages).parts[0]) if real.is_relative_to(packages) else None


def stand_ins_dir() -> Path:
    return probe_cache.root() / "stand-ins"


def is_stand_in(path: str) -> bool:
    """Whether a path leads into a stand-in, of this store or of another."""
    return "/toolchains/stand-ins/" in Path(path).as_posix()
