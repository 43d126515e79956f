"""Reads flags on Windows: their quoting, and MSVC's spellings of the options that the engine looks at.

The engine knows an option by gcc's name for it. `compilers/msvc.py` spells it back.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from fatwood.model.flags.options import Flags, option

Tool = Literal["cl", "nvcc", "link"]

_NINJA_ESCAPE = re.compile(r"\$(?:([$ :])|\{[\w.-]+\}|[\w-]+)", re.ASCII)
_WHICH = re.compile(r"\$\(\s*(?:which|command\s+-v)\s+([\w.+/-]+)\s*\)|`\s*which\s+([\w.+/-]+)\s*`")
_PIECE = re.compile(r'(?P<slashes>\\*)"|(?P<space>[ \t]+)|\\+|[^\\" \t]+')
_FOR_SH = re.compile(r"(^|[= ])'([^']*)'(?= |$)")
_OPTION_AFTER_SPACE = re.compile(r" +(?=[-/][A-Za-z-])")

MICROSOFT_FOLDER = re.compile(r"[\\/](VC[\\/]+(Tools|Auxiliary)|Windows Kits)[\\/]", re.IGNORECASE)

_CL_VALUED = {"I": "-I", "D": "-D", "U": "-U", "FI": "-include", "external:I": "-isystem"}
_CL_OPTION = re.compile(r"/(I|D|U)(.*)|[-/](FI|external:I)(.*)", re.DOTALL)
_CL_STANDARD = re.compile(r"[-/]std[:=]((?:c|gnu)(?:\+\+)?\d\d)")
_CHARSET = re.compile(r"""(?:^|[ ,="])[-/](?:utf-8|(?:source|execution)-charset:)""")
_LIBRARY_PATH = re.compile(r"[-/]libpath:(.+)", re.IGNORECASE | re.DOTALL)
# link takes `-` for `/`, in any case. The engine would read -INCLUDE:x as an include folder, and -ltcg as a library.
_LINK_OPTION = re.compile(r"-(?:[A-Z]{3,}|(?i:ltcg|largeaddressaware|linkrepro\w*))(?::|$)")
_LIBRARY = re.compile(r"(\w[\w.+-]*)\.lib", re.IGNORECASE)


def split_command_line(text: str) -> list[str]:
    """Split the text as a Windows program does, where a backslash is special only before a double quote."""
    words: list[str] = []
    word: str | None = None
    quoted = False
    closed_at = None  # Within quotes, two quotes in a row stand for one.
    for piece in _PIECE.finditer(text):
        if piece["space"] and not quoted:
            words += [] if word is None else [word]
            word = None
        elif piece["slashes"] is None:
            word = (word or "") + piece[0]
        else:
            pairs, escaped = divmod(len(piece["slashes"]), 2)
            is_doubled = piece[0] == '"' and piece.start() == closed_at
            word = (word or "") + "\\" * pairs + '"' * (escaped or is_doubled)
            closed_at = piece.end() if quoted and not escaped else None
            quoted ^= not escaped
    return words if word is None else [*words, word]


def windows_words(flags: Iterable[str]) -> list[str]:
    """Return the words that a JIT build's flags mean. Windows runs no shell on them, but many were written for one."""
    return [word for flag in flags for word in _words_of(flag)]


def _words_of(flag: str) -> list[str]:
    text = _NINJA_ESCAPE.sub(lambda escape: escape[1] or "", flag)
    text = _WHICH.sub(lambda found: found[1] or found[2], text)
    # torch puts quotes round any flag with a space, whatever quotes it has already.
    wrapped = " " in flag and len(text) > 1 and text[0] == text[-1] == '"'
    inner = _FOR_SH.sub(r'\1"\2"', text[1:-1] if wrapped else text)
    if '"' in inner or not wrapped:
        return split_command_line(inner)
    parts = _OPTION_AFTER_SPACE.split(inner.strip())
    return [part.removesuffix("\\") if part.endswith("\\\\") else part for part in parts]


def common_spelling(words: Iterable[str], tool: Tool) -> Flags:
    """Parse a tool's flags into gcc's spelling, and drop the folders of any MSVC toolset or Windows SDK.

    setuptools adds the folders of the developer prompt's toolset, but the build may use another.
    """
    read = {"cl": _from_cl, "nvcc": _from_nvcc, "link": _from_link}[tool]
    if tool == "cl":  # What follows `/link` is for a link that `/c` turns off, and would take the source with it.
        words = itertools.takewhile(lambda word: word not in ("/link", "-link"), words)
    flags = Flags(read(iter(words)))
    return flags.without(lambda item: item.name in ("-I", "-L") and bool(MICROSOFT_FOLDER.search(item.value)))


def chooses_charset(words: Iterable[str]) -> bool:
    """Return whether the options of cl or nvcc name an encoding for sources or for literals."""
    return any(map(_CHARSET.search, words))


def with_cl_option(flags: Flags, word: str, for_nvcc: bool) -> Flags:
    return flags + Flags(("-Xcompiler", word) if for_nvcc else (word,))


def _from_cl(words: Iterator[str]) -> Iterator[str]:
    for word in words:
        if valued := _CL_OPTION.fullmatch(word):
            value = (valued[2] or valued[4] or "").strip() or next(words, "")
            yield from option(_CL_VALUED[valued[1] or valued[3]], value).words
        elif standard := _CL_STANDARD.fullmatch(word):
            yield f"-std={standard[1]}"
        else:
            yield word


def _from_nvcc(words: Iterator[str]) -> Iterator[str]:
    """Respell nvcc's flags. nvcc would take an option with a slash for a file, and it gives cl the standard itself."""
    for item in Flags(words).options:
        if item.name == "-Xcompiler" and _CL_STANDARD.fullmatch(item.value):
            yield from _from_cl(iter([item.value]))
        elif item.name.startswith("/") and not (_CL_OPTION.fullmatch(item.name) or _CL_STANDARD.fullmatch(item.name)):
            yield from ("-Xcompiler", item.name)
        else:
            yield from _from_cl(iter(item.words)) if len(item.words) == 1 else item.words


def _from_link(words: Iterator[str]) -> Iterator[str]:
    for word in words:
        if folder := _LIBRARY_PATH.fullmatch(word):
            yield "-L" + folder[1].strip('"')
        elif library := _LIBRARY.fullmatch(word):
            yield f"-l{library[1]}"
        else:
            yield "/" + word[1:] if _LINK_OPTION.match(word) else word
