"""Puts the launcher into a command that starts a Python which ignores PYTHONPATH. Other commands stay as they are."""

from __future__ import annotations

import os
import re
import shutil

from . import LAUNCHER_NAME
from .options import parse_arguments
from .path_file import find_path_file

# This module is imported when the program's own folder is on the path, and that may hold a typing.py.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

LAUNCHER = os.path.join(os.path.dirname(os.path.abspath(__file__)), LAUNCHER_NAME)

_PYTHON = re.compile(r"python(?:3(?:\.\d+t?)?)?w?(?:\.exe)?", re.IGNORECASE)
_ESCAPE = "^" if os.name == "nt" else r"\\"
_PLAIN_WORD = re.compile(rf"""[ \t]*(?:"([^"]*)"|'([^']*)'|([^\s"'<>|&;$%`{_ESCAPE}]+))(?=\s|$)""")
# The .exe that pip makes for a script ends in a `#!` line and a zip file, which Python can run as it is.
_SHEBANG_IN_EXE = re.compile(rb'#!(?:<launcher_dir>\\)?(?:"([^"\r\n]+)"|([^\s"]+))([^\r\n]*)[\r\n]+PK\x03\x04')
_SHEBANG = re.compile(rb"\A#! *()(/\S+)([^\r\n]*)")
_SCRIPT_BYTES = 4096


def with_launcher(
    command: Sequence[str], search_path: str | None = None, folder: str = "", stdin: int = 0
) -> list[str]:
    """Return the command to run instead.

    It starts in `folder`, finds a bare name on `search_path` or PATH, and reads the file descriptor `stdin`.
    """
    program, *arguments = command
    found = find_program(program, search_path, folder)
    if found is None:
        return list(command)
    if not is_python(program):
        interpreter = _interpreter_of(found)
        if not interpreter:
            return list(command)
        # The kernel gives a script the path that the command has, if it has one.
        script = program if os.name != "nt" and os.path.dirname(program) else os.path.abspath(found)
        program, arguments = interpreter[0], [*interpreter[1:], script, *arguments]
        found = program
    call = parse_arguments(arguments)
    if call is None or "S" in call.switches or call.program[:1] in ([LAUNCHER], [""]):  # -S asks for a bare Python.
        return list(command)
    if not call.ignores_environment and not find_path_file(found):
        return list(command)
    prompt = ["-i"] if call.program[:1] in ([], ["-"]) and stdin >= 0 and os.isatty(stdin) else []
    return [program, *call.options, *prompt, LAUNCHER, *call.program]


def line_with_launcher(line: str, search_path: str | None = None, folder: str = "") -> str:
    """Do the same for a line of a shell, or a Windows command line, that starts with a Python and its program."""
    words: list[str] = []
    starts: list[int] = []
    match = _PLAIN_WORD.match(line)
    while match:
        words.append(match[1] or match[2] or match[3] or "")
        starts.append(match.start())
        match = _PLAIN_WORD.match(line, match.end())
    if not words or not is_python(words[0]):
        return line
    # The last word that was read may be `-c`, whose text is not plain.
    changed = with_launcher([*words, "..."], search_path, folder, stdin=-1)
    if len(changed) != len(words) + 2 or LAUNCHER not in changed[: len(words)]:
        return line
    position = starts[changed.index(LAUNCHER)]
    return f"{line[:position]} {_quote(LAUNCHER)}{line[position:]}"


def is_python(program: str) -> bool:
    return bool(_PYTHON.fullmatch(os.path.basename(program)))


def find_program(program: str, search_path: str | None, folder: str) -> str | None:
    """Return the file that a command's first word names, if the command starts in `folder`."""
    program = os.path.join(folder, program) if os.path.dirname(program) else program
    names = [program, program + ".exe"] if os.name == "nt" else [program]  # `which` adds no suffix to a path.
    return next(filter(None, (shutil.which(name, path=search_path) for name in names)), None)


def _interpreter_of(script: str) -> list[str]:
    """Return the Python, with its options, that runs a script such as `pip`. Return no words for any other program."""
    is_exe = os.name == "nt"
    try:
        with open(script, "rb") as file:
            file.seek(max(0, os.path.getsize(script) - _SCRIPT_BYTES) if is_exe else 0)
            match = (_SHEBANG_IN_EXE if is_exe else _SHEBANG).search(file.read(_SCRIPT_BYTES))
    except OSError:
        return []
    if match is None:
        return []
    python = os.path.join(os.path.dirname(script), os.fsdecode(match[1] or match[2]))
    return [python, *os.fsdecode(match[3]).split()] if is_python(python) and os.path.isfile(python) else []


def _quote(path: str) -> str:
    import shlex

    return f'"{path}"' if os.name == "nt" else shlex.quote(path)
