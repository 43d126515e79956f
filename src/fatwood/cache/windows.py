"""Reads a file's change time on Windows, where Python's ctime is the creation time and any program can set mtime."""

from __future__ import annotations

import ctypes
import sys

assert sys.platform == "win32"

_READ_ATTRIBUTES = 0x80
_SHARE_ALL = 0x7
_OPEN_EXISTING = 3
_FOLDERS_TOO = 0x02000000  # FILE_FLAG_BACKUP_SEMANTICS
_BASIC_INFO = 0  # FILE_BASIC_INFO holds four times, of which the last is ChangeTime, and then the attributes.
_UNIX_EPOCH = 116_444_736_000_000_000  # Windows counts in steps of 100 ns.

_kernel32 = ctypes.WinDLL("kernel32")
_kernel32.CreateFileW.restype = ctypes.c_void_p


def change_time_ns(path: str) -> int:
    """Return the change time in nanoseconds, or 0 on a file system that keeps none, such as FAT."""
    handle = ctypes.c_void_p(
        _kernel32.CreateFileW(path, _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None)
    )
    times = (ctypes.c_int64 * 5)()
    _kernel32.GetFileInformationByHandleEx(handle, _BASIC_INFO, times, ctypes.sizeof(times))
    _kernel32.CloseHandle(handle)
    return max(0, int(times[3]) - _UNIX_EPOCH) * 100
