"""Supplies what a build against torch needs and the installer has not given it. torch is always the environment's."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name

from fatwood.commands.install import project as projects
from fatwood.commands.install.environment import Environment
from fatwood.commands.install.tools import Unavailable, folder_with
from fatwood.hook import notices
from fatwood.hook.installer.facts import TORCH_FAMILY
from fatwood.hook.installer.startup import LEFT_ALONE
from fatwood.util import settings
from fatwood.util.errors import FatwoodError
from fatwood.util.python_commands import code_command

_NO_TORCH = "the build needs torch, and the environment has none: install torch first."

_ASK_BACKEND = """import functools, importlib, json
kind, name, *path = sys.argv[1:]
sys.path[:0] = path
module, _, attributes = name.partition(":")
backend = functools.reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))
print("\\n" + json.dumps(getattr(backend, "get_requires_for_build_" + kind, lambda _: [])({})))
"""


def repaired(text: str) -> bool:
    """Announces a repair, once for all the steps of an install. Returns whether to make it."""
    allowed = settings.REPAIR.get()
    notices.show(f"fatwood: {'repaired' if allowed else 'not repaired, as FATWOOD_REPAIR is 0'}: {text}", "once")
    return allowed


def declared(environment: Environment, project: Path, kind: str | None, scratch: str) -> dict[str, Any]:
    """For a build with no isolation: plain setup.py, an older pip's run of it, or --no-build-isolation."""
    read = projects.read_project(project)
    texts = [*read.requires, *projects.setuptools_needs(read, environment, kind)]
    unneeded = [item for item in projects.parsed(read.requires) if projects.is_superfluous(item) and not read.backend]
    wanted = [item for item in projects.parsed(texts) if item not in unneeded]
    return {"folders": _supply(wanted, environment, scratch), "backend": read.backend}


def supply(environment: Environment, project: Path, requirements: list[str], scratch: str) -> list[str]:
    wanted = [item for item in projects.parsed(requirements) if not projects.is_superfluous(item)]
    return _supply(wanted, environment, scratch)


def backend_requirements(environment: Environment, project: Path, kind: str) -> list[str]:
    """Without isolation no installer asks the backend. If it fails here it will fail again, where it is shown."""
    read = projects.read_project(project)
    command = [*code_command(environment.python, _ASK_BACKEND), kind, str(read.backend), *read.backend_path]
    variables = {**os.environ, notices.VARIABLE: LEFT_ALONE}
    done = subprocess.run(
        command, cwd=project, env=variables, capture_output=True, check=False, stdin=subprocess.DEVNULL
    )
    return [] if done.returncode else list(json.loads(done.stdout.splitlines()[-1]))


def supply_module(environment: Environment, project: Path, module: str, scratch: str) -> list[str]:
    if module == "torch":
        raise FatwoodError(_NO_TORCH)
    requirement = projects.provider_of(module, project)
    if requirement is None:
        notices.send("undeclared", module)
    if requirement is None or not repaired(f"{module} is supplied for the build, which imports it undeclared"):
        return []
    return _fetched([requirement], environment, scratch)


def _supply(wanted: Sequence[Requirement], environment: Environment, scratch: str) -> list[str]:
    missing: dict[str, Requirement] = {}
    needed = [item for item in wanted if environment.needs(item)]
    lacking = {canonicalize_name(item.name) for item in needed if not environment.satisfies(item)}
    for item in needed:
        name = canonicalize_name(item.name)
        if name not in lacking:
            continue
        if name in TORCH_FAMILY and (version := environment.version_of(name)):
            notices.show(f"fatwood: the build asks for {item}, and gets your {name} {version}", "once")
        elif name == "torch":
            raise FatwoodError(_NO_TORCH)
        elif name in missing and not item.url:
            missing[name].specifier &= item.specifier
        else:
            item.marker = None
            missing[name] = item
    return _fetched([str(item) for item in missing.values()], environment, scratch)


def _fetched(requirements: Sequence[str], environment: Environment, scratch: str) -> list[str]:
    """What can't be had is left out, since a build often does without. If it then fails, its last words say so."""
    given_up = notices.records("unsupplied")  # by an earlier step of this install
    requirements = [text for text in requirements if not any(note.startswith(f"{text} (") for note in given_up)]
    if not requirements:
        return []
    try:
        return [str(folder_with(requirements, environment, Path(scratch)))]
    except Unavailable as error:
        if error.might_fetch_part and len(requirements) > 1:
            return [folder for text in requirements for folder in _fetched([text], environment, scratch)]
        for text in requirements:
            notices.send("unsupplied", f"{text} ({error})")
        notices.show(f"fatwood: the build goes on without {', '.join(requirements)} ({error})", "once")
        return []


def unpin(environment: Environment, project: Path, name: str, requirements: list[str], quiet: bool) -> list[str]:
    """Return the project's requirements, without pins that would replace torch. With `quiet`, announce no repair."""
    pins = {
        text: item
        for text in requirements
        for item in projects.parsed([text])
        if canonicalize_name(item.name) in TORCH_FAMILY and item.specifier
        if environment.needs(item) and not environment.satisfies(item)
    }
    bounds = [bound for item in pins.values() if canonicalize_name(item.name) == "torch" for bound in item.specifier]
    if not environment.torch or not bounds:
        return requirements
    version = environment.torch["version"]
    # A ceiling marks what the author had tried, but a floor marks what the code needs.
    floors = [Specifier(f">={bound.version}") if bound.operator == "~=" else bound for bound in bounds]
    if any(bound.operator in (">", ">=") and not bound.contains(version, prereleases=True) for bound in floors):
        return requirements
    notice = f"{name} asks for {', '.join(pins)}; the pin is dropped, and your torch {version} stays"
    if not (settings.REPAIR.get() if quiet else repaired(notice)):
        return requirements
    return [pins[text].name if text in pins else text for text in requirements]


def respell(environment: Environment, project: Path, value: Any) -> Any:
    allowed = repaired("a bound such as >=3.6.* loses its star, which setuptools no longer takes")
    return projects.respelled(value) if allowed else value
