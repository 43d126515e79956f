"""Lists compilers and CUDA toolkits, probes them, chooses a set that fits, and installs what is missing.

`find` runs on every warm load, so this module imports only what reading a remembered answer takes.
"""

from __future__ import annotations

from fatwood.model.target import Target
from fatwood.toolchain import probe_cache
from fatwood.toolchain.model import Compiler, Requirements, Toolchain, Toolkit

__all__ = ["Compiler", "Requirements", "Toolchain", "Toolkit", "cuda_home", "exports", "find", "provide"]


def find(needs: Requirements) -> Toolchain | None:
    """The choice among what is installed. None if something has to be installed first, or if nothing fits."""

    def decide(watch: probe_cache.FileWatch) -> Toolchain | None:
        from fatwood.toolchain.select.decision import decide

        return decide(needs, watch).ready

    return probe_cache.remembered(("find", needs, probe_cache.environment_key()), decide)


def provide(needs: Requirements) -> Toolchain:
    """As `find`, but installs what is missing or damaged. Raises ToolchainError, with the reasons, if nothing fits."""
    from fatwood.toolchain.install.mend import mend

    if (found := find(needs)) and not mend(found, needs.target.python):
        return found
    from fatwood.toolchain.install.provision import provision

    provided = provision(needs)
    return provision(needs) if mend(provided, needs.target.python) else provided


def cuda_home(target: Target) -> str | None:
    """What the CUDA_HOME of torch's builder should be. Downloads nothing: it may be a stand-in that does so later."""

    def decide(watch: probe_cache.FileWatch) -> str | None:
        from fatwood.toolchain.assemble.home import offer_home

        return offer_home(target, watch)

    if not target.torch.cuda:
        return None
    home = probe_cache.remembered(("home", target, probe_cache.environment_key()), decide)
    if home is None and target.gpus:  # else a project leaves out its CUDA part without a word
        from fatwood.util import console

        console.say(f"no CUDA toolkit fits torch {target.torch.version}, so CUDA_HOME is None. See `fatwood doctor`.")
    return home


def exports(toolchain: Toolchain) -> dict[str, str]:
    """The variables that make CMake, a Makefile or torch's own builder use this toolchain."""
    from fatwood.toolchain.assemble.variables import variables_for

    return variables_for(toolchain)
