"""Keeps the environment's torch under uv, and keeps uv from fetching another for a build. Only public options are used."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from fatwood.commands.install import arguments
from fatwood.hook import notices
from fatwood.hook.installer.facts import TORCH_FAMILY
from fatwood.hook.installer.pip.keep_torch import conflict
from fatwood.hook.installer.stand_ins import write_stand_in

CONSTRAINTS, EXCLUDES, BUILD_CONSTRAINTS = "UV_CONSTRAINT", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT"
OPTIONS_OF = {
    CONSTRAINTS: ("--constraint", "--constraints", "-c"),
    EXCLUDES: ("--excludes", "--exclude"),
    BUILD_CONSTRAINTS: ("--build-constraint", "--build-constraints", "-b"),
}
_BOUNDS = r"(?:\[[^]]*\])?(?:\{[^}]*\})?([<>=!~][^\s]*?),? "
_PIN = re.compile(rf"(\S+(?: ?v?[\d.]+)?|you) (?:depends? on|requires?) torch{_BOUNDS}")
_BUILD_PIN = re.compile(rf"you require ({'|'.join(TORCH_FAMILY)}){_BOUNDS}")
_PLANNED = re.compile(r"^ [+~] ([\w.-]+)(==\S+)?", re.MULTILINE)


@dataclass(frozen=True)
class Call:
    """uv's arguments, and the variables to add to its environment."""

    words: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)

    def with_options(self, *options: str) -> Call:
        end = self.words.index("--") if "--" in self.words else len(self.words)
        return Call([*self.words[:end], *options, *self.words[end:]], self.variables)

    def with_list(self, variable: str, lines: Iterable[str]) -> Call:
        """Add a file of requirements to the user's own. An option overrules its variable, and both are split at spaces."""
        path = _new_folder() / "requirements.txt"
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        if arguments.values(self.words, *OPTIONS_OF[variable]):
            return self.with_options(f"{OPTIONS_OF[variable][0]}={path.as_uri()}")
        earlier = self.variables.get(variable, os.environ.get(variable, ""))
        return Call(self.words, {**self.variables, variable: f"{earlier} {path.as_uri()}".strip()})


def _new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=notices.state()["folder"]))


def stand_ins(versions: Mapping[str, str]) -> list[str]:
    """Return constraints that make an empty wheel the only release of each package."""
    folder = str(_new_folder())
    return [f"{name} @ {Path(write_stand_in(folder, name, version)).as_uri()}" for name, version in versions.items()]


class BuildStandIns:
    """The version that each stand-in claims for the builds. Whatever it claims, a build imports the environment's."""

    def __init__(self, versions: Mapping[str, str]) -> None:
        self._lent = versions
        self._asked: dict[str, SpecifierSet] = {}
        self.versions = dict(versions)

    def fit(self, output: str) -> bool:
        """Meet the pin that uv has just refused, since uv can't be told to drop it. Return whether to try again."""
        if "Failed to resolve requirements from" not in output:
            return False
        for name, bounds in _BUILD_PIN.findall(_flat(output)):
            try:
                specifier = SpecifierSet(bounds)
            except InvalidSpecifier:
                continue
            if name not in self.versions or specifier.contains(self.versions[name], prereleases=True):
                continue
            notices.show(f"fatwood: the build asks for {name}{bounds}, and gets your {name} {self._lent[name]}", "once")
            self._asked[name] = self._asked.get(name, SpecifierSet()) & specifier
            if version := _version_within(self._asked[name]):
                self.versions[name] = version
            else:  # projects disagree, so uv fetches what each asks for
                del self.versions[name]
            return True
        return False


def _version_within(specifier: SpecifierSet) -> str | None:
    candidates = ["0.1"]
    for bound in specifier:
        try:
            version = Version(bound.version.removesuffix(".*"))
        except InvalidVersion:
            continue
        candidates += [str(version), f"{version.base_version}.0.0.1"]
    return next((text for text in candidates if specifier.contains(text, prereleases=True)), None)


def planned(output: str) -> dict[str, str]:
    """Return `==VERSION`, or nothing for a path or URL, by each package that a dry run would install."""
    return dict(_PLANNED.findall(output))


def refusal(output: str, version: str) -> str:
    """Return who asks for another torch, if that is why uv found no solution."""
    if "No solution found" not in output:
        return ""
    pins = [match for match in _PIN.finditer(_flat(output)) if match[2] != f"=={version}"]
    if not pins:
        return ""
    return conflict("a requirements file" if pins[0][1] == "you" else pins[0][1], f"torch{pins[0][2]}", version)


def _flat(output: str) -> str:
    """uv colours its messages, and wraps them behind a border."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|│", "", output).split()) + " "
