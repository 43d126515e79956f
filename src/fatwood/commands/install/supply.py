"""Supplies what a build against torch needs and the installer has not given it. torch is always the environment's."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fatwood.commands.install import project as projects
from fatwood.commands.install.environment import Environment
from fatwood.commands.install.repairs import announce_repair
from fatwood.commands.install.tools import Unavailable, fetch_tools
from fatwood.commands.install.undeclared import provider_of, setuptools_needs
from fatwood.hook import notices
from fatwood.hook.installer.facts import TORCH_FAMILY
from fatwood.hook.installer.startup import HOOK_DISABLED
from fatwood.hook.isolated.commands import with_launcher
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


def declared(environment: Environment, project: Path, kind: str | None, scratch: str) -> dict[str, Any]:
    """Supply the declared requirements of a build that is not isolated. Return their folders and the backend.

    Such a build is a plain setup.py, an older pip's run of it, or one under --no-build-isolation.
    """
    build_system = projects.read_project(project)
    texts = [*build_system.requires, *setuptools_needs(build_system, environment, kind)]
    unneeded = [
        item
        for item in projects.parse_requirements(build_system.requires)
        if projects.is_superfluous(item) and not build_system.backend
    ]
    wanted = [item for item in projects.parse_requirements(texts) if item not in unneeded]
    return {"folders": _supply(wanted, environment, scratch), "backend": build_system.backend}


def supply(environment: Environment, project: Path, requirements: list[str], scratch: str) -> list[str]:
    """Fetch the requirements that the environment doesn't satisfy, and return the folders that hold them."""
    wanted = [item for item in projects.parse_requirements(requirements) if not projects.is_superfluous(item)]
    return _supply(wanted, environment, scratch)


def backend_requirements(environment: Environment, project: Path, kind: str) -> list[str]:
    """Ask the backend for its further requirements, which no installer does without isolation.

    A failure is ignored here, because the backend will fail again where the user sees it.
    """
    build_system = projects.read_project(project)
    command = [
        *code_command(environment.python, _ASK_BACKEND),
        kind,
        str(build_system.backend),
        *build_system.backend_path,
    ]
    variables = {**os.environ, notices.VARIABLE: HOOK_DISABLED}
    done = subprocess.run(
        with_launcher(command), cwd=project, env=variables, capture_output=True, check=False, stdin=subprocess.DEVNULL
    )
    return [] if done.returncode else list(json.loads(done.stdout.splitlines()[-1]))


def supply_module(environment: Environment, project: Path, module: str, scratch: str) -> list[str]:
    """Fetch a module that the build imports without declaring it, and return the folders that hold it."""
    if module == "torch":
        raise FatwoodError(_NO_TORCH)
    requirement = provider_of(module, project)
    if requirement is None:
        notices.send("undeclared", module)
    if requirement is None or not announce_repair(f"{module} is supplied for the build, which imports it undeclared"):
        return []
    return _fetch([requirement], environment, scratch)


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
    return _fetch([str(item) for item in missing.values()], environment, scratch)


def _fetch(requirements: Sequence[str], environment: Environment, scratch: str) -> list[str]:
    """Fetch what can be had, since a build often does without the rest. If it then fails, the explanation says so."""
    unavailable = notices.records("unsupplied")  # An earlier step of this install failed to fetch these.
    requirements = [text for text in requirements if not any(note.startswith(f"{text} (") for note in unavailable)]
    if not requirements:
        return []
    try:
        return [str(fetch_tools(requirements, environment, Path(scratch)))]
    except Unavailable as error:
        if error.might_fetch_part and len(requirements) > 1:
            return [folder for text in requirements for folder in _fetch([text], environment, scratch)]
        for text in requirements:
            notices.send("unsupplied", f"{text} ({error})")
        notices.show(f"fatwood: the build goes on without {', '.join(requirements)} ({error})", "once")
        return []
