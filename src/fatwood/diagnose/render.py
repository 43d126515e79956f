"""Findings as text for a terminal, as JSON, and as Markdown for a bug tracker."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Sequence

from fatwood.diagnose.finding import Evidence, Finding
from fatwood.util.redact import redact

Table = Sequence[tuple[str, str]]  # facts to show beside the findings: ("torch", "2.5.1")

_WIDTH = 100
_MOST_SHOWN = 3  # in full; more would not fit one screen
_HOMES = r"(?:home\w{0,2}|users?|Documents and Settings|scratch|media|nethome)"
_NAME = r"[^\\/\s`'\":,;)]+"
# Only Windows has spaces in user names, and only under Users.
_USER_IN_PATH = re.compile(
    rf"(?i)[\\/]{_HOMES}[\\/]+(?!{_HOMES}[\\/])((?<!home/)(?:{_NAME} ){{1,2}}(?!-){_NAME}(?=[\\/])|{_NAME})"
)


def text(findings: Sequence[Finding], facts: Table = ()) -> str:
    parts = ["\n".join(_paragraph(label, value, 12) for label, value in facts)] if facts else []
    for number, finding in enumerate(findings[:_MOST_SHOWN], 1):
        lines = [f"{number}. {finding.id}" if len(findings) > 1 else finding.id]
        lines += [f"  {_label(evidence):<9} {_printable(evidence.text)}" for evidence in finding.evidence]
        lines += [_paragraph(f"  {label}", words, 12) for label, words in _sections(finding)]
        parts.append("\n".join(lines))
    for number, finding in enumerate(findings[_MOST_SHOWN:], _MOST_SHOWN + 1):
        parts.append(f"{number}. {finding.id}\n{_paragraph('  cause', finding.cause, 12)}")
        parts[-1] += f"\n{_paragraph('  fix', finding.fix, 12)}"
    return "\n\n".join(parts)


def short(findings: Sequence[Finding]) -> str:
    """At most six lines, for the end of a failed build. Nothing is wrapped, since pip indents what it shows."""
    lines = []
    for index, finding in enumerate(findings[:3]):
        lines += [f"  {'also' if index else 'cause':<9} {finding.cause} [{finding.id}]", f"  {'fix':<9} {finding.fix}"]
    return "\n".join(lines)


def as_json(findings: Sequence[Finding], **more: object) -> str:
    listed = [
        {
            "id": finding.id,
            "cause": finding.cause,
            "fix": finding.fix,
            "evidence": [{"line": evidence.line, "text": evidence.text} for evidence in finding.evidence],
            "avoid": finding.avoid,
            "automatic": finding.automatic,
        }
        for finding in findings
    ]
    return json.dumps({"findings": listed, **more}, indent=2)


def markdown(findings: Sequence[Finding], facts: Table = ()) -> str:
    """Secrets and the user names in paths go, and nothing from a log can become markup, a link or a mention."""
    texts = [words for one in findings for words in (one.cause, one.fix, *(line.text for line in one.evidence))]
    private = _user_names("\n".join([*texts, *(value for _, value in facts)]))

    def public(words: str) -> str:
        return _printable(private.sub("USER", redact(words)))

    parts = []
    for finding in findings:
        parts.append(f"### {finding.id}")
        if finding.evidence:
            quoted = "\n".join(f"{_label(evidence)}: {public(evidence.text)}" for evidence in finding.evidence)
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", quoted)), default=0))
            parts.append(f"{fence}text\n{quoted}\n{fence}")
        parts.append(
            "\n".join(f"- **{label.capitalize()}:** {_inert(public(words))}" for label, words in _sections(finding))
        )
    if not findings:
        parts.append("fatwood found nothing wrong.")
    if facts:
        parts += ["### Setting", "\n".join(f"- **{label}:** {_inert(public(value))}" for label, value in facts)]
    return "\n\n".join(parts)


def _sections(finding: Finding) -> list[tuple[str, str]]:
    automatic = f"`fatwood run` {finding.automatic}" if finding.automatic else ""
    sections = [("cause", finding.cause), ("fix", finding.fix), ("or", automatic), ("avoid", finding.avoid)]
    return [(label, words) for label, words in sections if words]


def _label(evidence: Evidence) -> str:
    return f"line {evidence.line}" if evidence.line else "seen"


def _printable(words: str) -> str:
    return "".join(char if char.isprintable() else " " for char in words)


def _paragraph(label: str, words: str, indent: int) -> str:
    """A command stays on one line, so that it can be copied."""
    unbroken = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), _printable(words))
    first, rest = f"{label:<{indent - 1}} ", " " * indent
    lines = textwrap.wrap(
        unbroken, _WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(lines).replace("\0", " ")


def _inert(words: str) -> str:
    """Puts each word that Markdown or a bug tracker might act on into a code span."""

    def guard(found: re.Match[str]) -> str:
        if found[1]:
            return found[0]
        word = found[0].replace("`", "'")
        core = word.rstrip(".,;:")
        if not re.search(r"[\\*_<>\[\]@#&~|$]|://|www\.|:\w+:|GH-\d", word):
            return word
        return f"`{core}`{word[len(core) :]}"

    # Spans that touch would merge their backticks, so a word ends at a span and takes none of it.
    guarded = re.sub(r"(`[^`]+`)|[^\s`]+|`", guard, words)
    return guarded.replace("``", "")


def _user_names(words: str) -> re.Pattern[str]:
    """A name that one path gives away is matched in the others too, such as /data/NAME/project."""
    names = {found[1].rstrip(".") for found in _USER_IN_PATH.finditer(words)} - {""}
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?i)(?:(?<=[\\/])|(?<=-of-))(?:{choices})(?![^\W_])")
