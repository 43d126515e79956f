"""Tells a compile that failed for want of a declaration from one that would fail with the full headers too.

The second kind is the user's typo, which must not cost them the minutes of another try. In doubt it is the first.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fatwood.source.closure import Closure
from fatwood.source.declarations import Declaration, declared_by
from fatwood.source.file import WORD, SourceFile
from fatwood.source.mentions import Mention, Scope, mentions
from fatwood.source.statements import Statement, Unbalanced, statements, without_directives

_ERROR = re.compile(
    r"^(.+?)(?::(\d+)(?::\d+)?|\((\d+)(?:,\d+)?\)) ?: (?:fatal |catastrophic )?error\b(.*)", re.MULTILINE
)
# What a missing operator, specialization or definition says: the statement need not name what it lacks.
_NAMELESS = re.compile(r"incomplete|undefined type|forward decl|operator|operands|speciali[sz]|C20(?:27|79)|C267\d")
_QUOTED = re.compile(r"""[‘'"]([A-Za-z_][\w:]*)[’'"]""")
_LINE_MARKER = re.compile(r'^#(?:line)? \d+ "((?:[^"\\]|\\.)*)".*\n', re.MULTILINE)
_CONTEXT_LINES = 2


def suspects(printed: str, closure: Closure) -> set[Mention] | None:
    """The names around the first error. None if the slim headers may be at fault whatever those names are."""
    error = _ERROR.search(printed)
    if not error:
        return (
            set()
            if re.search(r"^\S+ fatal\s+:|^\S+: (?:fatal )?error: (?:unrec|unknown|invalid)", printed, re.MULTILINE)
            else None
        )
    if re.search(r"No such file|file not found|cannot open source|#error|C1083|C1189", error[4]):
        return set()  # the preprocessor's work is the same both ways
    file = closure.files.get(closure.spellings.get(error[1], error[1]))
    if file is None or _NAMELESS.search(error[4]):
        return None
    line = int(error[2] or error[3])
    excerpt = "\n".join(file.text.split("\n")[max(0, line - 1 - _CONTEXT_LINES) : line + _CONTEXT_LINES])
    found = mentions(SourceFile("", excerpt).code)
    # A macro may have put a name into the message that the lines don't show, in a role that we can't tell.
    written = {mention.name for mention in found}
    quoted = {name for text in _QUOTED.findall(error[4].partition("; did you mean")[0]) for name in WORD.findall(text)}
    found |= {
        Mention(name, qualifier, "(") for name in quoted - written for qualifier in ("", "torch", "detail", "cuda")
    }
    return found


def lost_any(found: set[Mention], scope: Scope, slim: str, full: str) -> bool:
    """Whether one of the names has a declaration in the full preprocessed text that it lacks in the slim one."""
    slim_texts, full_texts = _by_file(slim), _by_file(full)
    names = {mention.name for mention in found}

    def meant(texts: Iterable[str]) -> tuple[set[Declaration], set[Mention]]:
        """The declarations that the names may mean, and the names that stand anywhere in a declaration's head."""
        codes = (without_directives(SourceFile("", text)) for text in texts if not names.isdisjoint(WORD.findall(text)))
        parts = [
            (code, part)
            for code in codes
            for part in statements(code)
            if not names.isdisjoint(WORD.findall(code, part.start, part.end))
        ]
        declared = {item for code, part in parts for item in declared_by(code, part) if not item.adds_nothing}
        in_heads = {item for code, part in parts for item in _any_word(code, part)}

        def users(item: Declaration) -> list[Mention]:
            return [mention for mention in found if mention.name == item.name and scope.may_mean(mention, item)]

        return set(filter(users, declared)), {mention for item in in_heads for mention in users(item)}

    try:
        kept = meant(slim_texts.values())
        whole = meant(text for path, text in full_texts.items() if text.split() != slim_texts.get(path, "").split())
    except Unbalanced:
        return True
    # Slimming went by `declared_by` too, so that can't be the only witness.
    return bool(whole[0] - kept[0] or whole[1] - kept[1])


def _any_word(code: str, statement: Statement) -> Iterator[Declaration]:
    head = code[statement.start : statement.body or statement.end]
    for word in WORD.findall(re.sub(r"\([^*][^()]*\)|<[^<>]*>|\w+\s*::", " ", head).partition("=")[0]):
        yield Declaration(statement.namespace, word, "function")


def _by_file(preprocessed: str) -> dict[str, str]:
    texts: dict[str, list[str]] = defaultdict(list)
    pieces = _LINE_MARKER.split(preprocessed)
    for path, text in zip(pieces[1::2], pieces[2::2], strict=True):
        texts[path].append(text)
    return {path: "".join(parts) for path, parts in texts.items()}
