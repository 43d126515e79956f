"""Installing what a decision lacks, one package at a time, until a toolchain is ready or none can be."""

from __future__ import annotations

from fatwood.toolchain import cuda_home, probe_cache, store
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.install import InstallFailure, install
from fatwood.toolchain.model import Requirements, Toolchain
from fatwood.toolchain.select import refusal
from fatwood.toolchain.select.decision import decide
from fatwood.util import console, settings
from fatwood.util.errors import ToolchainError


def provision(needs: Requirements) -> Toolchain:
    if needs.cuda and not needs.target.torch.cuda:
        raise ToolchainError(refusal.without_cuda(needs.target))
    tried: set[Package] = set()
    arrived: set[str] = set()
    failures: list[InstallFailure] = []

    def obtainable(package: Package) -> bool:
        # Only "not offered" says nothing about the next download.
        hopeless = settings.OFFLINE.get() or any(failure.kind != "absent" for failure in failures)
        # If one release doesn't work once it is here, neither would the next.
        return not hopeless and package not in tried and package.name not in arrived

    while True:
        # Taken before the look: a folder that another process installs meanwhile must not pass for a damaged one.
        stamps = {
            package: probe_cache.stamp(str(store.folder(package)))
            for package in store.installed(probe_cache.FileWatch())
        }
        decision = decide(needs, probe_cache.FileWatch(fresh=True), obtainable)
        if decision.ready:
            for failure in failures[:1]:
                console.say(f"{failure.cause} Going on without it.")
            if tried and needs.cuda:
                cuda_home(needs.target)  # fills the stand-in that the project may be holding
            return decision.ready
        if not decision.downloads:
            raise ToolchainError(refusal.explain(decision, str(failures[0]) if failures else None))
        package = decision.downloads[0]
        if package.name in ("cuda", "gcc") and not tried:
            console.say(refusal.why_install(decision))
        tried.add(package)
        try:
            install(package, needs.target.python, damaged=stamps.get(package))
            arrived.add(package.name)
        except InstallFailure as failure:
            failures.append(failure)
