"""Standard error as the user's program has left it: absent, closed, full, or a logger with little more than `write`."""

from __future__ import annotations

import contextlib
import sys

from . import notices


def is_terminal() -> bool:
    try:
        return bool(sys.stderr.isatty())
    except (AttributeError, OSError, ValueError):
        return False


def show(line: str) -> None:
    """Write a notice on standard error, unless pip or uv would hide that. One that can't be written is dropped."""
    with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
        try:
            notices.show(line)
        except UnicodeEncodeError:
            notices.show(line.encode("ascii", "backslashreplace").decode())
