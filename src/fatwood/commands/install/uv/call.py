"""Reads and extends the arguments of a uv command."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fatwood.commands.install import arguments
from fatwood.hook import notices

_INSTALLING = (["pip", "install"], ["pip", "sync"], ["sync"], ["add"])
TARGET_OPTIONS, NO_CACHE_OPTIONS = ("-t", "--target", "--prefix"), ("--no-cache", "--no-cache-dir", "-n")
REFETCH_OPTIONS = ("-U", "--upgrade", "--reinstall", "--force-reinstall")
CONSTRAINTS, EXCLUDES, BUILD_CONSTRAINTS = "UV_CONSTRAINT", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT"
OPTIONS_OF = {
    CONSTRAINTS: ("--constraint", "--constraints", "-c"),
    EXCLUDES: ("--excludes", "--exclude"),
    BUILD_CONSTRAINTS: ("--build-constraint", "--build-constraints", "-b"),
}


@dataclass(frozen=True)
class Call:
    """uv's arguments, and the variables to add to its environment."""

    words: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)

    def with_options(self, *options: str) -> Call:
        end = self.words.index("--") if "--" in self.words else len(self.words)
        return Call([*self.words[:end], *options, *self.words[end:]], self.variables)

    def with_list(self, variable: str, lines: Iterable[str]) -> Call:
        """Return a call with a further file of constraints or excludes, besides the user's own.

        An option overrides its variable, so the file goes where the user's are. It is a URI, since uv splits at spaces.
        """
        path = new_folder() / "requirements.txt"
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        if arguments.values(self.words, *OPTIONS_OF[variable]):
            return self.with_options(f"{OPTIONS_OF[variable][0]}={path.as_uri()}")
        earlier = self.variables.get(variable, os.environ.get(variable, ""))
        return Call(self.words, {**self.variables, variable: f"{earlier} {path.as_uri()}".strip()})


def new_folder() -> Path:
    """Create a private folder that lasts as long as the installer's command."""
    return Path(tempfile.mkdtemp(dir=notices.state()["folder"]))


def subcommand(words: Sequence[str]) -> list[str]:
    """Return the words that name uv's subcommand, such as `["pip", "install"]`."""
    plain = arguments.values(words, "")
    return plain[: 2 if plain[:1] == ["pip"] else 1]


def installs(words: Sequence[str]) -> bool:
    """Return whether the command installs packages."""
    return subcommand(words) in _INSTALLING and not arguments.values(words, "-h", "--help")


def as_dry_run(call: Call) -> Call:
    """Return a call that prints its plan as plain text, whatever the user has asked of the real one."""
    words = arguments.without(
        call.words, "--quiet", "--dry-run", "--check", "--color", "--output-format", "--require-hashes"
    )
    words = [
        re.sub("q", "", word) if re.fullmatch(r"-[qnU]+", word) else word
        for word in words
        if not re.fullmatch("-q+", word)
    ]
    return Call(words, call.variables).with_options("--dry-run", "--color=never")
