"""Spells out the options that flags hide: those in `@file`, `-Wp,...`, `-Xcompiler` and the tools' variables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fatwood.model.flags.options import NO_FLAGS, Flags

# The variables whose values nvcc, cl and link read as more options.
_VARIABLES = (
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES"),
    *("CUDAFE_FLAGS", "NVVM_FLAGS", "PTXAS_FLAGS", "OCG_FLAGS", "CL", "_CL_", "LINK", "_LINK_"),
)
# nvcc pastes the values of these options into a shell command.
_FOR_SHELL = ("-Xcompiler", "-Xptxas", "-Xnvlink", "-Xcudafe", "-Xfatbin", "-Xcicc")
_FOR_TOOL = ("-Xlinker", "-Xpreprocessor", "-Xassembler", "-Xclang")
_LISTS = ("-Wp,", "-Wl,", "-Wa,")
_WORD = r"""(?:[^\s'"\\]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')+"""
_QUOTED = r"""\\(.)|"((?:[^"\\]|\\.)*)"|'([^']*)'"""


class Expansion(NamedTuple):
    flags: Flags  # All the options, whichever tool gets them.
    hidden: Flags  # Those of them that were not given as words of their own.
    files: tuple[str, ...]  # The files of options that were read.


def split_words(text: str) -> list[str]:
    """Split the text as the compilers split a file of options."""
    if os.name == "nt":
        from fatwood.model.flags.msvc import split_command_line

        return [word for line in text.splitlines() for word in split_command_line(line)]

    def unquoted(found: re.Match[str]) -> str:
        return found[1] or found[3] or re.sub(r"\\(.)", r"\1", found[2] or "")

    return [re.sub(_QUOTED, unquoted, word, flags=re.DOTALL) for word in re.findall(_WORD, text, re.DOTALL)]


def options_in(variables: Mapping[str, str]) -> Flags:
    """Return the options that the compilers take from these environment variables."""
    return Flags(word for name in _VARIABLES if name in variables for word in split_words(variables[name]))


def expand(flags: Flags, directory: str, added: Flags = NO_FLAGS) -> Expansion:
    """Spell out the hidden options.

    Relative paths start in `directory`. `added` are options that reach the tools without being among the flags.
    """
    files: list[str] = []

    def read(name: str) -> list[str]:
        path = os.path.join(directory, name)
        if path in files or not os.path.isfile(path):
            return []
        files.append(path)
        try:
            with open(path, "rb") as file:
                content = file.read()
        except OSError:  # The compiler will say so.
            return []
        is_wide = content.startswith(b"\xff\xfe")
        return split_words(content.decode("utf-16", "replace") if is_wide else os.fsdecode(content))

    def spelled_out(outer: Flags, is_hidden: bool) -> Iterator[tuple[str, bool]]:
        for item in outer.options:
            if item.name.startswith("@"):
                inner = read(item.name[1:])
            elif item.name == "-optf":
                inner = [word for name in item.value.split(",") for word in read(name)]
            elif item.name in _FOR_SHELL:
                inner = [word for part in item.value.split(",") for word in split_words(part)]
            elif item.name in _FOR_TOOL:
                inner = item.value.split(",")
            elif item.name.startswith(_LISTS):
                inner = item.name.split(",")[1:]
            else:
                yield from ((word, is_hidden) for word in item.words)
                continue
            yield from spelled_out(Flags(inner), True)

    found = [*spelled_out(flags, False), *spelled_out(added, True)]
    words = tuple(word for word, _ in found)
    hidden = Flags(word for word, is_hidden in found if is_hidden)
    # An option and its value may be hidden separately, as in `-Xlinker -L -Xlinker lib`, so new words are parsed whole.
    return Expansion(flags if words == flags else Flags(words), hidden, tuple(files))
