"""Trims a log of any size to the parts that can matter, in one pass and in bounded memory."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

_BLOCK = 8192  # A block holds a compiler's command line, so the block before an error has the error's command.
# This many blocks are always kept at the log's start and end, so a log of up to _HEAD + _TAIL blocks is read whole.
_HEAD = 96
_TAIL = 32
# In between, a block is kept with its neighbours if it has a keyword in a new context. Each keyword has its own quota,
# so a training run that prints "error:" a million times can't crowd out a compiler's ": error".
_KEYWORDS = (
    *(b"error:", b": error", b"fatal", b"failed:", b"ninja:", b"killed", b"undefined ", b"cannot ", b"not found"),
    *(b"baton", b"no kernel", b"successfully"),
)
# The quota is this many of a keyword's first blocks and this many of its last.
_FIRST = 5
_LAST = 2
_CONTEXT = 48  # A keyword's context is this many characters before it and half as many from it on, without digits.
_MAX_CONTEXTS = 200_000


class Chunk(NamedTuple):
    """A contiguous part of a log."""

    line: int  # This is the number of its first line in the original log.
    text: str


def trim(texts: Iterable[str]) -> list[Chunk]:
    """Return the start and the end of a log, and the parts in between that look like new errors."""
    kept: dict[int, Chunk] = {}
    recent: deque[tuple[int, Chunk]] = deque(maxlen=_TAIL)
    counts: Counter[bytes] = Counter()
    latest = {keyword: deque[list[tuple[int, Chunk]]](maxlen=_LAST) for keyword in _KEYWORDS}
    seen: set[int] = set()
    keywords: list[bytes] = []
    for index, block in enumerate(_blocks(texts)):
        recent.append((index, block))
        for keyword in keywords:  # These are in the previous block, whose two neighbours have now been read.
            counts[keyword] += 1
            if counts[keyword] <= _FIRST:
                kept.update(list(recent)[-3:])
            else:
                latest[keyword].append(list(recent)[-3:])
        if index < _HEAD:
            kept[index] = block
        else:
            keywords = _new_keywords(recent[-2][1].text[-2 * _CONTEXT :] + block.text, seen)
    for blocks in chain(*latest.values(), [list(recent)]):
        kept.update(blocks)
    return _join(kept)


def _blocks(texts: Iterable[str]) -> Iterator[Chunk]:
    line = 1
    for whole in texts:
        for start in range(0, len(whole), _BLOCK):
            text = whole[start : start + _BLOCK]
            yield Chunk(line, text)
            line += text.count("\n")


def _new_keywords(text: str, seen: set[int]) -> list[bytes]:
    """Return the keywords that occur in a context that is not in `seen`, and add those contexts to it."""
    plain = text.encode("ascii", "ignore").translate(None, b"0123456789\0").lower()
    if len(seen) > _MAX_CONTEXTS:
        seen.clear()
    new = []
    for keyword in _KEYWORDS:
        known, at = len(seen), plain.find(keyword, _CONTEXT)
        while 0 <= at < len(plain) - _CONTEXT // 2:
            seen.add(hash((keyword, plain[at - _CONTEXT : at + _CONTEXT // 2])))
            at = plain.find(keyword, at + _CONTEXT // 2)
        if len(seen) > known:
            new.append(keyword)
    return new


def _join(blocks: dict[int, Chunk]) -> list[Chunk]:
    """Join blocks with consecutive indexes into one chunk."""
    runs: list[list[Chunk]] = []
    for index in sorted(blocks):
        if index - 1 not in blocks:
            runs.append([])
        runs[-1].append(blocks[index])
    return [Chunk(run[0].line, "".join(block.text for block in run)) for run in runs]
