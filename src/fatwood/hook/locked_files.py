"""Makes room for a new build of a library that a process has loaded. Windows can rename such a file, but not replace
it.
"""

import contextlib
import os


def move_aside(path: str) -> None:
    """Rename the file to free its name, and delete the earlier renamed copies that no process holds any more."""
    folder, name = os.path.split(os.path.abspath(path))
    with contextlib.suppress(OSError):
        os.rename(path, os.path.join(folder, f".{name}.{os.urandom(4).hex()}.old"))
    for entry in os.listdir(folder):
        if entry.startswith(f".{name}.") and entry.endswith(".old"):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(folder, entry))
