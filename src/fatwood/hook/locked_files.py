"""Replacing a library that some process has loaded. Windows refuses that, but lets the file be renamed."""

import contextlib
import os


def make_way(path: str) -> None:
    """Frees the name, and deletes the files moved aside so far that nobody holds any more."""
    folder, name = os.path.split(os.path.abspath(path))
    with contextlib.suppress(OSError):
        os.rename(path, os.path.join(folder, f".{name}.{os.urandom(4).hex()}.old"))
    for entry in os.listdir(folder):
        if entry.startswith(f".{name}.") and entry.endswith(".old"):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(folder, entry))
