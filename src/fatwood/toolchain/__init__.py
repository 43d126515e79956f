"""Lists compilers and CUDA toolkits, probes them, chooses a set that fits, and installs what is missing.

`find` runs on every warm load, so this module imports only what reading a remembered answer takes.
"""

from __future__ import annotations

from fatwood.target import Target
from fatwood.toolchain import memory
from fatwood.toolchain.model import Compiler, Needs, Toolchain, Toolkit

__all__ = ["Compiler", "Needs", "Toolchain", "Toolkit", "cuda_home", "exports", "find", "provide"]


def find(needs: Needs) -> Toolchain | None:
    """The choice among what is installed. None if something has to be installed first, or if nothing fits."""

    def decide(watch: memory.Watch) -> Toolchain | None:
        from fatwood.toolchain.decision import decide

        return decide(needs, watch).ready

    return memory.remembered(("find", needs, memory.circumstances()), decide)


def provide(needs: Needs) -> Toolchain:
    """As `find`, but installs what is missing or damaged. Raises ToolchainError, with the reasons, if nothing fits."""
    from fatwood.toolchain.mend import mend

    if (found := find(needs)) and not mend(found, needs.target.python):
        return found
    from fatwood.toolchain.provision import provision

    provided = provision(needs)
    return provision(needs) if mend(provided, needs.target.python) else provided


def cuda_home(target: Target) -> str | None:
    """What the CUDA_HOME of torch's builder should be. Downloads nothing: it may be a stand-in that does so later."""

    def decide(watch: memory.Watch) -> str | None:
        from fatwood.toolchain.home import offer_home

        return offer_home(target, watch)

    if not target.torch.cuda:
        return None
    home = memory.remembered(("home", target, memory.circumstances()), decide)
    if home is None and target.gpus:  # else a project leaves out its CUDA part without a word
        from fatwood import console

        console.say(f"no CUDA toolkit fits torch {target.torch.version}, so CUDA_HOME is None. See `fatwood doctor`.")
    return home


def exports(toolchain: Toolchain) -> dict[str, str]:
    """The variables that make CMake, a Makefile or torch's own builder use this toolchain."""
    from fatwood.toolchain.variables import variables_for

    return variables_for(toolchain)
