"""The wording of a message, written as the tool prints it and searched for in the folded log.

    plain text     itself, whatever the case, spacing and quoting
    <this|that>    either; one may be empty
    ...            a short stretch of anything
    {fact}         a short stretch, kept as a fact
    {fact:number}  a number or version
    {fact:READER}  takes up no room: the fact is read from the unfolded text at this point (see _READERS)

Every stretch is bounded, so a search takes time in step with the log.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from fatwood.diagnose.log import Log, fold

_PART = re.compile(r"(\{[\w:]+\}|<[^<>]*>|\.\.\.)")
_STRETCH = r"(?:(?!error:).){%d,%d}?"  # never runs on into the next message
_MOST_MATCHES = 1500
_INSIDE_QUOTES = re.compile(r"[\w./(:~$-](?:.*[\w)+])?", re.ASCII | re.DOTALL)  # of any script, or garbled


class Match(NamedTuple):
    start: int
    end: int
    facts: dict[str, str]


def _reader(pattern: str, index: int = 0, reach: int = 600) -> Callable[[Log, int], str]:
    def read(log: Log, position: int) -> str:
        found: list[str] = re.findall(pattern, log.after(position, reach).replace("\\_", "_"), re.ASCII)
        return found[index] if len(found) > index else ""

    return read


def _word_before(log: Log, position: int) -> str:
    backwards = log.before(position, 300)[::-1]
    found = re.match(r"[^\w\n]{0,4}([\w./\\+:~$-]+)", backwards, re.ASCII)
    return found[1][::-1].lstrip(":") if found else ""


_QUOTED = r"(?<![A-Za-z])[^\w\s(),.:]\s?([A-Za-z_][\w:]*)(?=\s?[^\w\s(),.:])"  # in any script's quotation marks
_READERS: dict[str, Callable[[Log, int], str]] = {
    "word": _reader(r"^[^\w/.]{0,12}([\w./\\+@$?-]*[\w+])"),
    "path": _reader(r"^[\s'\"]*(?:u')?([\w./\\+:~$-]*\w)"),
    "before": _word_before,
    # gcc in a language whose script folds away altogether
    "header_zh": _reader(r"^\s*(?:致命|严重|嚴重)(?:错误|錯誤)[：:]\s*([\w./+-]+)[：:]", reach=200),
    "name_zh": _reader(
        r"^\s*(?:错误|錯誤)[：:]\W{1,4}([\w:]+)\W{1,4}?(?:在此作用域中尚未声明|未声明|不是一个类型名)", reach=200
    ),
    "quoted": _reader(_QUOTED, reach=200),
    "second": _reader(_QUOTED, 1, reach=200),
    "file": _reader(r"(?<![\w.+-])([\w.+-]+\.(?:lib|obj|o|pyd|dll|exp))\b"),
    "rest": lambda log, position: " ".join(log.after(position, 1200).split()),
}


def search(log: Log, pattern: str) -> Iterator[Match]:
    if not all(text in log.folded for text in _fixed_texts(pattern)):  # spares compiling nearly all of them
        return
    regex, readers = _compile(pattern)
    for found in islice(regex.finditer(log.folded), _MOST_MATCHES):
        facts = {}
        for name, reader in readers.items():
            start, end = found.span(name)
            if reader in _READERS:
                facts[name] = _READERS[reader](log, start)
            elif reader == "number":
                facts[name] = found[name]
            else:
                inside = _INSIDE_QUOTES.search(re.sub(r"\s*\n\s*", "", log.between(start, end)))
                facts[name] = inside[0].replace("\\_", "_") if inside else ""
        if not any(reader.endswith("_zh") and not facts[name] for name, reader in readers.items()):
            yield Match(found.start(), found.end(), facts)


@cache
def _fixed_texts(pattern: str) -> tuple[str, ...]:
    return tuple(sorted(map(fold, _PART.split(pattern)[::2]), key=len, reverse=True))


@cache
def _compile(pattern: str) -> tuple[re.Pattern[str], dict[str, str]]:
    parts, readers = [], {}
    for part in _PART.split(pattern):
        if part == "...":
            parts.append(_STRETCH % (0, 160))
        elif part.startswith("<"):
            parts.append(f"(?:{'|'.join(re.escape(fold(choice)) for choice in part[1:-1].split('|'))})")
        elif part.startswith("{"):
            name, _, readers[name] = part[1:-1].partition(":")
            body = {"": _STRETCH % (1, 160), "number": r"\d{1,9}(?:\.\d{1,9}){0,3}"}.get(readers[name], "")
            parts.append(f"(?P<{name}>{body})")
        else:
            parts.append(re.escape(fold(part)))
    return re.compile("".join(parts)), readers
