"""Repairs a project's packaging metadata in memory, and announces each repair."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name

from fatwood.commands.install import project as projects
from fatwood.commands.install.environment import Environment
from fatwood.hook import notices
from fatwood.hook.installer.facts import TORCH_FAMILY
from fatwood.util import settings


def announce_repair(text: str) -> bool:
    """Announce a repair, once for all the steps of an install, and return whether repairs are allowed."""
    allowed = settings.REPAIR.get()
    notices.show(f"fatwood: {'repaired' if allowed else 'not repaired, as FATWOOD_REPAIR is 0'}: {text}", "once")
    return allowed


def unpin(environment: Environment, project: Path, name: str, requirements: list[str], quiet: bool) -> list[str]:
    """Return the project's requirements, without pins that would replace torch. With `quiet`, announce no repair."""
    pins = {
        text: item
        for text in requirements
        for item in projects.parse_requirements([text])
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
    if not (settings.REPAIR.get() if quiet else announce_repair(notice)):
        return requirements
    return [pins[text].name if text in pins else text for text in requirements]


def fix_bounds(environment: Environment, project: Path, value: Any) -> Any:
    """Return an argument of `setup()` without the wildcard bounds that setuptools now refuses."""
    allowed = announce_repair("a bound such as >=3.6.* loses its star, which setuptools no longer takes")
    return projects.without_wildcard_bounds(value) if allowed else value
