"""Tells whether the program that this Python is about to run is a build backend.

A build must be prepared before its first line runs, so the program is parsed to see what it calls. A name or a word
that it merely contains decides nothing.
"""

from __future__ import annotations

import ast
import os
import re
import sys
import tokenize
import warnings
from typing import Iterator, NamedTuple

from .. import notices
from ..command_line import command_line

_HOOK = re.compile(r"(?:(?:get_requires|prepare_metadata)_for_)?build_(?:wheel|editable|sdist)")
_SETUP = re.compile(r"(?:setuptools|skbuild|(?:numpy\.)?distutils\.core)\.(?:setup|\*)")


class BuildCall(NamedTuple):
    project: str
    hook: str | None  # This is the PEP 517 hook, or None if setup.py is run directly.


def build_call() -> BuildCall | None:
    """Return the build that this Python's command line starts, or None if it starts none."""
    program, *arguments = sys.argv
    if program == "-c":
        return _call_in_text()
    if os.path.basename(program) == "setup.py":
        script = os.path.abspath(program)
        folder = os.path.dirname(script)
        return BuildCall(folder, None) if _calls_setup(script, folder, set()) else None
    return BuildCall(os.getcwd(), arguments[0]) if _is_hook_runner(arguments) else None


def _is_hook_runner(arguments: list[str]) -> bool:
    """Return whether the arguments are a PEP 517 hook and a folder with its input, as pip and pypa/build pass them."""
    if len(arguments) != 2:
        return False
    hook, folder = arguments
    return bool(_HOOK.fullmatch(hook)) and os.path.isfile(os.path.join(folder, "input.json"))


def _call_in_text() -> BuildCall | None:
    """Return the build that a `python -c` program starts. uv calls hooks so, and pip before 25.3 runs setup.py so."""
    words = command_line()
    text = words[-len(sys.argv)] if len(words) > len(sys.argv) else ""
    if not _HOOK.search(text) and "setuptools" not in text:
        return None
    tree = _parse(text)
    imported = _imported_names(tree)
    for owner, attribute in _attributes(tree):
        if owner.partition(".")[0] in imported and _HOOK.fullmatch(attribute):
            return BuildCall(os.getcwd(), attribute)
    # pip's program imports setuptools within a string that it executes, and only ever runs under its installer.
    runs_script = any(isinstance(node, ast.Name) and node.id == "exec" for node in ast.walk(tree))
    if runs_script and "setuptools" in text and "notices" in notices.state():
        return BuildCall(os.getcwd(), None)
    return None


def _calls_setup(script: str, project: str, seen: set[str]) -> bool:
    """Return whether this file, or a module of the project that it imports, uses setuptools' `setup`."""
    if script in seen:
        return False
    seen.add(script)
    try:
        with tokenize.open(script) as file:
            tree = _parse(file.read())
    except (OSError, SyntaxError, ValueError):
        return False
    imported = _imported_names(tree)
    used = list(imported.values())
    for owner, attribute in _attributes(tree):
        first, dot, rest = owner.partition(".")
        if first in imported:
            used.append(f"{imported[first]}{dot}{rest}.{attribute}")
    if any(map(_SETUP.fullmatch, used)):
        return True
    stems = {os.path.join(project, *name.split(".")[:end]) for name in used for end in range(1, name.count(".") + 2)}
    files = [path for stem in sorted(stems) for path in (stem + ".py", os.path.join(stem, "__init__.py"))]
    return any(_calls_setup(path, project, seen) for path in files if os.path.isfile(path))


def _parse(text: str) -> ast.AST:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):  # Python will report the error when it runs the program.
        return ast.parse("")


def _imported_names(tree: ast.AST) -> dict[str, str]:
    """Return the full name of what each import binds, by the name that the program uses."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                names[alias.asname or root] = alias.name if alias.asname else root
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                full = f"{node.module}.{alias.name}"
                names[full if alias.name == "*" else alias.asname or alias.name] = full
    return names


def _attributes(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield the owner and the name of each `a.b.name` and `getattr(a.b, "name")`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield _dotted(node.value), node.attr
        elif isinstance(node, ast.Call) and _dotted(node.func) == "getattr" and len(node.args) > 1:
            fields = vars(node.args[1])
            yield _dotted(node.args[0]), str(fields.get("value", fields.get("s")))  # Python 3.7 uses `s`.


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
