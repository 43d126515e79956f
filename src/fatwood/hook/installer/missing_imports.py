"""Supplies a module that setup.py imports without having declared it, at the moment when the import would fail."""

from __future__ import annotations

import ast
import importlib.machinery
import os
import sys
import tokenize
import warnings
from types import FrameType
from typing import Any, Callable

from ..import_system import is_hook_frame

_CATCHES = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


class MissingImports:
    """The last finder on `sys.meta_path`. It lets an import fail if the project can do without the module.

    `supply` returns the module's spec, or else whether it has added to the module path.
    """

    def __init__(self, project: str, supply: Callable[[str], Any]) -> None:
        self._project = os.path.join(project, "")
        self._supply = supply
        self._tried: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is not None or name in self._tried or not self._is_needed(name, sys._getframe(1)):
            return None
        self._tried.add(name)
        supplied = self._supply(name)
        if not isinstance(supplied, bool):
            return supplied
        if not supplied:
            return None
        # distutils comes from a finder that setuptools adds.
        finders: list[Any] = [finder for finder in sys.meta_path if type(finder).__module__ == "_distutils_hack"]
        specs = (finder.find_spec(name, None) for finder in (*finders, importlib.machinery.PathFinder))
        return next(filter(None, specs), None)

    def _is_needed(self, name: str, innermost: FrameType | None) -> bool:
        """Return whether the project or torch's builder runs this import statement, and would not survive its failure."""
        frames = []
        while innermost is not None:
            if not is_hook_frame(innermost) and not innermost.f_code.co_filename.startswith("<frozen"):
                frames.append(innermost)
            innermost = innermost.f_back
        if not frames:
            return False
        importer = frames[0]
        # Other libraries try many imports, and may catch the error several calls further up.
        if not self._is_in_project(importer) and importer.f_globals.get("__name__") != "torch.utils.cpp_extension":
            return False
        asked = [frame for frame in frames if frame is importer or self._is_in_project(frame)]
        places = [_statements_around(_file_of(frame), frame.f_lineno) for frame in asked]
        is_import = bool(places[0]) and _imports(places[0][-1], name)
        return is_import and not any(map(_is_optional, places))

    def _is_in_project(self, frame: FrameType) -> bool:
        path = _file_of(frame)
        return path.startswith(self._project) and "-packages" not in path[len(self._project) :]


def _file_of(frame: FrameType) -> str:
    """Return the file that the frame runs. setuptools runs setup.py as a string, so there `__file__` names it."""
    name = frame.f_code.co_filename
    name = str(frame.f_globals.get("__file__", name)) if name == "<string>" else name
    return name if name.startswith("<") else os.path.abspath(name)


def _statements_around(path: str, line: int) -> list[ast.AST]:
    """Return the statements that enclose this line, outermost first, ending with the one at the line."""
    try:
        with tokenize.open(path) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            node: ast.AST = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError):
        return []
    chain: list[ast.AST] = []
    while True:
        inner = [
            child
            for child in ast.iter_child_nodes(node)
            if isinstance(child, (ast.stmt, ast.ExceptHandler)) and child.lineno <= line
        ]
        if not inner:
            return chain
        node = max(inner, key=lambda child: child.lineno)
        # Of `import a; import b`, any may be the one that runs.
        alike = [child for child in inner if child.lineno == node.lineno]
        chain.append(ast.Module(body=alike, type_ignores=[]) if len(alike) > 1 else node)  # type: ignore[arg-type]
        if len(alike) > 1:
            return chain


def _imports(statement: ast.AST, name: str) -> bool:
    modules = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(node.module or "")
    return any(module.partition(".")[0] == name for module in modules)


def _is_optional(chain: list[ast.AST]) -> bool:
    """Return whether the innermost statement is in a `try` block that recovers from a failed import."""
    for outer, inner in zip(chain, chain[1:]):
        first = inner.body[0] if isinstance(inner, ast.Module) else inner
        if isinstance(outer, ast.Try) and first in outer.body and any(map(_recovers, outer.handlers)):
            return True
    return False


def _recovers(handler: ast.ExceptHandler) -> bool:
    """Return whether the handler catches an ImportError, and then neither raises nor exits."""
    caught = {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)} if handler.type else _CATCHES
    last = handler.body[-1]
    called = last.value.func if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call) else None
    gives_up = isinstance(last, ast.Raise) or getattr(called, "attr", getattr(called, "id", "")) in ("exit", "quit")
    return bool(caught & _CATCHES) and not gives_up
