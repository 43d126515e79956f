"""Cuts a log of any size down to the stretches that can matter, in one pass and bounded memory."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

_BLOCK = 8192  # holds a compiler's command line, so the block before an error has the error's command
_HEAD = 96  # blocks that are always kept; a log of up to _HEAD + _TAIL blocks is read whole
_TAIL = 32
# Between those, a block is kept with its neighbours if an alarm in it is new. Each alarm has its own allowance, so a
# training run that prints "error:" a million times can't crowd out a compiler's ": error".
_ALARMS = b"error:|: error|fatal|failed:|ninja:|killed|undefined |cannot |not found|baton|no kernel|successfully".split(
    b"|"
)
_FIRST = 5  # of each alarm, this many of the first
_LAST = 2  # and of the last
_REACH = 48  # an alarm is new if this much around it is, numbers apart
_MOST_REMEMBERED = 200_000


class Stretch(NamedTuple):
    line: int  # the number of its first line
    text: str


def sift(pieces: Iterable[str]) -> list[Stretch]:
    kept: dict[int, Stretch] = {}
    recent: deque[tuple[int, Stretch]] = deque(maxlen=_TAIL)
    counts: Counter[bytes] = Counter()
    latest = {alarm: deque[list[tuple[int, Stretch]]](maxlen=_LAST) for alarm in _ALARMS}
    seen: set[int] = set()
    alarms: list[bytes] = []
    for index, block in enumerate(_blocks(pieces)):
        recent.append((index, block))
        for alarm in alarms:  # those of the block before, which now has both its neighbours
            counts[alarm] += 1
            if counts[alarm] <= _FIRST:
                kept.update(list(recent)[-3:])
            else:
                latest[alarm].append(list(recent)[-3:])
        if index < _HEAD:
            kept[index] = block
        else:
            alarms = _new_alarms(recent[-2][1].text[-2 * _REACH :] + block.text, seen)
    for blocks in chain(*latest.values(), [list(recent)]):
        kept.update(blocks)
    return _join(kept)


def _blocks(pieces: Iterable[str]) -> Iterator[Stretch]:
    line = 1
    for piece in pieces:
        for start in range(0, len(piece), _BLOCK):
            text = piece[start : start + _BLOCK]
            yield Stretch(line, text)
            line += text.count("\n")


def _new_alarms(text: str, seen: set[int]) -> list[bytes]:
    plain = text.encode("ascii", "ignore").translate(None, b"0123456789\0").lower()
    if len(seen) > _MOST_REMEMBERED:
        seen.clear()
    new = []
    for alarm in _ALARMS:
        known, at = len(seen), plain.find(alarm, _REACH)
        while 0 <= at < len(plain) - _REACH // 2:
            seen.add(hash((alarm, plain[at - _REACH : at + _REACH // 2])))
            at = plain.find(alarm, at + _REACH // 2)
        new += [alarm] if len(seen) > known else []
    return new


def _join(blocks: dict[int, Stretch]) -> list[Stretch]:
    runs: list[list[Stretch]] = []
    for index in sorted(blocks):
        if index - 1 not in blocks:
            runs.append([])
        runs[-1].append(blocks[index])
    return [Stretch(run[0].line, "".join(block.text for block in run)) for run in runs]
