"""Finds a Python's `._pth` file, which sets its whole module path and makes it ignore PYTHONPATH."""

from __future__ import annotations

import os


def find_path_file(python: str) -> str | None:
    """Return the `._pth` file beside this Python, or beside the one that its virtual environment was made from."""
    names = [python, os.path.realpath(python)]
    if os.name == "nt":  # The file may be named after the DLL instead, as python311._pth is.
        folders = [*map(os.path.dirname, names), *_home_of_venv(python)]
        files = (os.path.join(folder, name) for folder in folders for name in _list(folder))
        return next((file for file in files if file.lower().endswith("._pth")), None)
    return next(filter(os.path.isfile, (name + "._pth" for name in names)), None)


def _home_of_venv(python: str) -> list[str]:
    try:
        with open(os.path.join(os.path.dirname(python), os.pardir, "pyvenv.cfg"), encoding="utf-8") as file:
            settings = [line.partition("=") for line in file]
    except (OSError, ValueError):
        return []
    return [value.strip() for key, _, value in settings if key.strip().lower() == "home"]


def _list(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder or os.curdir), reverse=True)  # Python prefers python311._pth to python._pth.
    except OSError:
        return []
