"""Takes passwords and tokens out of text that is stored, or that people paste into bug reports."""

from __future__ import annotations

import re

HIDDEN = "****"

# A vertical tab stands for a terminal's break within a line of a log, so it may lie within a secret.
_VALUE = r"[^ \t\r\n'\"`&;,<>()\\]{1,4000}"
_SECRET_NAME = r"(?:token|secret|password|passwd|passphrase|credentials?|(?:api|access|secret|private)[_-]?key)"
_PLACES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^ \t\r\n/]{1,4000}(?=@)",  # A token may stand in the place of the user's name.
        r"(://[^ \t\r\n/:@]{1,200}:)(?!\d+/)[^ \t\r\n@]{1,200}(?=@)",  # This password has a slash.
        rf"(://[^ \t\r\n]{{1,300}}?/t/)(?:(?!/){_VALUE.removesuffix('{1,4000}')}){{1,4000}}",  # This is conda's form.
        rf"([?&](?:sig|key|auth|[\w-]{{0,30}}signature)=){_VALUE}",
        rf"({_SECRET_NAME}=(?!=)\\?['\"]?\\?['\"]?){_VALUE}",
        rf"(--{_SECRET_NAME} )(?!-){_VALUE}",
        rf"(authorization['\"]?: ['\"]?(?:bearer|basic|token) ){_VALUE}",
    )
]


def redact(text: str) -> str:
    """Every line break stays, so line numbers do."""
    for place in _PLACES:
        text = place.sub(lambda found: found[1] + HIDDEN + "\v" * found[0][len(found[1]) :].count("\v"), text)
    return text
