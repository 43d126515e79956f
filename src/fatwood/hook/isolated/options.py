"""Tells the interpreter's options from the program on a Python's command line."""

from __future__ import annotations

_SWITCHES = "bBdEiIOPqRsSuv"
_WITH_VALUE = "WX"
_PROGRAMS = "cm"
_LONG_WITH_VALUE = "--check-hash-based-pycs"


class Invocation:
    """The arguments of a Python, in two parts."""

    def __init__(self, options: list[str], switches: str, program: list[str]) -> None:
        self.options = options
        self.switches = switches  # These are the letters of the options that take no value.
        # This is `-c TEXT`, `-m MODULE`, a script or `-`, and then its arguments. It is empty for the prompt.
        self.program = program

    @property
    def ignores_environment(self) -> bool:
        return "I" in self.switches or "E" in self.switches


def parse_arguments(arguments: list[str]) -> Invocation | None:
    """Split the words after a Python's name. Return None if they run no program, as `-V`, or have an unknown option."""
    options: list[str] = []
    switches, rest = "", list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            return None if rest[:1] in (["-c"], ["-m"]) else Invocation(options, switches, rest)
        if word == _LONG_WITH_VALUE and rest:
            options += [word, rest.pop(0)]
            continue
        tail = word[1:].lstrip(_SWITCHES)
        letters = word[1 : len(word) - len(tail)]
        switches += letters
        if letters:
            options.append("-" + letters)
        if not tail:
            continue
        if tail[0] not in _WITH_VALUE + _PROGRAMS or not (tail[1:] or rest):
            return None
        option = ["-" + tail[0], tail[1:] or rest.pop(0)]
        if tail[0] in _PROGRAMS:
            return Invocation(options, switches, option + rest)
        options += option
    return Invocation(options, switches, rest)
