"""Running a module of ours in a new process, out of reach of the project that is being built."""

from __future__ import annotations

import os
import sys

import fatwood
from fatwood.util.python_commands import code_command


def command_for(module: str) -> list[str]:
    """Calls the module's `main`.

    pip's build isolation hides our packages through PYTHONPATH, and with `-m` a project's json.py would be imported.
    """
    parent = os.path.dirname(fatwood.__path__[0])
    # This very fatwood is imported, even if another is installed, but its neighbours don't hide the standard library.
    load = f"sys.path.insert(0, {parent!a}); import fatwood; sys.path.append(sys.path.pop(0))"
    code = f"{load}; from {module} import main; main()"
    return code_command(sys.executable, code, "-E")
