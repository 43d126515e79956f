"""One decision from end to end: read the demands, list and probe, choose, and complete what was chosen."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from fatwood.toolchain import components, store
from fatwood.toolchain.assemble.completion import SYSTEM_INCLUDE, complete
from fatwood.toolchain.assemble.python_headers import supply
from fatwood.toolchain.candidate import Candidate, Package, T
from fatwood.toolchain.discover import msvc, search
from fatwood.toolchain.model import Compiler, Requirements, Toolchain, Toolkit
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.select import offers
from fatwood.toolchain.select.choose import Choice, choose, passed_over, suitable_toolkits
from fatwood.toolchain.select.demands import Demands, read_demands
from fatwood.util import settings

# The architecture list is the build's own business, and it says what it does about these.
_SAID_ELSEWHERE = ("arch-too-new-for-nvcc", "arch-dropped-by-nvcc")


@dataclass(frozen=True)
class Decision:
    demands: Demands
    toolkits: list[Candidate[Toolkit]]  # what is on the machine
    compilers: list[Candidate[Compiler]]
    choice: Choice | None = None
    downloads: tuple[Package, ...] = ()  # to install first, in this order. More may show once they are here
    lacking: tuple[Package, ...] = ()  # parts that it can't do without, and that can't be had
    ready: Toolchain | None = None

    @property
    def toolkit(self) -> Candidate[Toolkit] | None:
        """The chosen one. Where only a compiler is lacking, the first that suits torch."""
        if self.choice:
            return self.choice.toolkit
        return next(iter(suitable_toolkits(self.toolkits, self.demands)), None)


def decide(needs: Requirements, watch: FileWatch, obtainable: Callable[[Package], bool] | None = None) -> Decision:
    """`obtainable` says which packages may be counted on: unless offline, all."""
    python, offline = needs.target.python, settings.OFFLINE.get()
    may_have = obtainable or (lambda package: not offline)
    demands = read_demands(needs, watch)
    named = search.named_compilers(needs.ccbin, needs.cuda)
    compilers = msvc.list_compilers(named, watch) if python.windows else search.list_compilers(python, named, watch)
    packages = os.path.dirname(needs.target.torch.root)
    toolkits = search.list_toolkits(python, packages, needs.cuda_home, watch) if needs.cuda else []

    def with_offers(here: list[Candidate[T]], offered: list[Candidate[T]]) -> list[Candidate[T]]:
        # A package that is in the store and works has been judged on its own answers. One that is broken is replaced.
        working = {store.package_of(one.found.programs[0]) for one in here if one.found and one.found.programs}
        return [
            *here,
            *(one for one in offered if one.download and one.download not in working and may_have(one.download)),
        ]

    while True:
        choice = choose(
            demands,
            with_offers(toolkits, offers.toolkit_offers(needs.target)),
            with_offers(compilers, offers.compiler_offers(needs.target)),
        )
        # A toolset takes seconds to probe, so only the chosen one is. If it turns out broken, choose again.
        if not (choice and python.windows and (probed := msvc.probe(choice.host, watch))):
            break
        compilers = [probed if compiler is choice.host else compiler for compiler in compilers]

    decision = Decision(demands, toolkits, compilers, choice)
    if choice is None or choice.downloads:
        return replace(decision, downloads=tuple(choice.downloads if choice else ()))
    return _finish(decision, choice, may_have, watch)


def _finish(decision: Decision, choice: Choice, may_have: Callable[[Package], bool], watch: FileWatch) -> Decision:
    needs, host = decision.demands.needs, choice.host.found
    assert host
    toolkit = choice.toolkit.found if choice.toolkit else None
    cuda_host = choice.cuda_host.found if choice.cuda_host else None
    completion = complete(toolkit, needs, watch) if toolkit else None
    split = bool(toolkit and SYSTEM_INCLUDE in toolkit.include_dirs)
    supplies = supply(needs.target.python, [host, cuda_host or host], split, watch)

    missing = [*(completion.missing if completion else ()), *filter(None, [supplies.missing])]
    served = bool(offers.conda_platform(needs.target.python.platform))
    if downloads := tuple(package for package in missing if served and may_have(package)):
        return replace(decision, downloads=downloads)
    # Only the compiler can tell whether a source really uses one of the others, so the build may go on without them.
    if lacking := tuple(package for package in missing if package.name in ("python", *components.ESSENTIAL)):
        return replace(decision, lacking=lacking)

    warnings = [
        f"Using {cuda_host or host}{f' with {toolkit}' if toolkit else ''} for want of better: {objection.reason}."
        for objection in choice.accepted
        if objection.fault not in _SAID_ELSEWHERE
    ]
    if missing:
        names = ", ".join(package.name for package in missing)
        command = " ".join(map(str, missing))
        warnings.append(f"{toolkit} lacks {names}. If the build needs that: `fatwood toolchain install {command}`.")
    toolchain = Toolchain(
        host=host,
        cuda=completion.toolkit if completion else None,
        cuda_host=cuda_host,
        include_dirs=supplies.include_dirs,
        library_dirs=supplies.library_dirs,
        nvcc_flags=tuple(dict.fromkeys(flag for objection in choice.accepted for flag in objection.nvcc_flags)),
        passed_over=passed_over(choice, decision.demands, decision.toolkits, decision.compilers),
        warnings=(*warnings, *(completion.warnings if completion else ())),
    )
    return replace(decision, ready=toolchain)
