"""The script that starts the hook, and then runs the program that its arguments name. Any Python may read this file."""

import os
import sys

if sys.version_info < (3, 7):  # noqa: UP036
    import subprocess

    options = subprocess._args_from_interpreter_flags()
    sys.exit(subprocess.call([sys.executable] + options + sys.argv[1:]))  # noqa: RUF005

_here = os.path.dirname(os.path.abspath(__file__))
_adds_folder = bool(sys.path) and os.path.realpath(sys.path[0]) == os.path.realpath(_here)
if _adds_folder:
    del sys.path[0]
sys.modules.setdefault("_fatwood_hook", type(sys)("_fatwood_hook")).__path__ = [os.path.dirname(_here)]
__import__("_fatwood_hook.isolated.program").isolated.program.run(
    _adds_folder, __import__("_fatwood_hook.watch").watch.start
)
