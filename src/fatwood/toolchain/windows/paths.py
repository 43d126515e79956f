"""Spells paths for nvcc.exe, which reads its command line in the ANSI code page and turns other letters into `?`."""

from __future__ import annotations

import ctypes
import os
import sys
import tempfile
from pathlib import PurePath


def ansi_code_page() -> int:
    code_page = 0
    if sys.platform == "win32":
        code_page = ctypes.WinDLL("kernel32").GetACP()
    return code_page


def ascii_path(path: str) -> str:
    """Return the path with the short (8.3) name for each part that needs one, if the volume keeps such names."""
    if _is_plain(path) or not os.path.isabs(path):
        return path
    whole, *parts = PurePath(path).parts
    for part in parts:
        whole = os.path.join(whole, part if _is_plain(part) else _short_name(os.path.join(whole, part)))
    return whole


def temporary_folders() -> dict[str, str]:
    """Return values for TMP and TEMP.

    nvcc fails silently unless it can write there, and tempfile picks only a folder that it has written to.
    """
    return dict.fromkeys(("TMP", "TEMP"), ascii_path(tempfile.gettempdir()))


def _is_plain(path: str) -> bool:
    return path.isascii() and "," not in path  # nvcc takes a comma for the separator of a list.


def _short_name(path: str) -> str:
    if sys.platform == "win32":
        short = ctypes.create_unicode_buffer(32768)
        if ctypes.WinDLL("kernel32").GetShortPathNameW(path, short, len(short)):
            path = short.value
    return os.path.basename(path)
