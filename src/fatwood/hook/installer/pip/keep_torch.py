"""Within pip: the environment's torch stays, and no wheel that was built for some torch passes through pip's cache."""

from __future__ import annotations

import os
import re
import zipfile
from typing import Any

from ... import notices
from ..facts import builds_against_torch, mentions_torch, uses_torch
from .api import internal

_TORCHS_OWN = re.compile(r"torch|(?:pytorch-)?triton|nvidia-.*|cuda-(?:toolkit|bindings)")


def conflict(who: str, pin: str, version: str) -> str:
    return (
        f"{who} asks for {pin}, but this environment has torch {version}, which fatwood never replaces. "
        "Take the pin out, or install with --no-deps; to change torch, install it by name first."
    )


def kept(version: str) -> str:
    return f"your torch {version} is kept, and the other packages are chosen to fit it. To change torch, install it by name."


def other_torch(project: str, version: str, new_version: str) -> str:
    return (
        f"{project} is built against this environment's torch {version}, and the folder gets torch {new_version}: "
        f"add torch=={version} to the command, or install with --no-deps."
    )


class TorchKeeper:
    def __init__(self, version: str) -> None:
        self.version = version
        self.was_asked_for = False  # torch is among the requirements, at any depth
        self.refusal = ""

    def constraint(self) -> Any:
        """With it, the resolver also picks the torchvision that fits."""
        self._patch_factory(internal("resolution.resolvelib.factory").Factory)
        from_line = internal("req.constructors").install_req_from_line
        return from_line(f"torch=={self.version}", comes_from="fatwood", constraint=True)

    def _patch_factory(self, factory_class: Any) -> None:
        find, get_error = factory_class._iter_found_candidates, factory_class.get_installation_error
        initialize = factory_class.__init__
        installed: dict[str, Any] = {}  # torch and the libraries that come with it

        def note_installed(factory: Any, *arguments: Any, ignore_installed: bool, **keywords: Any) -> None:
            initialize(factory, *arguments, ignore_installed=False, **keywords)
            installed.update(item for item in factory._installed_dists.items() if _TORCHS_OWN.fullmatch(item[0]))
            if ignore_installed:
                factory._installed_dists = {}

        def find_installed_first(factory: Any, requirements: Any, *arguments: Any, **keywords: Any) -> Any:
            """--force-reinstall, --ignore-installed, --target and an eager --upgrade would fetch torch again."""
            name = _canonical(requirements[0].name) if requirements else ""
            self.was_asked_for = self.was_asked_for or name == "torch"
            if name not in installed or (name != "torch" and any(item.user_supplied for item in requirements)):
                return find(factory, requirements, *arguments, **keywords)
            forced, known = factory._force_reinstall, factory._installed_dists
            factory._force_reinstall, factory._installed_dists = False, installed
            try:
                candidates = find(factory, requirements, *arguments, **keywords)
            finally:
                factory._force_reinstall, factory._installed_dists = forced, known
            candidates._prefers_installed = True
            return candidates

        def get_installation_error(factory: Any, error: Any, *arguments: Any) -> Any:
            for requirement, parent in error.causes:
                _, asked = requirement.get_candidate_lookup()
                fits = asked is not None and asked.specifier.contains(self.version, prereleases=True)
                if requirement.project_name == "torch" and not fits:
                    file = re.sub(r"^-r ", "", str(getattr(asked, "comes_from", None) or "a requirement"))
                    who = f"{parent.name} {parent.version}" if parent else file
                    self.refusal = conflict(who, requirement.format_for_error(), self.version)
            return get_error(factory, error, *arguments)

        factory_class.__init__ = note_installed
        factory_class._iter_found_candidates = find_installed_first
        factory_class.get_installation_error = get_installation_error

    def refuse_builds_beside_a_new_torch(self, elsewhere: bool) -> None:
        """pip builds before it installs, so the builds are for the environment's present torch."""
        resolver_class = internal("resolution.resolvelib.resolver").Resolver
        resolve = resolver_class.resolve

        def checked_resolve(*arguments: Any, **keywords: Any) -> Any:
            resolved = resolve(*arguments, **keywords)
            chosen = resolved.requirements
            sources = [
                name
                for name, item in chosen.items()
                if item.source_dir and _is_built_for_torch(item.unpacked_source_directory)
            ]
            if "torch" not in chosen or not sources:
                return resolved
            if elsewhere:
                match = re.match(r"torch-([^-]+)-", chosen["torch"].link.filename)
                if match and match[1] == self.version:
                    return resolved
                self.refusal = other_torch(sources[0], self.version, match[1] if match else "from its source")
            else:
                self.refusal = (
                    f"{sources[0]} would be built for the torch that this command replaces: install torch first."
                )
            raise internal("exceptions").InstallationError("Nothing was installed.")

        resolver_class.resolve = checked_resolve


def _is_built_for_torch(project: str) -> bool:
    """The second test finds a setup.py that imports torch through another module."""
    return builds_against_torch(project) or os.path.realpath(project) in notices.records("imported torch")


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def avoid_wheel_cache() -> None:
    """pip's key knows nothing of torch, of the GPUs or of the variables that setup.py reads. fatwood's cache does."""
    cache_class = internal("cache").SimpleWheelCache
    builder = internal("wheel_builder")
    get, should_cache = cache_class.get, builder._should_cache

    def get_unless_for_torch(cache: Any, link: Any, *arguments: Any, **keywords: Any) -> Any:
        found = get(cache, link, *arguments, **keywords)
        return link if found is not link and _is_for_torch(found.file_path) else found

    cache_class.get = get_unless_for_torch
    builder._should_cache = lambda item: should_cache(item) and not _depends_on_torch(item.unpacked_source_directory)


def _depends_on_torch(project: str) -> bool:
    """Return whether the project's wheel may differ with the environment's torch."""
    is_unpinned = os.path.realpath(project) in notices.records("unpinned")
    return is_unpinned or mentions_torch(project) or _is_built_for_torch(project)


def _is_for_torch(wheel: str) -> bool:
    with zipfile.ZipFile(wheel) as archive:
        return uses_torch(archive.namelist(), archive.open)
