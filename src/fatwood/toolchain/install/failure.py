"""Says why an install failed, in the user's terms, and what to do next."""

from __future__ import annotations

import re
from typing import Literal

from fatwood.util.errors import ToolchainError
from fatwood.util.redact import redact

Kind = Literal["disk", "access", "certificate", "network", "damaged", "absent", "other"]

# The order matters, since pip also says "No matching distribution" after a network failure.
_PATTERNS: tuple[tuple[Kind, str], ...] = (
    ("disk", r"No space left|quota exceeded|not enough space|File too large|os error (28|112|122)\b"),
    ("access", r"Permission denied|Read-only file system|Access is denied|Not a directory|File exists"),
    ("certificate", r"CERTIFICATE_VERIFY_FAILED|invalid peer certificate|UnknownIssuer|SSLError|certificate verify"),
    (
        "damaged",
        r"DO NOT MATCH THE HASHES|hash mismatch|BadZipFile|is invalid\.|failed to extract|invalid data|corrupt",
    ),
    (
        "network",
        r"Retrying \(|Connection(Error| refused| reset| broken| aborted| closed)|ProxyError|timed out|name resolution"
        r"|dns error|error sending request|tunnel|IncompleteRead|decoding response body|incomplete-download"
        r"|HTTP (error|status)[^\n]*\b(5\d\d|40[137]|429)\b|too many 5\d\d",
    ),
    (
        "absent",
        r"No matching distribution|No candidates were found|Cannot solve|No solution found|\b404\b|not find sub",
    ),
)
_CAUSES: dict[Kind, str] = {
    "disk": "the disk is full",
    "access": "the store can't be written to",
    "certificate": "the server's certificate is not trusted",
    "network": "the download failed",
    "damaged": "the download arrived damaged",
    "absent": "it isn't offered there",
    "other": "the installer failed",
}
_NEXT_STEPS: dict[Kind, str] = {
    "disk": "Free some space (`fatwood cache prune` may help), or set FATWOOD_CACHE_DIR to a folder on another disk.",
    "access": "Set FATWOOD_CACHE_DIR to a folder that you can write to.",
    "certificate": "Set SSL_CERT_FILE and PIP_CERT to the certificate bundle of your network, and try again.",
    "network": "Check the connection and HTTPS_PROXY, or {mirror_hint}, and try again.",
    "damaged": "Try again. If it repeats, {mirror_hint}.",
    "absent": "If you use a mirror, it may lack this package: {mirror_hint}.",
    "other": "Try again. If it repeats, install it yourself and put it on PATH.",
}


class InstallFailure(ToolchainError):
    """A package could not be installed. The message gives the cause and the next step."""

    def __init__(self, label: str, kind: Kind, detail: str, mirror_hint: str = "") -> None:
        """`mirror_hint` is a clause that tells the user how to name another source, such as "set X to ..."."""
        self.kind = kind
        self.cause = f"Could not install {label}: {_CAUSES[kind]} ({detail})."
        self.next_step = _NEXT_STEPS[kind].format(mirror_hint=mirror_hint)
        super().__init__(f"{self.cause}\n{self.next_step}")


def classify_failure(label: str, output: str, mirror_hint: str = "") -> InstallFailure:
    """Return the failure that an installer's output shows, with the line that gives the cause."""
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["it said nothing"]
    matches = (
        (kind, line) for kind, pattern in _PATTERNS for line in reversed(lines) if re.search(pattern, line, re.I)
    )
    kind, line = next(matches, None) or ("other", lines[-1])
    line = redact(line)  # A mirror's address may hold a password or a token.
    line = re.sub(r"^(ERROR|WARNING): |Retrying \(Retry\(.*?\)\) after |<[\w.]+ object at 0x\w+>[:,] ", "", line)
    return InstallFailure(label, kind, line if len(line) <= 240 else f"{line[:80]} ... {line[-150:]}", mirror_hint)
