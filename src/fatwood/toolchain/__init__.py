"""Lists compilers and CUDA toolkits, probes them, chooses a set that fits, and installs what is missing.

`find` runs on every warm load, so this module imports only what it takes to read the probe cache.
"""

from __future__ import annotations

import os

from fatwood.model.target import Target
from fatwood.toolchain import probe_cache
from fatwood.toolchain.model import Compiler, Requirements, Toolchain, Toolkit

__all__ = ["Compiler", "Requirements", "Toolchain", "Toolkit", "cuda_home", "exports", "find", "provide"]


def find(requirements: Requirements) -> Toolchain | None:
    """Choose among the installed programs. Return None if nothing fits, or if something has to be installed first."""

    def decide(tracker: probe_cache.FileWatch) -> Toolchain | None:
        from fatwood.toolchain.select.decision import decide

        return decide(requirements, tracker).ready

    return probe_cache.cached(("find", requirements, probe_cache.environment_key()), decide)


def provide(requirements: Requirements) -> Toolchain:
    """Choose as `find` does, but install what is missing or damaged.

    Raise ToolchainError, with the reasons, if nothing fits.
    """
    from fatwood.toolchain.install.mend import mend

    if (found := find(requirements)) and not mend(found, requirements.target.python):
        return found
    from fatwood.toolchain.provision import provision

    provided = provision(requirements)
    return provision(requirements) if mend(provided, requirements.target.python) else provided


def cuda_home(target: Target) -> str | None:
    """Return the CUDA_HOME for torch's builder.

    This downloads nothing, but the folder may be a stand-in that installs a toolkit on first use.
    """

    def decide(tracker: probe_cache.FileWatch) -> str | None:
        from fatwood.toolchain.builder_home import builder_home

        return builder_home(target, tracker)

    if not target.torch.cuda:
        return None
    try:
        home = probe_cache.cached(("home", target, probe_cache.environment_key()), decide)
    except probe_cache.UnknownStoreFormat as error:  # A program that only imports the builder must still run.
        _warn(f"CUDA_HOME is None. {error}")
        return None
    if home is None and target.gpus:  # Without this warning, a project would silently leave out its CUDA part.
        _warn(f"no CUDA toolkit fits torch {target.torch.version}, so CUDA_HOME is None. See `fatwood doctor`.")
    return home


def exports(toolchain: Toolchain) -> dict[str, str]:
    """Return the environment variables that make CMake, a Makefile or torch's own builder use this toolchain."""
    from fatwood.toolchain.assemble.variables import variables_for

    return variables_for(toolchain, os.environ)


def _warn(message: str) -> None:
    from fatwood.util import console

    console.say(message)
