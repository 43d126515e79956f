"""Symbols as they read in both builds."""

from __future__ import annotations

import re

from pydemumble import demangle

# nvcc hashes a file's path and contents into the names of its unnamed namespace and its static entities.
HASHED = re.compile(r"_GLOBAL__N_\w*|_INTERNAL_\w*::|__nv_static_\d+_\w+?(?=_Z)|\(anonymous namespace\)")


def readable(symbol: str) -> str:
    return HASHED.sub("", demangle(symbol) or symbol)
