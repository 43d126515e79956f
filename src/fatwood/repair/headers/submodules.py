"""Explains a header that is missing because a git submodule was never fetched.

fatwood doesn't fetch it, since that would change the user's files.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fatwood.repair.analysis.diagnostics import missing_header
from fatwood.repair.model import Repair, Rule, RuleContext
from fatwood.util.errors import FatwoodError

_SETTING = re.compile(r'^\s*(path|url)\s*=\s*"?(.*?)"?\s*$', re.MULTILINE)


class Submodule(NamedTuple):
    checkout: Path
    folder: Path
    url: str

    @property
    def command(self) -> str:
        if (self.checkout / ".git").exists():
            return shlex.join(["git", "-C", str(self.checkout), "submodule", "update", "--init", "--recursive"])
        clone = shlex.join(["git", "clone", "--recursive", "--", self.url, str(self.folder)])
        return f"{clone}\n(this copy is no git checkout, so it doesn't say which commit the project expects)"


def empty_submodules(source: str) -> Iterator[Submodule]:
    for checkout in Path(source).parents:
        try:
            listing = (checkout / ".gitmodules").read_text("utf-8-sig", "replace")
        except OSError:
            continue
        for section in re.split(r"^\s*\[", listing, flags=re.MULTILINE):
            settings = dict(_SETTING.findall(section))
            if "path" in settings and next(os.walk(checkout / settings["path"]), ("", [], []))[1:] == ([], []):
                yield Submodule(checkout, checkout / settings["path"], settings.get("url", ""))


def _name_missing(context: RuleContext) -> Iterator[Repair]:
    for error in context.errors:
        if not (name := missing_header(error)) or not error.location:
            continue
        path, line = error.location
        folders = (os.path.dirname(path), *context.unit.flags.include_folders)
        wanted = [Path(os.path.realpath(os.path.join(folder, name))) for folder in folders]
        for submodule in empty_submodules(context.closure.source.path):
            if any(place.is_relative_to(submodule.folder) for place in wanted):
                raise FatwoodError(
                    f"{path}:{line} includes {name}, which is missing: the git submodule {submodule.folder} was never "
                    f"fetched.\nfix: {submodule.command}"
                )
    yield from ()


RULE = Rule(
    "Submodules that were never fetched",
    "Where the compiler misses a header that would lie in an empty folder that `.gitmodules` names, the build stops"
    " with the `git` command that fetches it.",
    _name_missing,
)
