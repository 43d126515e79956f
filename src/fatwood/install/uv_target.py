"""Finds the environment that a uv command installs into."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fatwood.errors import UsageError
from fatwood.hook import installer_notices as notices
from fatwood.hook.installer import LEFT_ALONE
from fatwood.install import arguments
from fatwood.install.environment import Environment, survey

_INSTALLING = (["pip", "install"], ["pip", "sync"], ["sync"], ["add"])


def subcommand(words: Sequence[str]) -> list[str]:
    plain = arguments.values(words, "")
    return plain[: 2 if plain[:1] == ["pip"] else 1]


def installs(words: Sequence[str]) -> bool:
    return subcommand(words) in _INSTALLING and not arguments.values(words, "-h", "--help")


def target_of(
    uv: str, words: Sequence[str], variables: Mapping[str, str], cwd: str | None = None
) -> Environment | None:
    """Return the environment that uv will choose, or None where it has yet to make one, or will refuse."""
    passed = [item for item in arguments.parse(words) if item.option in ("--system", "--directory", "--project")]
    request = arguments.values(words, "-p", "--python")[-1:] or [variables.get("UV_PYTHON", "")]
    command = [uv, "python", "find", *(word for item in passed for word in item.words), *filter(None, request)]
    if subcommand(words)[:1] == ["pip"]:
        command.append("--no-project")
    variables = {**variables, notices.VARIABLE: LEFT_ALONE}
    done = subprocess.run(command, capture_output=True, check=False, env=variables, cwd=cwd)
    with contextlib.suppress(UsageError):
        return None if done.returncode else survey(os.fsdecode(done.stdout).strip(), variables)
    return None


def lender(process: int) -> dict[str, Any] | None:
    """For a build under a uv that fatwood did not start: return the torch of the environment that uv installs into."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        for parent in psutil.Process(process).parents()[:2]:  # on Windows, a launcher stands between them
            if Path(parent.exe()).stem != "uv":
                continue
            words = arguments.without(parent.cmdline()[1:], "--directory")  # uv has changed to it by now
            environment = target_of(parent.exe(), words, parent.environ(), parent.cwd()) if installs(words) else None
            return environment.lender if environment else None
    return None
