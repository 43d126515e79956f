"""Makes clang, which knows only UTF-8, decode sources and encode literals as cl.exe does without `/utf-8`.

A file without a byte order mark is read in the ANSI code page, and every narrow literal is encoded in it.
"""

import codecs
import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

_LEXEME = re.compile(r'^[ \t]*#[ \t]*(?:include|line).*|//.*|/\*(?s:.*?)\*/|(\w*)"(?:\\.|[^"\\\n])*"', re.MULTILINE)
_IRRELEVANT = re.compile(rb"\A\xef\xbb\xbf|^#line .*|//.*|/\*(?s:.*?)\*/", re.MULTILINE)


@contextlib.contextmanager
def in_code_page(paths: Iterable[str]) -> Iterator[list[str]]:
    """Yield the options that put converted files in place of those that need it, if any does."""
    with tempfile.TemporaryDirectory(dir=r"C:\bench") as folder:
        roots: list[dict[str, str]] = []
        for path in dict.fromkeys(map(os.path.abspath, filter(os.path.isfile, paths))):
            content = Path(path).read_bytes()
            if content.isascii() or _IRRELEVANT.sub(b"", content).isascii():
                continue
            text = content.decode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "mbcs", "replace")
            converted = Path(folder, str(len(roots)))
            converted.write_bytes(_LEXEME.sub(_with_encoded_literal, text).encode())
            roots.append({"type": "file", "name": path, "external-contents": str(converted)})
        overlay = Path(folder, "overlay.json")
        settings = {"version": 0, "case-sensitive": "false", "use-external-names": "false", "roots": roots}
        overlay.write_text(json.dumps(settings, ensure_ascii=False), "utf-8")
        yield ["-Xclang", "-ivfsoverlay", "-Xclang", str(overlay)] if roots else []


def _with_encoded_literal(lexeme: re.Match[str]) -> str:
    if lexeme[1] != "":
        return lexeme[0]
    return "".join(chr(byte) if byte < 128 else f"\\{byte:o}" for byte in lexeme[0].encode("mbcs", "replace"))
