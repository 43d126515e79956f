"""Deals with the libraries that earlier builds left in `build/lib.*`, all of which setuptools packs.

A project may put its own libraries there, in this run or an earlier one. So a file is removed only if it is, byte for
byte, an extension that was built under fatwood for another torch.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from typing import IO, Any

from .. import notices
from .torch_usage import LIBRARY, uses_torch

_RECORD = "fatwood-extensions.json"  # It maps each extension's path in build/lib to its digest and its torch.


class Leftovers:
    """The libraries in one distribution's build folder."""

    def __init__(self, dist: Any) -> None:
        self._dist = dist

    def _paths(self) -> tuple[str, str]:
        """Return the folder that is packed, and the path of the record."""
        command = self._dist.get_command_obj("build")
        command.ensure_finalized()
        return command.build_lib, os.path.join(command.build_temp, _RECORD)

    def record(self, libraries: list[str]) -> None:
        """Record the digest of each library just built, and the torch that it was built for."""
        folder, path = self._paths()
        built = [library for library in libraries if library.startswith(os.path.join(os.path.abspath(folder), ""))]
        if built:
            entries = {
                **_read(path),
                **{os.path.relpath(item, folder): [_digest(item), _torch_identity()] for item in built},
            }
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "w", encoding="utf-8") as file:
                    json.dump(entries, file)

    def remove_stale(self) -> None:
        """Remove the recorded libraries that are unchanged and were built for another torch."""
        folder, path = self._paths()
        for name, (digest, torch) in _read(path).items():
            library = os.path.join(folder, name)
            if torch != _torch_identity() and os.path.isfile(library) and _digest(library) == digest:
                os.unlink(library)

    def report_unknown(self, started: float) -> None:
        """Warn of each library that links to torch, is older than this run, and is not known to be for this torch."""
        folder, path = self._paths()
        known = _read(path)
        for parent, _, names in os.walk(folder):
            for library in (os.path.join(parent, name) for name in filter(LIBRARY.search, names)):
                if not os.path.isfile(library) or os.stat(library).st_ctime >= started:
                    continue
                is_known = known.get(os.path.relpath(library, folder)) == [_digest(library), _torch_identity()]
                if not is_known and uses_torch([library], _open):
                    notices.show(
                        f"fatwood: {library} is from an earlier build, and goes into the package. "
                        "If torch has changed since, delete it and build again.",
                        "once",
                    )


def _torch_identity() -> str:
    torch = sys.modules["torch"]
    return f"{torch.__version__} CUDA {torch.version.cuda}"


def _open(path: str) -> IO[bytes]:
    return open(path, "rb")


def _digest(path: str) -> str:
    digest = hashlib.sha256()
    with _open(path) as file:
        for chunk in iter(lambda: file.read(1 << 20), b""):
            digest.update(chunk)
    return digest.hexdigest()


def _read(path: str) -> dict[str, list[str]]:
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError), open(path, encoding="utf-8") as file:
        return {
            name: [digest, torch]
            for name, (digest, torch) in json.load(file).items()
            if ".." not in name and not os.path.isabs(name)
        }
    return {}
