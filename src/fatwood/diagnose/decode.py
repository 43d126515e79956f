"""Decodes a log file one block at a time, so that memory use doesn't grow with the file's size."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

from charset_normalizer import from_bytes

from fatwood.util.errors import UsageError

SIZE_LIMIT = 256 * 2**20
_BLOCK_SIZE = 2**20
# Consoles and shells write these encodings, commonest first. cp850 gives every byte a meaning, so it always fits.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp950", "cp932", "cp949", "cp866", "cp1251", "cp1252", "cp850"]
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


def check_size(size: int, name: str) -> None:
    """Raise a `UsageError` if a log is over the size limit."""
    if size > SIZE_LIMIT:
        raise UsageError(f"{name} is over the limit of {SIZE_LIMIT >> 20} MiB: pass the part with the failed build.")


def read_text(stream: BinaryIO, name: str) -> Iterator[str]:
    """Yield a log's text in blocks, in its detected encoding.

    Raise a `UsageError` if it is empty, binary or too large.
    """
    data = stream.read(_BLOCK_SIZE)
    decoder = codecs.getincrementaldecoder(_detect_encoding(data))(errors="replace")
    text = decoder.decode(data)
    if len(data) < _BLOCK_SIZE and not text.strip("\ufeff \t\r\n"):
        raise UsageError(f"{name} is empty. Builds print errors on standard error: capture it with `> build.log 2>&1`.")
    if data.startswith((b"\x7fELF", b"MZ\x90\0", b"MZx\0")):
        raise UsageError(f"{name} is a binary file, not a log. For a built module, use `fatwood inspect`.")
    if len(_CONTROL.findall(text)) > len(text) / 50 or text.count("\0") > len(text) * 0.6:
        raise UsageError(f"{name} is a binary file, not a log. If it is an archive, unpack it first.")
    size = len(data)
    while data:
        yield text
        data = stream.read(_BLOCK_SIZE)
        size += len(data)
        check_size(size, name)
        text = decoder.decode(data)


def _detect_encoding(data: bytes) -> str:
    if len(data) == _BLOCK_SIZE:  # Cut the block where a character ends in each of the encodings.
        data = data[: next((end for end in range(_BLOCK_SIZE, 0, -2) if data[end - 1] < 0x80), _BLOCK_SIZE)]
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    # A log is nearly all ASCII, so most encodings fit about equally well. Then the commonest wins.
    ranked = [
        (name != "utf_8", round(match.chaos, 2), name) for match in matches for name in match.could_be_from_charset
    ]
    return min(ranked, key=lambda rank: (*rank[:2], _ENCODINGS.index(rank[2])))[2]
