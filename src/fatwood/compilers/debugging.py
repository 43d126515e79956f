"""Drops debug information that the project didn't ask for. It takes a quarter of a C++ compile and changes no code."""

from __future__ import annotations

import re

from fatwood.model.flags.options import Flags
from fatwood.model.request import Request

_STRIPS = re.compile(r"-s|-Wl,(?:.*,)?(?:-s|-S|--strip-all|--strip-debug)(?:,.*)?")


def with_less_debugging(flags: Flags, request: Request) -> Flags:
    """Lower a `-g` that came from Python's own flags. Line tables stay for backtraces, unless the link strips them."""
    if not request.inherits_debug_flag:
        return flags
    level = "-g0" if any(map(_STRIPS.fullmatch, request.link_flags)) else "-g1"
    return Flags(level if flag == "-g" else flag for flag in flags) if "-g" in flags else flags
