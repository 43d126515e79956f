"""Installs what a decision lacks, one package at a time, until a toolchain is ready or none can be had."""

from __future__ import annotations

from fatwood.toolchain import probe_cache, store
from fatwood.toolchain.builder_home import builder_home
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.install import InstallFailure, install
from fatwood.toolchain.model import Requirements, Toolchain
from fatwood.toolchain.select import refusal
from fatwood.toolchain.select.decision import decide
from fatwood.util import console, settings
from fatwood.util.errors import ToolchainError


def provision(requirements: Requirements) -> Toolchain:
    """Return a toolchain that meets the requirements, or raise ToolchainError with all that was tried."""
    if requirements.cuda and not requirements.target.torch.cuda:
        raise ToolchainError(refusal.without_cuda(requirements.target))
    is_offline = settings.OFFLINE.get()
    tried: set[Package] = set()
    installed_names: set[str] = set()
    failures: dict[Package, InstallFailure] = {}

    def can_install(package: Package) -> bool:
        # Unless a package was merely not offered, the next download would fail in the same way. But a toolkit may come
        # from a server of its own, so its failure says nothing about the other packages.
        blocked = {failed.name for failed, failure in failures.items() if failure.kind != "absent"}
        is_hopeless = is_offline or package.name in blocked or bool(blocked - {"cuda"})
        # If one release doesn't work once it is installed, the next release wouldn't either.
        return not is_hopeless and package not in tried and package.name not in installed_names

    while True:
        # The stamps come first, so that a package which another process installs meanwhile isn't taken for damaged.
        stamps = {
            package: probe_cache.stamp(str(store.folder(package)))
            for package in store.installed(probe_cache.FileWatch())
        }
        decision = decide(requirements, probe_cache.FileWatch(fresh=True), can_install)
        # A package that was merely not offered may have been replaced by another release, which then failed.
        failure = min(failures.values(), key=lambda failure: failure.kind == "absent", default=None)
        if decision.ready:
            if failure:
                console.say(f"{failure.cause} Going on without it.")
            if tried and requirements.cuda:
                # The project may hold the path of a stand-in, which this links to the new toolkit.
                builder_home(requirements.target, probe_cache.FileWatch())
            return decision.ready
        if not decision.downloads:
            raise ToolchainError(refusal.explain(decision, str(failure) if failure else None))
        package = decision.downloads[0]
        if package.name in ("cuda", "gcc") and not tried:
            console.say(refusal.why_install(decision))
        tried.add(package)
        try:
            install(package, requirements.target.python, damaged=stamps.get(package))
            installed_names.add(package.name)
        except InstallFailure as error:
            failures[package] = error
