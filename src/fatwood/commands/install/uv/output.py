"""Parses what uv prints: the plan of a dry run, and the pins of torch that it could not satisfy."""

from __future__ import annotations

import re

from fatwood.hook.installer.facts import TORCH_FAMILY
from fatwood.hook.installer.messages import conflict_message

BUILD_FAILED = re.compile("Failed to build|build backend returned an error|Failed to resolve requirements from")
_BOUNDS = r"(?:\[[^]]*\])?(?:\{[^}]*\})?([<>=!~][^\s]*?),? "
_PIN = re.compile(rf"(\S+(?: ?v?[\d.]+)?|you) (?:depends? on|requires?) torch{_BOUNDS}")
_BUILD_PIN = re.compile(rf"you require ({'|'.join(TORCH_FAMILY)}){_BOUNDS}")
_PLANNED = re.compile(r"^ [+~] ([\w.-]+)(==\S+)?", re.MULTILINE)


def refused_build_pins(output: str) -> list[tuple[str, str]]:
    """Return the name and the bounds of each build requirement on a lent package that uv could not resolve."""
    return _BUILD_PIN.findall(_plain_text(output)) if "Failed to resolve requirements from" in output else []


def planned(output: str) -> dict[str, str]:
    """Map each package that a dry run would install to `==VERSION`, or to an empty string if it is a path or URL."""
    return dict(_PLANNED.findall(output))


def refusal(output: str, version: str) -> str:
    """Return a message that says who asks for another torch, if that is why uv found no solution."""
    if "No solution found" not in output:
        return ""
    pins = [match for match in _PIN.finditer(_plain_text(output)) if match[2] != f"=={version}"]
    if not pins:
        return ""
    return conflict_message("a requirements file" if pins[0][1] == "you" else pins[0][1], f"torch{pins[0][2]}", version)


def _plain_text(output: str) -> str:
    """Remove the colours, the border and the line breaks from uv's messages."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|│", "", output).split()) + " "
