"""JSON files that carry their own checksum, so that a damaged one reads as absent."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fatwood.util.files import publishing

_SEAL_LENGTH = 64


def digest_of(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def read_checksummed(path: Path) -> Any:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    seal, body = content[:_SEAL_LENGTH], content[_SEAL_LENGTH:]
    return json.loads(body) if hashlib.sha256(body).hexdigest().encode() == seal else None


def with_checksum(value: Any, encode: Callable[[Any], Any] | None = None) -> bytes:
    body = b"\n" + json.dumps(value, separators=(",", ":"), default=encode).encode()
    return hashlib.sha256(body).hexdigest().encode() + body


def write_checksummed(path: Path, value: Any, encode: Callable[[Any], Any] | None = None) -> None:
    """`encode` gives the plain form of what JSON can't hold."""
    with publishing(path) as draft:
        draft.write_bytes(with_checksum(value, encode))
        with contextlib.suppress(OSError):  # whatever the umask, only the folder says who can replace it
            draft.chmod(0o644)
