"""Finds the environment that a uv command installs into."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fatwood.commands.install import arguments
from fatwood.commands.install.environment import Environment, survey
from fatwood.hook import notices
from fatwood.hook.installer.startup import LEFT_ALONE
from fatwood.util.errors import UsageError

_INSTALLING = (["pip", "install"], ["pip", "sync"], ["sync"], ["add"])
ELSEWHERE, NO_CACHE = ("-t", "--target", "--prefix"), ("--no-cache", "--no-cache-dir", "-n")
_TEXT = r'\s+"(.*)",$'
# By an option's spellings, how `--show-settings` says that it holds.
_CONFIGURED = {
    ("--target", "-t"): r"^ +target: Some\(\s+Target\(" + _TEXT,
    ("--prefix",): r"^ +prefix: Some\(\s+Prefix\(" + _TEXT,
    ("--python", "-p"): r"^ +python: Some\(" + _TEXT,
    ("--system",): r"^ +system: true,",
    ("--reinstall", "--force-reinstall"): r"^ +reinstall: All,",
    ("--upgrade", "-U"): r"^ +upgrade: (?:All,|Upgrade \{\s+strategy: All\b)",
    NO_CACHE: r"^ +no_cache: true,",
}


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


def with_configured(uv: str, words: Sequence[str], variables: Mapping[str, str], cwd: str | None = None) -> list[str]:
    """Add the options that uv takes from its files and variables, as far as they decide what happens to torch.

    Only uv knows which of its files count. If it doesn't say, the words stay as they are.
    """
    if subcommand(words)[:1] != ["pip"]:
        return list(words)
    taken = {key: value for key, value in _CONFIGURED.items() if "-U" not in key or subcommand(words)[1] == "install"}
    end = words.index("--") if "--" in words else len(words)
    command = [uv, *words[:end], "--show-settings", *words[end:]]
    done = subprocess.run(command, capture_output=True, check=False, env=variables, cwd=cwd, stdin=subprocess.DEVNULL)
    shown, added = os.fsdecode(done.stdout), []
    for spellings, pattern in taken.items():
        if (found := re.search(pattern, shown, re.MULTILINE)) and not arguments.values(words, *spellings):
            added.append("=".join([spellings[0], *(re.sub(r"\\(.)", r"\1", value) for value in found.groups())]))
    return [*words[:end], *added, *words[end:]]


class _Command(NamedTuple):
    uv: str
    words: list[str]
    variables: dict[str, str]
    cwd: str


def _installing_parent(process: int) -> _Command | None:
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        for parent in psutil.Process(process).parents()[:2]:  # on Windows, a launcher stands between them
            if Path(parent.exe()).stem != "uv":
                continue
            words = arguments.without(parent.cmdline()[1:], "--directory")  # uv has changed to it by now
            if not installs(words):
                return None
            uv, variables, cwd = parent.exe(), parent.environ(), parent.cwd()
            return _Command(uv, with_configured(uv, words, variables, cwd), variables, cwd)
    return None


def lender(process: int) -> dict[str, Any] | None:
    """For a build under a uv that fatwood did not start: return the torch of the environment that uv installs into."""
    command = _installing_parent(process)
    environment = command and target_of(*command)
    return environment.lender if environment else None


def unknown_uv(process: int) -> dict[str, bool]:
    """Likewise, return whether the command should keep the environment's torch, and whether it uses uv's cache."""
    command = _installing_parent(process)
    if command is None or subcommand(command.words) != ["pip", "install"]:
        return {"keeps": False}
    return {
        "keeps": not arguments.values(command.words, *ELSEWHERE),
        "caches": not arguments.values(command.words, *NO_CACHE),
    }
