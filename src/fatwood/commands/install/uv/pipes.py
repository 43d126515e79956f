"""Makes a uv command repeatable when it reads requirements from a pipe."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from fatwood.commands.install import arguments
from fatwood.commands.install.uv.call import (
    OPTIONS_OF,
    new_folder,
    subcommand,
)

_FILE_OPTIONS = ("-r", "--requirement", "--requirements", "--override", "--overrides", *sum(OPTIONS_OF.values(), ()))


def save_piped_input(words: Sequence[str]) -> tuple[list[str], Path | None]:
    """Save to files the requirements that come through pipes, since uv may be run more than once.

    Return the new arguments, and the file that replaces standard input if uv reads that.
    """

    def saved(content: bytes) -> Path:
        path = new_folder() / "requirements.txt"
        path.write_bytes(content)
        return path

    result: list[str] = []
    given = None
    for option, value, original in arguments.parse(words):
        is_list = option in _FILE_OPTIONS or (not option and subcommand(words) == ["pip", "sync"])
        if is_list and value in ("-", "/dev/stdin"):
            given = given or saved(sys.stdin.buffer.read())
        elif is_list and Path(value).is_fifo():
            result += [*original[:-1], original[-1].removesuffix(value) + str(saved(Path(value).read_bytes()))]
            continue
        result += original
    return result, given
