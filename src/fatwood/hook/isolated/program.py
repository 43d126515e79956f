"""Starts the hook, and then runs the program on the command line as Python itself would have."""

from __future__ import annotations

import importlib.machinery
import os
import sys

from ..command_line import command_line
from .children import launch_children
from .options import parse_arguments
from .pip_build import enter_build_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any, Callable

_NO_SUCH_SCRIPT = 2  # Python exits with the same status.


def run(adds_folder: bool, start_hook: Callable[[], None]) -> None:
    """Run the program that follows the launcher in `sys.argv`.

    `adds_folder` says whether this Python puts the program's folder first on the module path.
    """
    words = command_line()
    words.remove(sys.argv[0])
    call = parse_arguments(words[1:])
    if sys.flags.isolated and call and not call.ignores_environment:  # Only a `._pth` file has this effect.
        enter_build_environment()

    kind, *rest = sys.argv[1:] or [""]
    subject = rest.pop(0) if kind in ("-c", "-m") else kind
    sys.argv[:], sys.orig_argv = [kind, *rest], words
    _hide_launcher_in_tracebacks()
    launch_children()
    start_hook()

    names = _empty_main()
    if adds_folder and kind in ("", "-", "-c", "-m"):
        sys.path.insert(0, os.getcwd() if kind == "-m" else "")
    if kind == "-m":
        _run_module(subject, sets_argv=True)
    elif kind == "-c":
        exec(compile(subject, "<string>", "exec", dont_inherit=True), names)
    elif kind not in ("", "-"):
        _run_script(kind, names, adds_folder)
    elif not sys.flags.inspect:  # Otherwise Python shows its prompt next.
        names.update(__file__="<stdin>", __cached__=None)
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), names)


def _empty_main() -> dict[str, Any]:
    """Take the launcher's names out of `__main__`, and return its namespace."""
    names = vars(sys.modules["__main__"])
    for name in [name for name in names if not name.startswith("__") or name in ("__file__", "__cached__")]:
        del names[name]
    names.update(__doc__=None, __loader__=importlib.machinery.BuiltinImporter)
    return names


def _run_module(name: str, sets_argv: bool) -> None:
    import runpy

    # The interpreter itself calls this function for `-m`. The public `run_module` doesn't use the real `__main__`.
    runpy._run_module_as_main(name, sets_argv)  # type: ignore[attr-defined]


def _run_script(script: str, names: dict[str, Any], adds_folder: bool) -> None:
    path = os.path.join(os.getcwd(), script) if sys.version_info >= (3, 9) else script
    if _is_folder_or_zip(path):
        sys.path.insert(0, path)
        _run_module("__main__", sets_argv=False)
        return
    if adds_folder:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    is_compiled = path.endswith(".pyc")
    loader_class = importlib.machinery.SourcelessFileLoader if is_compiled else importlib.machinery.SourceFileLoader
    loader = loader_class("__main__", path)
    try:
        content = loader.get_data(path)
    except OSError as error:
        print(f"{sys.executable}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}", file=sys.stderr)
        sys.exit(_NO_SUCH_SCRIPT)
    code: Any = loader.get_code("__main__") if is_compiled else compile(content, path, "exec", dont_inherit=True)
    names.update(__file__=path, __cached__=None, __loader__=loader)
    exec(code, names)


def _is_folder_or_zip(path: str) -> bool:
    for hook in sys.path_hooks:
        try:
            hook(path)
        except ImportError:
            continue
        return True
    return False


def _hide_launcher_in_tracebacks() -> None:
    report, folder = sys.excepthook, os.path.dirname(__file__)

    def report_from_program(kind: Any, error: BaseException, traceback: TracebackType | None) -> None:
        while traceback and os.path.dirname(traceback.tb_frame.f_code.co_filename) == folder:
            traceback = traceback.tb_next
        report(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = report_from_program
