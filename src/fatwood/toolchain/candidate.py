"""What the search hands to the choice: each program that was found, and each that could be installed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from fatwood.model.target import Version, show_version
from fatwood.toolchain.model import Compiler, Toolkit

T = TypeVar("T", bound=Compiler | Toolkit)


@dataclass(frozen=True)
class Package:
    """One folder of the store, and the unit of installing and removing."""

    name: str  # "cuda", "gcc", "python" (its headers), or a library of CUDA's such as "cublas"
    version: Version  # for a library, that of the toolkit that it goes with
    variant: str = ""  # "t" for the headers of a free-threaded Python

    def __str__(self) -> str:
        return f"{self.name}-{show_version(self.version)}{self.variant}"


@dataclass(frozen=True)
class Objection:
    fault: str  # the id in the catalogue of the failure that it would lead to
    reason: str
    # never: it can't work. risk: it fails for some sources, so it is a last resort.
    # override: a check refuses it, and `nvcc_flags` turn that check off.
    weight: Literal["never", "risk", "override"] = "never"
    nvcc_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Candidate(Generic[T]):
    origin: str  # the variable that names it, or the place where it was found
    path: str  # as the user wrote it or the search met it
    found: T | None = None
    defect: Objection | None = None  # why nothing was found there
    named: bool = False  # the user or the project chose it
    download: Package | None = None  # it isn't here yet, and `found` says what it would be

    def __str__(self) -> str:
        if self.download:
            return f"{self.found} (download)"
        place = f"{self.origin}={self.path}" if self.named else self.path
        return f"{self.found} ({place})" if self.found else place


def describe(package: Package) -> str:
    version = show_version(package.version)
    names = {"cuda": f"CUDA {version}", "gcc": f"gcc {version}", "python": f"the headers of Python {version}"}
    return names.get(package.name, f"{package.name} for CUDA {version}")
