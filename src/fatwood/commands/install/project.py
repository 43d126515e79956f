"""What a project's packaging asks for, and what it needs without saying so."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from fatwood.commands.install.environment import Environment
from fatwood.model.target import parse_version

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The last release whose pkg_resources stands alone, with the `packaging` inside it that torch before 2.4 imports.
OLD_SETUPTOOLS = "setuptools<70"

# Modules that setup.py files import undeclared. Any other name is supplied only if the project's own requirements
# files have it: a guessed name may belong to a stranger's package.
_PROVIDERS = {
    "Cython": "Cython",
    "cffi": "cffi",
    "distutils": "setuptools",
    "imp": "zombie-imp",
    "ninja": "ninja",
    "numpy": "numpy",
    "packaging": "packaging",
    "pkg_resources": OLD_SETUPTOOLS,
    "psutil": "psutil",
    "pybind11": "pybind11",
    "requests": "requests",
    "scipy": "scipy",
    "setuptools": "setuptools",
    "setuptools_scm": "setuptools-scm",
    "six": "six",
    "skbuild": "scikit-build",
    "toml": "toml",
    "tomli": "tomli",
    "tqdm": "tqdm",
    "wheel": "wheel<0.46",  # later ones have lost `wheel.bdist_wheel`
    "yaml": "PyYAML",
}


@dataclass(frozen=True)
class Project:
    name: str | None  # where pyproject.toml gives it
    requires: list[str]
    backend: str | None  # None for setuptools
    backend_path: list[str]


def read_project(folder: Path) -> Project:
    """A pyproject.toml that is malformed counts as absent: the installer and the backend say what is wrong with it."""
    table: dict[str, Any] = {}
    with contextlib.suppress(OSError, ValueError):
        table = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
    system, about = (part if isinstance(part := table.get(key), dict) else {} for key in ("build-system", "project"))
    backend = str(system.get("build-backend") or "setuptools.build_meta")
    return Project(
        name=str(about["name"]) if "name" in about else None,
        requires=_texts(system.get("requires")),
        backend=None if backend.startswith("setuptools.build_meta") else backend,
        backend_path=_texts(system.get("backend-path")),
    )


def _texts(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def parsed(texts: Iterable[str]) -> Iterator[Requirement]:
    """Those that are requirements: a file of them also has options, paths and comments."""
    for text in texts:
        with contextlib.suppress(InvalidRequirement):
            yield Requirement(respelled(re.sub(r"(?:^|\s)#.*", "", text).strip()))


def respelled(value: Any) -> Any:
    """`>=3.6.*` meant `>=3.6` until setuptools 67. `value` is a text, or lists and tables of them."""
    if isinstance(value, dict):
        return {key: respelled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [respelled(item) for item in value]
    return re.sub(r"([<>]=?\s*[\d.]+)\.\*", r"\1", value) if isinstance(value, str) else value


def setuptools_needs(project: Project, environment: Environment, kind: str | None) -> list[str]:
    """What an isolated build would have had, and an environment may lack. `kind` is None for a plain setup.py."""
    declared = [item for item in parsed(project.requires) if canonicalize_name(item.name) == "setuptools"]
    if project.backend and not declared:
        return []
    present = parse_version(environment.version_of("setuptools") or "")
    recent = "77" if environment.release >= (3, 9) else "64"
    # A project described in pyproject.toml is written against a recent release, whatever floor it declares.
    floor = recent if project.name else "64" if kind == "editable" else "40.8"
    if any(not item.specifier.contains("999") for item in declared):  # the project knows better
        return ["wheel<0.46"] if kind else []
    if present < parse_version(floor) or not all(map(environment.satisfies, declared)):
        return [f"setuptools>={recent}", *(["wheel<0.46"] if environment.release < (3, 8) else [])]
    if present < (70, 1):
        has_old_wheel = environment.satisfies(Requirement("wheel<0.46"))
        return ["wheel<0.46"] if kind and not has_old_wheel else []
    # From 71 on it prefers an installed `packaging` to its own copy, and fails with an old one.
    too_old = present >= (71,) and environment.satisfies(Requirement("packaging<24.2"))
    return ["packaging>=24.2"] if too_old else []


def is_superfluous(requirement: Requirement) -> bool:
    """setuptools makes wheels itself now, and an import of `wheel` is still served. The other only runs tests."""
    return canonicalize_name(requirement.name) in ("wheel", "pytest-runner")


def provider_of(module: str, folder: Path) -> str | None:
    if module in _PROVIDERS:
        return _PROVIDERS[module]
    files = [*folder.glob("requirements*.txt"), *folder.glob("requirements/*.txt")]
    lines = [line for file in files for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    names = (item.name for item in parsed(lines) if not item.url)
    return next((name for name in names if canonicalize_name(name) == canonicalize_name(module)), None)
