"""Writes to standard error, which the user's program may have removed, closed or replaced with a minimal logger."""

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
    """Write a notice where the user will see it, even under pip or uv. Drop a notice that can't be written."""
    with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
        try:
            notices.show(line)
        except UnicodeEncodeError:
            notices.show(line.encode("ascii", "backslashreplace").decode())
