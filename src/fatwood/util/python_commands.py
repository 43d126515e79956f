"""Command lines that run fatwood's code in a Python without adding any folder to its module path.

Python normally puts a script's folder, or with `-c` the current one, first on `sys.path`, where its files hide real
modules. It doesn't under `-I`, `-P`, PYTHONSAFEPATH or a `._pth` file, so `sys.path[0]` may be the standard library.
These commands therefore always use `-c`, and remove its entry by value: that entry is the empty string.
"""

from __future__ import annotations

import os

_DROP_CURRENT_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)"
_RUN_SCRIPT = "import runpy; runpy.run_path(sys.argv.pop(1), run_name='__main__')"


def code_command(python: str, code: str, *options: str) -> list[str]:
    """Return a command that runs `code`, with `sys` already imported. `options` go to the interpreter."""
    return [python, *options, "-c", f"{_DROP_CURRENT_FOLDER}; {code}"]


def script_command(python: str, script: str | os.PathLike[str]) -> list[str]:
    """Return a command that runs the file as `__main__`. Append the script's arguments to it."""
    return [*code_command(python, _RUN_SCRIPT), os.fspath(script)]
