"""A log file as text, a piece at a time, so that its size doesn't decide the memory used."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

from charset_normalizer import from_bytes

from fatwood.util.errors import UsageError

SIZE_LIMIT = 256 * 2**20
_PIECE = 2**20
# What consoles and shells write, commonest first. cp850 gives every byte a meaning, so one always fits.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp950", "cp932", "cp949", "cp866", "cp1251", "cp1252", "cp850"]
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


def check_size(size: int, name: str) -> None:
    if size > SIZE_LIMIT:
        raise UsageError(f"{name} is over the limit of {SIZE_LIMIT >> 20} MiB: pass the part with the failed build.")


def pieces(stream: BinaryIO, name: str) -> Iterator[str]:
    """Refuses what is empty, binary or over the limit."""
    data = stream.read(_PIECE)
    decoder = codecs.getincrementaldecoder(_encoding(data))(errors="replace")
    text = decoder.decode(data)
    if len(data) < _PIECE and not text.strip("\ufeff \t\r\n"):
        raise UsageError(f"{name} is empty. Builds print errors on standard error: capture it with `> build.log 2>&1`.")
    if data.startswith((b"\x7fELF", b"MZ\x90\0", b"MZx\0")):
        raise UsageError(f"{name} is a binary file, not a log. For a built module, use `fatwood inspect`.")
    if len(_CONTROL.findall(text)) > len(text) / 50 or text.count("\0") > len(text) * 0.6:
        raise UsageError(f"{name} is a binary file, not a log. If it is an archive, unpack it first.")
    size = len(data)
    while data:
        yield text
        data = stream.read(_PIECE)
        size += len(data)
        check_size(size, name)
        text = decoder.decode(data)


def _encoding(data: bytes) -> str:
    if len(data) == _PIECE:  # a whole number of characters in any of the encodings
        data = data[: next((end for end in range(_PIECE, 0, -2) if data[end - 1] < 0x80), _PIECE)]
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    # A log is nearly all ASCII, so most encodings fit about equally well. Then the commonest wins.
    ranked = [
        (name != "utf_8", round(match.chaos, 2), name) for match in matches for name in match.could_be_from_charset
    ]
    return min(ranked, key=lambda rank: (*rank[:2], _ENCODINGS.index(rank[2])))[2]
