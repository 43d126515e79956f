"""What cl.exe and link.exe share: where their arguments come from."""

import codecs
import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

ZIG = r"C:\bench\ziglang\zig.exe"


def arguments(variable: str, with_value: Collection[str] = ()) -> list[str]:
    """The command line between the variables CL and _CL_ (or LINK and _LINK_), with its response files read.

    The options `with_value` take the next word, which a response file must have on the same line.
    """
    given = [*_split(os.environ.get(variable, "")), *sys.argv[1:], *_split(os.environ.get(f"_{variable}_", ""))]
    return [word for item in given for word in (_read(Path(item[1:]), with_value) if item.startswith("@") else [item])]


def _read(response_file: Path, with_value: Collection[str]) -> list[str]:
    content = response_file.read_bytes()
    marks = ((codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF8, "utf-8-sig"), (b"", "mbcs"))
    text = content.decode(next(codec for mark, codec in marks if content.startswith(mark)))
    lines = list(filter(None, map(_split, text.splitlines())))
    for line in lines:
        if line[-1].startswith(("/", "-")) and line[-1][1:] in with_value:
            sys.exit(f"cl : Command line error D8004 : '{line[-1]}' requires an argument")
    return [word for line in lines for word in line]


def _split(line: str) -> list[str]:
    split = ctypes.WinDLL("shell32").CommandLineToArgvW if line.strip() else None
    if split is None:
        return []
    split.restype = ctypes.POINTER(ctypes.c_wchar_p)
    count = ctypes.c_int()
    return split(f"program {line}", ctypes.byref(count))[1 : count.value]


def run_zig(tool: list[str], words: list[str]) -> subprocess.CompletedProcess[bytes]:
    with tempfile.TemporaryDirectory(dir=r"C:\bench") as folder:
        response_file = Path(folder, "arguments")
        response_file.write_text(subprocess.list2cmdline(words), encoding="utf-8")
        return subprocess.run([ZIG, *tool, f"@{response_file}"], capture_output=True, check=False)
