"""Gives the launcher to the children of a Python that ignores PYTHONPATH, since they may ignore it too."""

from __future__ import annotations

import functools
import os
import sys

from ..import_system import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def launch_children() -> None:
    """Patch `subprocess`, `os.system` and `multiprocessing`. The modules are patched when the program imports them."""
    if not hasattr(os.system, "fatwood_launches"):
        _patch_system()
        after_import("subprocess", _patch_popen)
        after_import("multiprocessing.spawn", _patch_multiprocessing)


def _patch_popen(subprocess: Any) -> None:
    from .commands import line_with_launcher, with_launcher

    initialize = subprocess.Popen.__init__

    @functools.wraps(initialize)
    def start(process: Any, args: Any, *others: Any, **options: Any) -> None:
        command = args
        if not others and not options.get("executable"):
            place = _search_path(options.get("env"), options.get("shell")), os.fsdecode(options.get("cwd") or "")
            if isinstance(args, str) and (options.get("shell") or os.name == "nt"):
                command = line_with_launcher(args, *place)
            elif _is_word_list(args) and (os.name == "nt" or not options.get("shell")):
                words = list(map(os.fsdecode, args))
                changed = with_launcher(words, *place)
                command = args if changed == words else changed
        initialize(process, command, *others, **options)
        process.args = args  # The program's errors and results name the command that it gave.

    subprocess.Popen.__init__ = start


def _is_word_list(args: object) -> bool:
    is_list = isinstance(args, (list, tuple)) and bool(args)
    return is_list and all(isinstance(word, (str, bytes, os.PathLike)) for word in args)  # type: ignore[attr-defined]


def _search_path(environment: Any, through_shell: object) -> str:
    """Return where a bare name is looked for. Windows looks beside the running program first, and on its own PATH."""
    if os.name == "nt" and not through_shell:
        return os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return os.pathsep.join(os.get_exec_path(environment))


def _patch_system() -> None:
    system = os.system

    @functools.wraps(system)
    def run(command: Any) -> int:
        from .commands import line_with_launcher

        changed = line_with_launcher(command) if isinstance(command, str) else command
        # cmd takes the first and the last quote off a line that starts with one and has more than two.
        return system(f'"{changed}"' if changed != command and os.name == "nt" else changed)

    vars(run)["fatwood_launches"] = True
    os.system = run


def _patch_multiprocessing(spawn: Any) -> None:
    from .commands import with_launcher

    get_command_line = spawn.get_command_line

    def launched_command_line(**values: Any) -> list[str]:
        # Here -S only repeats what a `._pth` file without `import site` says, and doesn't ask for a bare Python.
        return with_launcher([os.fsdecode(word) for word in get_command_line(**values) if word != "-S"])

    spawn.get_command_line = launched_command_line
