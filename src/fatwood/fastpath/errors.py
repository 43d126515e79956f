"""Defines the exceptions by which a fast strategy declines a source. Each costs an attempt, but never the build."""

from __future__ import annotations


class Unsupported(Exception):
    """The strategy isn't sure to keep the source's meaning. The message gives the reason."""


class MoreOperators(Exception):
    """The code may use operators of torch whose headers were left out."""

    def __init__(self, names: frozenset[str]) -> None:
        super().__init__(*sorted(names))
        self.names = names


class MissingBody(Exception):
    """The code needs a function whose body was left out."""
