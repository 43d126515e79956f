"""Fetches build tools into a temporary folder, with the user's installer and options, anew for each command."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fatwood.commands.install.environment import Environment
from fatwood.commands.install.programs import find_uv, pip_command
from fatwood.hook import notices
from fatwood.hook.installer.stand_ins import write_stand_in
from fatwood.hook.installer.startup import HOOK_DISABLED
from fatwood.hook.watch import ENGINE_VARIABLE
from fatwood.util import console, settings
from fatwood.util.errors import FatwoodError
from fatwood.util.redact import redact

# The user sets these variables for their own install, and they must not apply to the tools.
_NOT_FOR_TOOLS = re.compile(
    r"PIP_(?:USER|TARGET|PREFIX|ROOT|REQUIRE_\w+|NO_DEPS|NO_BUILD_ISOLATION|REQUIREMENT|EDITABLE|REPORT|DRY_RUN)"
    r"|UV_(?:REQUIRE_HASHES|NO_BINARY\w*|OVERRIDE|EXCLUDE|CONSTRAINT)|FATWOOD_BUILD_TOOLS"
)
_NO_CONNECTION = re.compile(r"Connect(?:ion)?Error|ConnectTimeout|ProxyError|SSLError|error sending request|dns error")


class Unavailable(FatwoodError):
    """The tools could not be fetched. `might_fetch_part` says whether fetching them one by one is worth trying."""

    def __init__(self, reason: str, might_fetch_part: bool = False) -> None:
        super().__init__(reason)
        self.might_fetch_part = might_fetch_part


def fetch_tools(requirements: Sequence[str], environment: Environment, scratch: Path) -> Path:
    """Return a folder in `scratch` with the requirements and their dependencies, except torch.

    The steps of one command share the folder.
    """
    kept = {name: version for name in ("torch", "numpy") if (version := environment.version_of(name))}
    identity = json.dumps([sorted(requirements), kept, environment.abi])
    folder = scratch / f"tools-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    if not folder.is_dir():
        _fetch(requirements, environment, kept, folder)
    return folder


def _fetch(requirements: Sequence[str], environment: Environment, kept: dict[str, str], folder: Path) -> None:
    """Fill the folder. A stand-in for each `kept` package makes the resolver fit the tools to it without fetching it."""
    if not settings.OFFLINE.get():
        console.say(f"fetching {', '.join(requirements)} for the build (your environment is left as it is)")
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
        draft = Path(scratch, "tools")
        stand_ins = {name: write_stand_in(scratch, name, version) for name, version in kept.items()}
        problem = _install([*requirements, *stand_ins.values()], environment, draft)
        if "numpy" in problem and "numpy" in stand_ins:  # The project needs another numpy for its build.
            del stand_ins["numpy"]
            problem = _install([*requirements, *stand_ins.values()], environment, draft)
        if problem:
            raise _unavailable(problem)
        for name in stand_ins:
            for record in draft.glob(f"{name}-*.dist-info"):
                shutil.rmtree(record)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another build has just made it.
                raise


def _install(requirements: Sequence[str], environment: Environment, target: Path) -> str:
    """Run the installer. Return what it printed if it failed, and otherwise an empty string."""
    command, cwd = _offered_command() or (_default_command(environment), str(target.parent))
    is_uv = command[1:3] == ["pip", "install"]
    options = ["--python", environment.python, "--link-mode=copy"] if is_uv else ["--no-user", "--no-input"]
    variables = {
        name: value
        for name, value in os.environ.items()
        if name != ENGINE_VARIABLE and not _NOT_FOR_TOOLS.fullmatch(name)
    }
    variables |= {
        notices.VARIABLE: HOOK_DISABLED,
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    if settings.OFFLINE.get():  # Local folders are still searched.
        options.append("--offline" if is_uv else "--no-index")
        command = [word for word in command if not re.match(r"--find-links=https?:", word)]
        links = variables.get("PIP_FIND_LINKS", "").split()
        variables["PIP_FIND_LINKS"] = " ".join(link for link in links if not re.match(r"https?:", link))
    done = subprocess.run(
        [*command, *options, "--target", str(target), "--", *requirements],
        cwd=cwd,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
        text=True,
        errors="replace",
    )
    if done.returncode == 0:
        return ""
    return redact(done.stderr.strip()) or f"exit status {done.returncode}"


def _offered_command() -> tuple[list[str], str] | None:
    """Return the running installer's command, and the folder to run it in."""
    with contextlib.suppress(KeyError, OSError):
        offer = json.loads(Path(notices.state()["command"]).read_text(encoding="utf-8"))
        return offer["words"], offer["cwd"]
    return None


def _default_command(environment: Environment) -> list[str]:
    """Return the installer for a build that was offered none: a plain setup.py, or one under an external uv."""
    uv = os.environ.get("UV") or (None if environment.has_pip else find_uv(environment))
    command = [uv, "pip"] if uv else pip_command(environment)
    if command is None:
        raise Unavailable("neither pip nor uv is installed")
    return [*command, "install"]


def _unavailable(problem: str) -> Unavailable:
    if settings.OFFLINE.get():
        return Unavailable("FATWOOD_OFFLINE is set", might_fetch_part=True)
    if _NO_CONNECTION.search(problem):
        return Unavailable("the package index can't be reached")
    errors = re.findall(r"^\s*(?:ERROR:|error:|cause:|[×╰─▶]+) +(.*(?:\n {4,}\S.*)*)", problem, re.MULTILINE)
    reason = next((error for error in reversed(errors) if "http" not in error), problem.splitlines()[-1])
    return Unavailable(" ".join(reason.split())[:300].rstrip("."), might_fetch_part=True)
