"""Parses the errors of gcc, clang, MSVC and nvcc's front end, each with its place, its notes and its own text."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from fatwood.cxx.markers import Location

_QUOTES = "'\"\u2018\u2019\u201c\u201d"
_PLACED = re.compile(r"(\S.*?)(?::(\d+)(?::\d+)?|\((\d+)(?:, ?\d+)?\) ?): (.*)")
# MSVC translates the word, but its codes below C4000 are errors in any language.
_ERROR = re.compile(
    r"(?:(?:fatal |catastrophic )?error(?:(?: #\d+(?:-D)?)?\s?:| (?=C\d{4}))"
    r"|(?:[^\s:]+ ){1,3}(?=C(?:[1237]\d{3}|4430)\s?:))\s*"
)
_WARNING = re.compile(r"(?:warning|remark)(?: #\d+(?:-D)?)?:|(?:[^\s:]+ ){1,3}[CD][4-69]\d{3}\s?:")
_UNPLACED_ERROR = re.compile(r"\S.*?\b(?:error|fatal)\b[\w ]*:")
_INCLUDED = re.compile(r"(?:In file included| +) from .*:\d+[,:]")
_SCOPE = re.compile(r"(?:\S.*: )?(?:In|At) .*:|    inlined from .*")
_SUMMARY = re.compile(r"\d+ (?:catastrophic )?errors? (?:detected|generated)|[Cc]ompilation terminated|Remark:")
_EXCERPT = re.compile(r"\s*[\d+]*\s*\|.*")
_CARET = re.compile(r"\s*~*\^[~^\s]*")
# nvcc names other places inside a message. It leaves the file out where that is the error's own.
_AT_LINE = re.compile(r"\bat line (\d+)(?: of (.*?))?\)?$")
_EXPANSION = re.compile(r"in (?:definition|expansion) of macro|expanded from macro")
_INSTANTIATION = re.compile(
    r"required (?:from|by)|instantiation of|requested here|being compiled|in .constexpr. expans"
)

# These patterns for `Diagnostic.matches` have the words of each compiler.
AMBIGUOUS = r"ambiguous|more than one instance|\bC(?:2666|2668|2872)\b"
REDEFINED = (
    r"redefinition|redeclar|already (?:been )?(?:defined|declared)|conflicts with|conflicting|ambiguating"
    r"|is incompatible with|cannot (?:overload|be overloaded)|\bC(?:2084|2371|2556|2572|2995)\b"
)


@dataclass
class Diagnostic:
    """A diagnostic is one error with its notes. An error of a compiler's driver or of ptxas has no location."""

    location: Location | None
    message: str
    details: str = ""  # This is the message with its notes, and without any quoted source.
    expansions: list[Location] = field(default_factory=list)  # The error came out of these macros.
    instantiations: list[Location] = field(default_factory=list)  # The innermost comes first.
    related: list[Location] = field(default_factory=list)  # These are candidates and earlier declarations.
    text: str = ""  # This is the error as it was printed.

    @property
    def locations(self) -> list[Location]:
        return [*filter(None, [self.location]), *self.expansions, *self.instantiations, *self.related]

    def matches(self, pattern: str) -> bool:
        return re.search(pattern, self.details) is not None


def errors_in(printed: str, normalize: Callable[[str], str] = str) -> list[Diagnostic]:
    """Return the errors in a compiler's output, without its warnings. `normalize` gives each path one spelling."""
    errors: list[Diagnostic] = []
    current = Diagnostic(None, "")  # A warning's notes go to a diagnostic that is not in the list.
    heading = ""  # gcc and clang print the includes and the function before the error.
    instantiations: list[Location] = []  # gcc prints these once for all the errors of one instantiation.
    lines = printed.replace("\r\n", "\n").split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        placed = None if _INCLUDED.fullmatch(line) else _PLACED.fullmatch(line)
        location = placed and Location(normalize(placed[1]), int(placed[2] or placed[3]))
        if _INCLUDED.fullmatch(line) or (not placed and _SCOPE.fullmatch(line)):
            heading += line + "\n"
            instantiations = instantiations if _INCLUDED.fullmatch(line) else []
        elif placed and location and placed[4].startswith("  "):
            heading += line + "\n"
            instantiations.append(location)
        elif not _SUMMARY.match(line):
            if placed and (severity := _ERROR.match(placed[4])):
                message = placed[4][severity.end() :]
                errors.append(current := Diagnostic(location, message, instantiations=list(instantiations)))
            elif placed and _WARNING.match(placed[4]):
                current = Diagnostic(None, "")
            elif placed and location:
                _places_for(current, placed[4]).append(location)
            elif _UNPLACED_ERROR.match(line):
                errors.append(current := Diagnostic(None, line))
            if placed or not (_EXCERPT.fullmatch(line) or _CARET.fullmatch(line) or _CARET.fullmatch(following)):
                current.details += (placed[4] if placed else line) + "\n"
                if current.location and (named := _AT_LINE.search(line)):
                    path = normalize(named[2].strip('"')) if named[2] else current.location.path
                    _places_for(current, line).append(Location(path, int(named[1])))
            current.text += f"{heading}{line}\n"
            heading = ""
    return errors


def _places_for(error: Diagnostic, note: str) -> list[Location]:
    if _EXPANSION.search(note) and not error.related:  # After another note, it is about that note.
        return error.expansions
    return error.instantiations if _INSTANTIATION.search(note) else error.related


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile the alternatives, in which `@` stands for a name in any compiler's quotes and `~` for unquoted text."""
    joined = "|".join(patterns).replace("@", f"[{_QUOTES}]([^{_QUOTES}]+)[{_QUOTES}]")
    return re.compile(joined.replace("~", f"[^{_QUOTES}]*"))


_UNDECLARED = _any_of(
    r"@ (?:was not declared|has not been declared|is not a member of|does not name a|undeclared)",
    r"@ in namespace .* does not name a",
    r"there are no arguments to @ that depend",
    r"(?:implicit declaration of|call to undeclared) function @",
    r"identifier @ is undefined(?! in device code)",
    r"(?:namespace .*|the global scope) has no (?:member )?(?:class |struct )?@",
    r"(\w+) is not a template",
    r"(?:use of undeclared identifier|unknown type name|no (?:member|template|type) named) @",
    r"C(?:2039|2061|2065|2653|3083|3861)\s?:~@",
)
_MISSING_HEADER = _any_of(
    r"C1083\s?:~@", r"(.+): No such file or directory", r"@ file not found", r"cannot open source file @"
)


def undeclared_word(error: Diagnostic) -> str:
    """Return the unqualified identifier that the error reports as undeclared, or "" if it reports none."""
    match = _UNDECLARED.match(error.message)
    return next(filter(None, match.groups())).rpartition("::")[2] if match else ""


def missing_header(error: Diagnostic) -> str:
    """Return the name of the header that the error reports as missing, or "" if it reports none."""
    match = _MISSING_HEADER.match(error.message)
    return next(filter(None, match.groups())) if match and error.location else ""
