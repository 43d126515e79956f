"""Finds the file of a module in another Python, without importing the module or its package."""

from __future__ import annotations

import ast
import glob
import subprocess
from pathlib import Path

from fatwood.util.errors import UsageError

# find_spec of a top-level name asks every finder, those of editable installs included, and runs none of the package.
_SCRIPT = """
import importlib.machinery, importlib.util, sys
spec = importlib.util.find_spec(sys.argv[1])
folders = list(spec.submodule_search_locations or []) if spec else []
print("\\n" + ascii((spec and spec.origin, folders, sys.path, importlib.machinery.EXTENSION_SUFFIXES)))
"""


def locate(name: str, python: str) -> Path | None:
    """The file that this Python would load, else one built for another. None where the package has no such file."""
    top, *inner = name.split(".")
    done = subprocess.run([python, "-c", _SCRIPT, top], capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise UsageError(f"{python} could not look for {name}: {''.join(done.stderr.strip().splitlines()[-1:])}")
    origin, package, search_path, suffixes = ast.literal_eval(done.stdout.splitlines()[-1])
    if not inner and origin and origin.endswith(tuple(suffixes)):
        return Path(origin)
    *between, last = inner or [top]
    folders = [Path(folder, *between) for folder in (package if inner else search_path)]
    exact = [folder / f"{last}{suffix}" for folder in folders for suffix in suffixes]
    tagged = (f"{glob.escape(last)}.*{ending}" for ending in ("so", "pyd"))
    others = [file for pattern in tagged for folder in folders for file in sorted(folder.glob(pattern))]
    if found := next(filter(Path.is_file, exact + others), None):
        return found
    if not origin and not package:
        raise UsageError(f"{name} is neither a file nor a module of {python}. Name another Python with --python.")
    if not inner or any((folder / f"{last}.py").is_file() or (folder / last).is_dir() for folder in folders):
        inside = [_dotted(top, Path(folder), file) for folder in package for file in _binaries(Path(folder))]
        hint = f" Its package has {', '.join(inside[:5])}." if inside else ""
        raise UsageError(f"{name} is Python code, not a compiled module.{hint}")
    return None


def _binaries(folder: Path) -> list[Path]:
    return sorted(file for ending in ("so", "pyd") for file in folder.rglob(f"*.{ending}") if file.name[:3] != "lib")


def _dotted(top: str, folder: Path, file: Path) -> str:
    return ".".join([top, *file.relative_to(folder).parts[:-1], file.name.partition(".")[0]])
