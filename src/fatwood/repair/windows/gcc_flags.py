"""Translates gcc's options and Unix's libraries for MSVC, whose cl and link ignore some and fail on others."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from fatwood.model.flags.options import Flags, Words

# The first row that matches decides. None keeps an option of cl's own that looks like one of gcc's.
_COMPILE = (
    (r"-(?:W[0-4XL]|WX-|Wv:.*|fp:.+|fpcvt:.+|favor:.+|feature:.+|fsanitize=address|guard:.+|permissive-?)", None),
    (r"-O(?:3|fast)?", "/O2"),
    (r"-O[0g]", "/Od"),
    (r"-O[sz]", "/O1"),
    (r"-g(?:gdb)?[123]?", "/Z7"),
    (r"-fpermissive", "/permissive"),
    # These change layouts or results. cl ignores them under torch's builder too, and its warning should be seen.
    (r"-f(?:short-enums|pack-struct.*|short-wchar|unsigned-char)", None),
    # -ffast-math, -fopenmp and -mavx2 are among these: MSVC's equals would round otherwise than torch's build does.
    (r"-(?:[Wfm].+|g.+|pthread|pipe|pedantic.*|stdlib=.*|shared|rdynamic|s)", ""),
)
_LINK = re.compile(
    r"-(?:Wl,.*|Xlinker|W(?!HOLEARCHIVE|INMD|X\b).+|f(?!ixed|orce|ilealign|unctionpadmin|astfail).+"
    r"|O\w?|g\d?|s|std=.*|stdlib=.*|m(?:64|arch=.*)|pthread|shared|rdynamic|static-lib.*)"
)
_UNIX_LIBRARIES = (
    "m",
    "c",
    "dl",
    "rt",
    "util",
    "pthread",
    "stdc++",
    "stdc++fs",
    "c++",
    "gcc",
    "gcc_s",
    "gomp",
    "atomic",
)


class Translation(NamedTuple):
    flags: Flags
    changes: dict[str, str]  # This maps each removed option to its replacement, or to "".


def for_cl(flags: Flags) -> Translation:
    changes: dict[str, str] = {}
    words = [
        word
        for item in flags.options
        for word in (_translated(item.words, changes) if item.name == item.words[0] and not item.value else item.words)
    ]
    return Translation(Flags(words), changes)


def for_nvcc(flags: Flags) -> Translation:
    """Translate the options that nvcc passes to the host compiler, and leave its own."""
    changes: dict[str, str] = {}
    words: list[str] = []
    for item in flags.options:
        given = tuple(re.findall(r"[^\s,']+", item.value)) if item.name == "-Xcompiler" else ()
        kept = tuple(_translated(given, changes))
        words += item.words if kept == given else ("-Xcompiler", ",".join(kept)) if kept else ()
    return Translation(Flags(words), changes)


def _translated(words: Words, changes: dict[str, str]) -> Iterator[str]:
    for word in words:
        new = next((new for pattern, new in _COMPILE if re.fullmatch(pattern, word)), None)
        if new is None:
            yield word
            continue
        changes[word] = new
        yield from filter(None, [new])


def for_link(flags: Flags) -> Translation:
    folders = flags.values("-L")

    def unwanted(name: str, value: str) -> bool:
        if name != "-l":
            return bool(_LINK.fullmatch(name))
        return value in _UNIX_LIBRARIES and not any(os.path.isfile(os.path.join(at, f"{value}.lib")) for at in folders)

    options = [(item, unwanted(item.name, item.value)) for item in flags.options]
    return Translation(
        Flags.of(item for item, dropped in options if not dropped),
        {" ".join(item.words): "" for item, dropped in options if dropped},
    )
