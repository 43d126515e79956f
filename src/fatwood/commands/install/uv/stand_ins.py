"""Keeps uv from fetching torch, by constraining it to an empty stand-in wheel."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from fatwood.commands.install.uv.call import new_folder
from fatwood.commands.install.uv.output import refused_build_pins
from fatwood.hook import notices
from fatwood.hook.installer.stand_ins import write_stand_in


def stand_in_constraints(versions: Mapping[str, str]) -> list[str]:
    """Return constraints that make an empty wheel the only release of each package."""
    folder = str(new_folder())
    return [f"{name} @ {Path(write_stand_in(folder, name, version)).as_uri()}" for name, version in versions.items()]


class BuildStandIns:
    """The version that each stand-in claims in builds. Whatever it claims, a build imports the environment's package."""

    def __init__(self, versions: Mapping[str, str]) -> None:
        self._lent = versions
        self._asked: dict[str, SpecifierSet] = {}
        self.versions = dict(versions)

    def fit(self, output: str) -> bool:
        """Claim a version that meets the pin uv has just refused, since uv can't drop it. Return whether to try again."""
        for name, bounds in refused_build_pins(output):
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
            else:  # The projects disagree, so uv fetches what each asks for.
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
