"""Recognizes the options with which a compiler writes or reads side files, which it names after the object."""

from __future__ import annotations

from collections.abc import Iterable

# Each table holds the starts of options.
_DEPENDENCIES = ("-MD", "-MMD", "-MF")
_PROFILE_USE = ("-fprofile-use", "-fbranch-probabilities", "-fauto-profile")
_OTHERS = (
    *("--coverage", "-coverage", "-ftest-coverage", "-fprofile-arcs", "-fprofile-generate", "-gsplit-dwarf"),
    *("-fstack-usage", "-fcallgraph-info", "-ftime-trace", "-fdump-", "-fsave-optimization-record"),
    *("-save-temps", "--save-temps"),
)


def has_side_files(words: Iterable[str]) -> bool:
    return any(word.startswith(_DEPENDENCIES + _PROFILE_USE + _OTHERS) for word in words)


def lists_dependencies(words: Iterable[str]) -> bool:
    return any(word.startswith(_DEPENDENCIES) for word in words)


def reads_profile(words: Iterable[str]) -> bool:
    return any(word.startswith(_PROFILE_USE) for word in words)
