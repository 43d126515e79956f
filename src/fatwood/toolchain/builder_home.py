"""Decides which folder torch's builder gets as its CUDA_HOME."""

from __future__ import annotations

from fatwood.model.target import Target
from fatwood.toolchain import store
from fatwood.toolchain.assemble.completion import complete
from fatwood.toolchain.assemble.home import home_of
from fatwood.toolchain.assemble.stand_in_home import make_stand_in
from fatwood.toolchain.model import Requirements
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.select.decision import decide


def builder_home(target: Target, tracker: FileWatch) -> str | None:
    """Return the home of the toolkit that a build would use, or a stand-in if that toolkit comes from the store."""
    requirements = Requirements(target, cuda=True)
    chosen = decide(requirements, tracker).toolkit
    if chosen is None or chosen.found is None:
        return None
    toolkit = chosen.found
    if chosen.download:
        return make_stand_in(target, toolkit.version, None, tracker)
    if target.python.windows:  # A view consists of links, which need a privilege on Windows.
        return toolkit.home
    home = home_of(complete(toolkit, requirements, tracker).toolkit, tracker)
    # The stand-in stays once its toolkit is installed, so that the flags which projects derive from it stay the same.
    if store.holds(toolkit.home) and not chosen.named:
        return make_stand_in(target, toolkit.version, home, tracker) or home
    return home
