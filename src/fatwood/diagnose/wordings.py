"""The ways in which gcc, clang, nvcc, MSVC and the loaders say the same few things. Many faults share each."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from fatwood.diagnose.entry import Facts, Sign

if TYPE_CHECKING:
    from fatwood.diagnose.clue import Clue

    Condition = Callable[[Clue], object]

UNDECLARED = (
    "error: identifier {name} is undefined",
    "error: {name} <was not declared|has not been declared|does not name a type|is not a type name|has no type>",
    "error: {name} undeclared <(first use|here>",
    "error: <use of undeclared identifier|unknown type name|no template named> {name:word}",
    "error: there are no arguments to {name} that depend on a template parameter",
    "error: namespace {scope} has no member <class|> {name:word}",
    "error: the global scope has no {name:word}",
    "error: {name} is not a member of {scope:quoted}",
    "error: {name} in namespace {scope} does not name a",
    "error: no <member|type|template> named {name} in namespace {scope:quoted}",
    "<C2065|C3861|C2061|C3646>: {name:quoted}",
    ":{row:number}:{column:number}:{name:name_zh}",
    "C2039: {name:quoted}{scope:second}",
)
MISSING_HEADER = (
    "error: {header}: No such file",
    "error: {header} file not found",
    "error: <cannot|could not> open source file {header:word}",
    "C1083:...: {header}: No such file",
    "C1083:...{header:before}: No such file",
    "C1083: Cannot open include file: {header:word}",
    "<fatal error|schwerwiegender Fehler|erreur fatale|error fatal|errore fatale>: {header:word}",  # then translated
    "#include {header} compilation terminated",  # all that is left where the log starts late
    ":{row:number}:{column:number}:{header:header_zh}",
)
MISSING_LIBRARY = (
    "<ld|ld.exe|ld.bfd|ld.gold|error>: <cannot find|unable to find library|library not found for> -l{library:word}",
    "ld: <kann|ne peut trouver|no se puede encontrar|> -l{library:word}",
    "<error LNK1181:|error LNK1104:|lld-link: error: could not open> {library:file}",
)
UNDEFINED_SYMBOL = ("<undefined symbol|Symbol not found>: {symbol:word}",)
UNRESOLVED = ("<error LNK2001|error LNK2019|lld-link: error: undefined symbol>: {symbol:rest}",)
MISSING_AT_LOAD = ("{library:before}: cannot open shared object file",)
MISSING_MODULE = ("Error: No module named {module:word}",)


def _family(wordings: tuple[str, ...], fact: str) -> Callable[..., Sign]:
    def sign(pattern: str, when: Condition | None = None, last_resort: bool = False) -> Sign:
        return Sign(wordings, lambda clue: clue.like(fact, pattern) and (not when or when(clue)), last_resort)

    return sign


# Each takes a regular expression for the one thing that the message names, and a further condition.
missing_header = _family(MISSING_HEADER, "header")
missing_library = _family(MISSING_LIBRARY, "library")
missing_at_load = _family(MISSING_AT_LOAD, "library")
missing_module = _family(MISSING_MODULE, "module")


def undefined_symbol(pattern: str, when: Condition | None = None, last_resort: bool = False) -> Sign:
    """At import. lld has the same words at link time, where they mean something else."""

    def at_import(clue: Clue) -> object:
        return not clue.follows(r"(lld|link):error:$", 12) and (not when or when(clue))

    return _family(UNDEFINED_SYMBOL, "symbol")(pattern, at_import, last_resort)


def package_from(packages: dict[str, str]) -> Callable[[Facts], dict[str, str]]:
    """Derives the package that has the missing header, from a table of regular expressions for headers."""

    def derive(facts: Facts) -> dict[str, str]:
        header = facts("header").replace("\\", "/")
        return {"package": next((name for pattern, name in packages.items() if re.fullmatch(pattern, header)), "")}

    return derive


def qualified(facts: Facts) -> str:
    """The undeclared name with its namespace, without the inline namespaces that hold a version."""
    scope = re.sub(r"::(?:THRUST|CUB|_V)_?\d\w*|::__\w+", "", facts("scope"))
    return "::".join(filter(None, [scope, facts("name")])).lstrip(":")


def undeclared(pattern: str, when: Condition | None = None) -> Sign:
    def matches(clue: Clue) -> object:
        named = re.fullmatch(pattern.replace("_", ""), qualified(clue.fact).replace("_", ""))
        return named and not clue.precedes("^indevicecode", 12) and (not when or when(clue))

    return Sign(UNDECLARED, matches)


def on_windows(clue: Clue) -> bool:
    return clue.windows


def on_linux(clue: Clue) -> bool:
    return not clue.windows


def in_file(pattern: str) -> Condition:
    """The condition that the message is a compile error in a file whose path ends so."""
    return lambda clue: clue.is_error and clue.like("file", f"(?:.*/)?(?:{pattern})")
