"""Tells how MSVC decodes a source file: as Unicode after a byte order mark, and otherwise in the ANSI code page."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit, edited
from fatwood.cxx.source_file import SourceFile

BOM = "\ufeff"

# In these code pages, one of these bytes and the next, whatever that is, make one character.
_LEAD_BYTES = {
    932: rb"\x81-\x9f\xe0-\xfc",
    936: rb"\x81-\xfe",
    949: rb"\x81-\xfe",
    950: rb"\x81-\xfe",
    1361: rb"\x84-\xd3\xd8-\xde\xe0-\xf9",
}
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_UNDECODED = re.compile("[\udc80-\udcff]")  # A source file's text holds these for the bytes that didn't decode.
_DELIMITERS = ("\n", "*", "\\", '"', "'")


def has_bom(path: str) -> bool:
    """Return whether the file starts with UTF-8's byte order mark, which `SourceFile.text` leaves out."""
    try:
        with open(path, "rb") as file:
            return file.read(3) == codecs.BOM_UTF8
    except OSError:
        return False


def is_utf_8(text: str) -> bool:
    return not _UNDECODED.search(text)


def has_ascii_code(file: SourceFile) -> bool:
    """Return whether all but the file's comments is ASCII, so that it means the same in any encoding."""
    return file.text.isascii() or edited(file.text, (Edit("", *span, "") for span in file.comments)).isascii()


def is_misread(file: SourceFile, code_page: int) -> bool:
    """Return whether a UTF-8 file has other tokens in the code page, since a comment or a literal loses its end."""
    lost = list(_lost_delimiters(file, code_page))
    if not lost:
        return False
    pieces = (file.text[start + 1 : end] for start, end in zip([-1, *lost], [*lost, len(file.text)], strict=True))
    return "".join(SourceFile("", " ".join(pieces)).code.split()) != "".join(file.code.split())


def padded_comments(file: SourceFile, code_page: int) -> Iterator[Edit]:
    """Yield the edits that give a comment a space to lose wherever it would lose a delimiter."""
    for offset in _lost_delimiters(file, code_page):
        if any(start < offset <= end for start, end in file.comments):
            yield Edit(file.path, offset, offset, " ")


def _lost_delimiters(file: SourceFile, code_page: int) -> Iterator[int]:
    """Yield the offset of each delimiter that the code page takes for the second byte of a character."""
    lead = _LEAD_BYTES.get(code_page)
    if lead is None or file.text.isascii() or not is_utf_8(file.text) or has_bom(file.path):
        return
    whole_characters = re.compile(rb"(?:[%s].|[^%s])*" % (lead, lead))
    for run in _NOT_ASCII.finditer(file.text):
        if file.text.startswith(_DELIMITERS, run.end()) and not whole_characters.fullmatch(run[0].encode()):
            yield run.end()
