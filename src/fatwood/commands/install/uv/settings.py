"""Asks uv which options its configuration files and variables add to a command."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from fatwood.commands.install import arguments
from fatwood.commands.install.uv.call import (
    NO_CACHE_OPTIONS,
    subcommand,
)

_TEXT = r'\s+"(.*)",$'
# This maps an option's spellings to the text by which `--show-settings` shows that it is set.
_CONFIGURED = {
    ("--target", "-t"): r"^ +target: Some\(\s+Target\(" + _TEXT,
    ("--prefix",): r"^ +prefix: Some\(\s+Prefix\(" + _TEXT,
    ("--python", "-p"): r"^ +python: Some\(" + _TEXT,
    ("--system",): r"^ +system: true,",
    ("--reinstall", "--force-reinstall"): r"^ +reinstall: All,",
    ("--upgrade", "-U"): r"^ +upgrade: (?:All,|Upgrade \{\s+strategy: All\b)",
    NO_CACHE_OPTIONS: r"^ +no_cache: true,",
}


def with_configured_options(
    uv: str, words: Sequence[str], variables: Mapping[str, str], cwd: str | None = None
) -> list[str]:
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
