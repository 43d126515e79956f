"""Reads the compile and link commands that setuptools and torch compose."""

from __future__ import annotations

import itertools
import os
import re
import shlex
import sys
import sysconfig

from ..facts import python_facts

_QUOTE = re.compile(r'(\\*)"')


def unquote(flags: list[str] | None, with_ninja: bool) -> list[str]:
    """Return the words that the compiler would get for flags that torch has prepared for ninja."""
    if os.name == "nt":
        return [windows_word(flag, with_ninja) for flag in flags or []]
    return [word for flag in flags or [] for word in shlex.split(flag)]


def windows_word(flag: str, with_ninja: bool) -> str:
    """Return the word that cl or nvcc would get.

    torch only puts quotes round a flag that has a space. ninja pastes the flag into a command line, where a backslash
    and a quote make a quote, and any other quote is dropped. Without ninja, the flag arrives as it was written.
    """
    has_space = " " in flag and flag[0] == flag[-1] == '"'
    word = flag[1:-1] if has_space else flag
    has_bare_quote = any(len(slashes) % 2 == 0 for slashes in _QUOTE.findall(word))
    # ninja would tear apart a string with a space, so a definition such as -DNAME="a b" can only be meant literally.
    if has_bare_quote and word[1:2] == "D" and (has_space or not with_ninja):
        return word
    return _without_quoting(word)


def _without_quoting(word: str) -> str:
    """Read the word as a Windows program does. Within quotes, two quotes in a row stand for one."""
    is_quoted, closed_at = False, -1

    def meaning(quote: re.Match[str]) -> str:
        nonlocal is_quoted, closed_at
        pairs, escaped = divmod(len(quote[1]), 2)
        is_doubled = not quote[1] and quote.start() == closed_at
        closed_at = quote.end() if is_quoted and not escaped else -1
        is_quoted ^= not escaped
        return "\\" * pairs + '"' * (escaped or is_doubled)

    return _QUOTE.sub(meaning, word)


def without_build_environment(flags: list[str]) -> list[str]:
    """Remove an isolated build's empty `include` folder, which setuptools adds and whose name changes each time."""
    folder = os.path.join(sys.exec_prefix, "include")
    if python_facts()["prefix"] == sys.prefix or any(files for _, _, files in os.walk(folder)):
        return flags
    return [flag for flag in flags if flag != "-I" + folder]


def inherits_debug_flag(flags: list[str]) -> bool:
    """Return whether the flags have `-g`, and all their debugging options come from Python's own build."""

    def for_debugging(words: list[str]) -> list[str]:
        return [word for word in words if word.startswith(("-g", "-fsanitize"))]

    from_user = " ".join(os.environ.get(name, "") for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS")).split()
    from_python = for_debugging((sysconfig.get_config_var("CFLAGS") or "").split())
    return "-g" in flags and for_debugging(flags) == from_python and not for_debugging(from_user)


def is_program(word: str) -> bool:
    """Return whether the word is not an option. A command may start with several such words, as in CC="ccache gcc"."""
    return not word.startswith(("-", "/") if os.name == "nt" else "-")


def spelled_out(command: list[str]) -> list[str]:
    """Return setuptools' link command in full. Call this while the command runs, since a response file is temporary.

    For a command that is too long for Windows, setuptools writes each argument on a line of its own, within quotes.
    """
    if len(command) != 2 or not command[1].startswith("@"):
        return command
    with open(command[1][1:], encoding="utf-16") as file:
        return [command[0], *(line[1:-1] for line in file.read().split("\n"))]


def read_link(words: list[str], objects: list[str]) -> tuple[list[str], str]:
    """Return the flags and the output of setuptools' link command."""
    flags = [word for word in itertools.dropwhile(is_program, words) if word not in objects]
    if os.name == "nt":
        output = next(flag for flag in flags if flag.startswith("/OUT:"))
        return [flag for flag in flags if flag != output], os.path.abspath(output[len("/OUT:") :])
    index = flags.index("-o")
    return flags[:index] + flags[index + 2 :], os.path.abspath(flags[index + 1])


def library_name(path_or_flag: str) -> str:
    """Return the bare name of a library: `libcore.so`, `-lcore` and `-l:libcore.so` all give `core`."""
    name = os.path.basename(path_or_flag)
    for prefix in ("-l:", "-l", "lib"):
        name = name[len(prefix) :] if name.startswith(prefix) else name
    return name.split(".")[0]
