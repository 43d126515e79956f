"""Code that C++14 took and that C++17 or C++20, which torch now compiles with, rejects."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair import syntax
from fatwood.repair.model import Repair, Rule, Site, editing
from fatwood.repair.standard import asked_standard
from fatwood.source.file import SourceFile

_KEYWORDS = "concept requires constinit consteval co_await co_return co_yield"
_CLASS = re.compile(r"\b(?:class|struct)\s+(\w+)\s*(?:final\s*)?(?::[^;{}]*)?\{")
_ALLOCATOR_TYPES = {
    "pointer": "typename std::allocator_traits<@>::pointer",
    "const_pointer": "typename std::allocator_traits<@>::const_pointer",
    "reference": "typename @::value_type&",
    "const_reference": "const typename @::value_type&",
}


def _register(site: Site) -> Iterator[Edit]:
    for hit in site.scan.find("register", r"\bregister\s+(?=[A-Za-z_][^;(]*[;,=)\[])"):
        statement = syntax.after(hit.file, hit.match.end()).partition(";")[0]
        if not re.search(r"\b(?:__)?asm", statement) and not site.project_defines("register"):
            yield Edit(hit.file.path, hit.match.start(), hit.match.start() + len("register "), "")


def _exception_lists(site: Site) -> Iterator[Edit]:
    """`if (x) throw (y);` looks the same, up to the word before the parenthesis."""
    for hit in site.scan.find("throw", r"\)\s*(?:const\s*)?(throw\s*\(\s*[A-Za-z_:.][^()]*\))"):
        start = syntax.receiver_start(hit.file, hit.match.start() + 1)
        head = hit.file.code[start : hit.match.start()] if start is not None else ""
        if not re.match(r"(?:if|while|for|switch|constexpr)\b|\(\s*void\s*\Z", head):
            yield hit.edit("noexcept(false)", 1)


def _in_each_file(find: Callable[[SourceFile], Iterator[Edit]]) -> Callable[[Site], Iterator[Edit]]:
    """For a search that no word narrows down: a header is then searched once, however many sources include it."""
    remembered = functools.lru_cache(maxsize=4096)(lambda file: list(find(file)))
    return lambda site: (edit for file in site.scan.files for edit in remembered(file))


@_in_each_file
def _bool_increments(file: SourceFile) -> Iterator[Edit]:
    names = set(re.findall(r"\bbool\s+(\w+)\s*[=;]", file.code)) if "++" in file.code else set()
    for match in re.finditer(r"[;{})]\s*((\w+)\s*\+\+|\+\+\s*(\w+))\s*(?=;)", file.code) if names else ():
        name = match[2] or match[3]
        if name in names and syntax.declared_type(file, name, match.start(1)) == "bool":
            yield Edit(file.path, *match.span(1), f"{name} = true")


@_in_each_file
def _constructor_arguments(file: SourceFile) -> Iterator[Edit]:
    """`Box<T>(int size);` within `Box` itself."""
    called = set(re.findall(r"\b(\w+)\s*<[\w\s,.]*>\s*\(", file.code)) if "template" in file.words else set()
    specifiers = r"(?:(?:explicit|inline|virtual|constexpr|__\w+__|[A-Z][A-Z_]+)\s+)*"
    for match in _CLASS.finditer(file.code) if called else ():
        if match[1] in called:
            declarator = re.compile(rf"(?:[;{{}}]|(?<!:):)\s*{specifiers}~?{match[1]}\s*(<[\w\s,.]*>)\s*(?=\()")
            for found in declarator.finditer(file.code, match.end() - 1, file.closing(match.end() - 1) or 0):
                inside = file.code[match.end() : found.start(1)]
                in_initializers = found[0][0] == ":" and syntax.before(file, found.start()).endswith(")")
                if inside.count("{") == inside.count("}") and not in_initializers:
                    yield Edit(file.path, *found.span(1), "")


def _defaulted_constructors(site: Site) -> Iterator[Edit]:
    """`Point() = default;` now stops `Point{1, 2}`. Where it is the only constructor, nothing else depends on it."""
    for hit in site.scan.find(
        "default", r"[;{}:]\s*((?:(?:__\w+__|inline|constexpr)\s+)*(\w+)\s*\(\s*\)\s*=\s*default\s*;)"
    ):
        file, name = hit.file, hit.match[2]
        openings = list(re.compile(rf"\bstruct\s+{name}\s*\{{").finditer(file.code, 0, hit.match.start(1)))
        end = file.closing(openings[-1].end() - 1) if openings else None
        body = file.code[openings[-1].end() : end] if end and end > hit.match.start() else "private"
        is_plain = len(re.findall(rf"(?<!~)\b{name}\s*\(", body)) == 1 and not re.search("private|protected", body)
        listed = rf"(?<!struct )\b{name}\b(?:\s*<[^<>;]*>)?(?:\s+\w+\s*=?)?\s*\{{[^{{}};]*,"
        if is_plain and any(site.scan.find(name, listed)):
            yield hit.edit("", 1)


def _keywords_as_names(site: Site) -> Iterator[Edit]:
    for word in _KEYWORDS.split():
        declared = rf"\b(?:int|long|float|double|bool|auto|string|Tensor|\w+_t)[\s*&]+{word}\s*[=;,)]"
        if any(site.scan.find(word, declared)):
            yield from (hit.edit(f"{word}_") for hit in site.scan.find(word, rf"\b{word}\b"))


def _allocator_members(site: Site) -> Iterator[Edit]:
    allocator = r"(?:typename\s+)?(std::allocator\s*<[^<>;]*>)\s*::\s*"
    for hit in site.scan.find("allocator", rf"{allocator}({'|'.join(_ALLOCATOR_TYPES)})\b"):
        yield hit.edit(_ALLOCATOR_TYPES[hit.match[2]].replace("@", hit.match[1]))


def _utf8_literals(site: Site) -> Iterator[Edit]:
    """Their type has changed from char. Code that knows this names the new one."""
    if not any(re.search(r"char8_t|u8string|u8path", word) for word in site.scan.words):
        pattern = r'(?:\bchar\s*(?:const\s*)?\*\s*\w+\s*=|\bstring\s+\w+\s*[=({]|<<|\bprintf\s*\()\s*(u8)R?"'
        yield from (hit.edit("", 1) for hit in site.scan.find("u8 u8R", pattern))


# The standard that rejects it, the note, the words for the manual, and the edits.
_FAULTS: tuple[tuple[int, str, str, Callable[[Site], Iterator[Edit]]], ...] = (
    (17, "`register` is dropped", "`register`", _register),
    (17, "throw(...) on a function is noexcept(false)", "`throw(Error)` on a function", _exception_lists),
    (17, "++ on a bool sets it", "`++` on a `bool`", _bool_increments),
    (
        20,
        "a constructor's template arguments are dropped",
        "`Box<T>()` as a constructor's name",
        _constructor_arguments,
    ),
    (
        20,
        "`= default` is dropped, to keep a struct's braces",
        "`Point() = default` with `Point{1, 2}`",
        _defaulted_constructors,
    ),
    (20, "a name that is now a keyword is changed", "`concept` or `requires` as a name", _keywords_as_names),
    (20, "std::allocator's removed types are spelled out", "`std::allocator<T>::pointer`", _allocator_members),
    (20, 'u8"" is a plain string', '`u8""` for a `char` string', _utf8_literals),
)


def _modernize(site: Site) -> Iterator[Repair]:
    year = asked_standard(site.unit.flags) if site.unit.language != "c" else 0
    for since, note, _, find in _FAULTS:
        # gcc and MSVC only warn of `register`.
        tolerated = find is _register and site.unit.language != "cuda" and site.toolchain.host.family != "clang"
        if year >= since and not tolerated:
            yield from editing(f"{note}, for C++{since}", find(site))


RULE = Rule(
    "Code that a newer C++ rejects",
    f"Where the file's standard rejects them, these are rewritten: {'; '.join(fault[2] for fault in _FAULTS)}.",
    _modernize,
)
