"""Describes the environment that is installed into, from what `hook/installer/facts.py` reports."""

from __future__ import annotations

import importlib.metadata
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from fatwood.model.target import Version, parse_version
from fatwood.toolchain.discover.probe_process import ask


@dataclass(frozen=True)
class Environment:
    python: str
    version: str
    abi: str
    prefix: str
    site: str  # Packages are installed into this folder.
    path: list[str]
    torch: dict[str, str] | None  # This gives torch's "version" and the "folder" that holds it.
    lender: dict[str, Any] | None  # An isolated build needs this in order to borrow that torch.
    has_pip: bool
    bundled_pip: str | None

    @property
    def release(self) -> Version:
        return parse_version(self.version)

    @cached_property
    def _versions(self) -> dict[str, str]:
        found = list(importlib.metadata.distributions(path=self.path))[::-1]  # The first on the path wins.
        described = (distribution.metadata for distribution in found if _has_metadata(distribution))
        return {canonicalize_name(fields["Name"]): fields["Version"] for fields in described if "Name" in fields}

    def version_of(self, name: str) -> str | None:
        return self.lent_versions.get(name) or self._versions.get(canonicalize_name(name))

    @property
    def lent_versions(self) -> dict[str, str]:
        """The versions of those of torch, torchvision and torchaudio that are installed."""
        return dict(self.lender["versions"]) if self.lender else {}

    def dependents_of_torch(self) -> dict[str, str]:
        """Return the versions of the packages, installed from an index, that require torch."""
        found = importlib.metadata.distributions(path=[self.site])
        named = (item for item in found if _has_metadata(item) and item.read_text("direct_url.json") is None)
        return {str(canonicalize_name(item.name)): item.version for item in named if requires_torch(item)}

    def satisfies(self, requirement: Requirement) -> bool:
        version = self.version_of(canonicalize_name(requirement.name))
        try:
            return bool(version and not requirement.url and requirement.specifier.contains(version, prereleases=True))
        except InvalidVersion:
            return not requirement.specifier

    def needs(self, requirement: Requirement) -> bool:
        """Return whether the requirement's marker holds. The platform is fatwood's own, but the Python may be another."""
        short = ".".join(self.version.split(".")[:2])
        values = {"python_version": short, "python_full_version": self.version, "extra": ""}
        return requirement.marker is None or requirement.marker.evaluate(values)


def requires_torch(distribution: importlib.metadata.Distribution) -> bool:
    return any(re.match(r"torch(?![\w.-])", text, re.IGNORECASE) for text in distribution.requires or ())


def _has_metadata(distribution: importlib.metadata.Distribution) -> bool:
    """Return whether the distribution has metadata, which an interrupted install may not have written."""
    return any(distribution.read_text(name) for name in ("METADATA", "PKG-INFO", ""))


def survey(python: str, variables: Mapping[str, str] = os.environ) -> Environment:
    """Costs one start of that Python, which does not import torch."""
    return Environment(**ask(python, "environment", variables=variables))
