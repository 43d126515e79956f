"""Runs in the user's Python (3.7+, standard library): reports its facts, then loads the library that it is sent.

One process does both, because `import torch` is most of the doctor's time.
"""

from __future__ import annotations

import ctypes
import json
import os
import runpy
import sys

MARK = "fatwood-doctor "  # sets our lines apart from whatever torch or a sitecustomize prints


def _tell(**message: object) -> None:
    print("\n" + MARK + json.dumps(message), flush=True)


def _main() -> None:
    facts = runpy.run_path(
        os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(__file__))), "hook", "facts.py")
    )
    _tell(python=facts["python_facts"]())  # first, since a broken torch may take the process with it
    try:
        _tell(**facts["target_facts"]())
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        _tell(problem=None if missing else f"{type(error).__name__}: {error}")
        return
    line = sys.stdin.readline()
    if not line:
        return
    order = json.loads(line)
    try:
        for folder in order["dll_folders"] if hasattr(os, "add_dll_directory") else ():
            os.add_dll_directory(folder)  # type: ignore[attr-defined,unused-ignore]
        library = ctypes.CDLL(order["library"])
    except OSError as error:
        _tell(problem=f"ImportError: {error}")
        return
    for name in order["functions"]:
        function = getattr(library, name)
        function.restype = ctypes.c_char_p
        problem = function()
        if problem:
            _tell(problem=problem.decode())
            return
    _tell(problem=None)


if __name__ == "__main__":
    _main()
    os._exit(0)  # torch takes a third of a second to shut down
