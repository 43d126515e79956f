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
    """Patch `os`, and `subprocess` and `multiprocessing` when the program imports them."""
    if not hasattr(os.system, "fatwood_launches"):
        _patch_system()
        _patch_exec("execv")  # The other functions of that family call these two.
        _patch_exec("execve")
        after_import("subprocess", _patch_popen)
        after_import("multiprocessing.spawn", _patch_multiprocessing)
        after_import("multiprocessing.forkserver", _patch_fork_server)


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
                changed = with_launcher(words, *place, _descriptor(options.get("stdin")))
                command = args if changed == words else changed
        initialize(process, command, *others, **options)
        process.args = args  # The program's errors and results name the command that it gave.

    subprocess.Popen.__init__ = start


def _descriptor(stdin: Any) -> int:
    """Return the file descriptor that a child will read. The number of `PIPE` or `DEVNULL` is negative."""
    return int(stdin.fileno() if hasattr(stdin, "fileno") else stdin or 0)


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
    run.__module__ = "os"  # pickle looks for it there.
    os.system = run


def _patch_exec(name: str) -> None:
    """A program that restarts itself with this function would otherwise go on without the hook."""
    execute = getattr(os, name)

    @functools.wraps(execute)
    def replace_process(path: Any, argv: Any, *others: Any, **options: Any) -> Any:
        if not isinstance(path, int) and _is_word_list(argv):
            argv = [argv[0], *_exec_arguments(os.path.abspath(os.fsdecode(path)), list(map(os.fsdecode, argv[1:])))]
        return execute(path, argv, *others, **options)

    replace_process.__module__ = "os"
    setattr(os, name, replace_process)


def _exec_arguments(program: str, arguments: list[str]) -> list[str]:
    from .commands import is_python, line_with_launcher, with_launcher

    if not is_python(program):
        return arguments
    if os.name != "nt":
        return with_launcher([program, *arguments])[1:]
    # Windows joins the arguments as they are, so the caller has quoted them.
    line = " ".join([f'"{program}"', *arguments])
    changed = line_with_launcher(line)
    return arguments if changed == line else [changed[len(program) + 2 :].lstrip()]


def _patch_fork_server(forkserver: Any) -> None:
    spawn = forkserver.util.spawnv_passfds

    def spawn_launched(path: Any, args: Any, passfds: Any) -> Any:
        words = list(map(os.fsdecode, args))
        is_server = "multiprocessing.forkserver" in words[-1]
        return spawn(path, _launched(words) if is_server else args, passfds)

    forkserver.util.spawnv_passfds = spawn_launched


def _patch_multiprocessing(spawn: Any) -> None:
    get_command_line = spawn.get_command_line
    spawn.get_command_line = lambda **values: _launched(get_command_line(**values))


def _launched(command: list[Any]) -> list[str]:
    """Return the command with which `multiprocessing` is to start a Python."""
    from .commands import with_launcher

    # Here -S only repeats what a `._pth` file without `import site` says, and doesn't ask for a bare Python.
    return with_launcher([os.fsdecode(word) for word in command if word != "-S"])
