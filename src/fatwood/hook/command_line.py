"""Recovers the command line of this Python, which `sys.argv` gives only in part."""

from __future__ import annotations

import contextlib
import os
import sys


def command_line() -> list[str]:
    """Return the command line of this Python, with the interpreter's own options."""
    if hasattr(sys, "orig_argv"):
        return list(sys.orig_argv)
    if sys.platform == "win32":
        import ctypes

        get, split = ctypes.windll.kernel32.GetCommandLineW, ctypes.windll.shell32.CommandLineToArgvW
        get.restype, split.restype = ctypes.c_wchar_p, ctypes.POINTER(ctypes.c_wchar_p)
        count = ctypes.c_int()
        words = split(get(), ctypes.byref(count))
        return list(words[: count.value])
    with contextlib.suppress(OSError), open("/proc/self/cmdline", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
    return [sys.executable, *sys.argv]
