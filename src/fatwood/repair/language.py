"""Code that C++14 took and that C++17 or C++20, which torch now compiles with, rejects."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair import syntax
from fatwood.repair.model import Repair, Rule, RuleContext, editing
from fatwood.repair.renaming import renamed
from fatwood.repair.scan import Hit
from fatwood.repair.standard import asked_standard

_KEYWORDS = "concept requires constinit consteval co_await co_return co_yield"
_CLASS = re.compile(r"\b(?:class|struct)\s+(\w+)\s*(?:final\s*)?(?::[^;{}]*)?\{")
_ALLOCATOR_TYPES = {
    "pointer": "typename std::allocator_traits<@>::pointer",
    "const_pointer": "typename std::allocator_traits<@>::const_pointer",
    "reference": "typename @::value_type&",
    "const_reference": "const typename @::value_type&",
}


def _register(site: RuleContext) -> Iterator[Edit]:
    for hit in site.blamed(site.saying(r"\bregister\b"), "register", r"\bregister\s+(?=[A-Za-z_][^;(]*[;,=)\[])"):
        statement = syntax.after(hit.file, hit.match.end()).partition(";")[0]
        if not re.search(r"\b(?:__)?asm", statement) and not site.project_defines("register"):
            yield Edit(hit.file.path, hit.match.start(), hit.match.start() + len("register "), "")


def _exception_lists(site: RuleContext) -> Iterator[Edit]:
    """`if (x) throw (y);` looks the same, up to the word before the parenthesis."""
    for hit in site.blamed(
        site.saying("exception specification"), "throw", r"\)\s*(?:const\s*)?(throw\s*\(\s*[A-Za-z_:.][^()]*\))"
    ):
        if _ends_declarator(site, hit):
            yield hit.edit("noexcept(false)", 1)


def _ends_declarator(site: RuleContext, hit: Hit) -> bool:
    """As a statement, `noexcept(false);` would compile and throw nothing. A macro may stand for a condition."""
    file, match = hit
    if re.match(r"[{=]|(?:override|final|try)\b", syntax.after(file, match.end())) or "const" in match[0].split():
        return True
    openings = (at for at in range(match.start() - 1, -1, -1) if file.code[at] == "(")
    opening = next((at for at in openings if file.closing(at) == match.start()), 0)
    name = re.search(r"(?:\boperator\b[^;{}]*|\w+|[>\]]|\([\w\s:]*[*&][\w\s]*\))\Z", syntax.before(file, opening))
    if not name or name[0] in ("if", "while", "for", "switch", "constexpr", "else", "do", "return"):
        return False
    may_be_librarys_macro = name[0].isidentifier() and name[0].isupper() and not site.program.declares(name[0])
    return not may_be_librarys_macro and not site.project_defines(name[0])


def _constructor_arguments(site: RuleContext) -> Iterator[Edit]:
    """`Box<T>(int size);` within `Box` itself, where `Box` means the same."""
    specifiers = r"(?:(?:explicit|inline|virtual|constexpr|__\w+__|[A-Z][A-Z_]+)\s+)*"
    declarator = r"\b(\w+)\s*(<[\w\s,.]*>)\s*(?=\()"
    for hit in site.blamed(site.saying(r"^(?:error: )?(?:expected|template-id)"), "template", declarator):
        file, match = hit
        opening = re.search(
            rf"([;{{}}]|(?<!:):)\s*{specifiers}~?\Z", file.code[max(0, match.start() - 200) : match.start()]
        )
        in_initializers = opening and re.search(r"\)\s*:\s*\Z", file.code[max(0, match.start() - 200) : match.start()])
        if opening and not in_initializers and _is_member_of(hit, match[1]):
            yield hit.edit("", 2)


def _is_member_of(hit: Hit, name: str) -> bool:
    """Return whether the hit stands directly in the braces of that class."""
    classes = [match for match in _CLASS.finditer(hit.file.code, 0, hit.match.start()) if match[1] == name]
    if not classes or (hit.file.closing(classes[-1].end() - 1) or 0) < hit.match.start():
        return False
    inside = hit.file.code[classes[-1].end() : hit.match.start()]
    return inside.count("{") == inside.count("}")


def _defaulted_constructors(site: RuleContext) -> Iterator[Edit]:
    """`Point() = default;` now stops `Point{1, 2}`. Where it is the only constructor, nothing else depends on it."""
    defaulted = r"[;{}:]\s*((?:(?:__\w+__|inline|constexpr)\s+)*(\w+)\s*\(\s*\)\s*=\s*default\s*;)"
    for hit in site.scan.find("default", defaulted):
        file, name = hit.file, hit.match[2]
        errors = site.saying(rf"\b{name}\b", r"constructor|brace-enclosed|\bC2440\b")
        openings = list(re.compile(rf"\bstruct\s+{name}\s*\{{").finditer(file.code, 0, hit.match.start(1)))
        end = file.closing(openings[-1].end() - 1) if errors and openings else None
        body = file.code[openings[-1].end() : end] if end and end > hit.match.start() else "private"
        is_plain = len(re.findall(rf"(?<!~)\b{name}\s*\(", body)) == 1 and not re.search("private|protected", body)
        if is_plain and site.blamed(errors, " ".join(site.scan.words), r"\{[^{};]*\}"):
            yield hit.edit("", 1)


def _keywords_as_names(site: RuleContext) -> Iterator[Edit]:
    for word in _KEYWORDS.split():
        declared = rf"\b(?:int|long|float|double|bool|auto|string|Tensor|\w+_t)[\s*&]+{word}\s*[=;,)]"
        if site.blamed(site.errors, word, declared):
            yield from renamed(site, word, site.scan.unused(f"{word}_"))


def _allocator_members(site: RuleContext) -> Iterator[Edit]:
    allocator = r"(?:typename\s+)?(std::allocator\s*<[^<>;]*>)\s*::\s*"
    for hit in site.blamed(site.saying("allocator"), "allocator", rf"{allocator}({'|'.join(_ALLOCATOR_TYPES)})\b"):
        yield hit.edit(_ALLOCATOR_TYPES[hit.match[2]].replace("@", hit.match[1]))


def _utf8_literals(site: RuleContext) -> Iterator[Edit]:
    """Their type has changed from char. Code that knows this names the new one."""
    if site.saying("char8_t") and not any(re.search(r"char8_t|u8string|u8path", word) for word in site.program.words):
        pattern = r'(?:\bchar\s*(?:const\s*)?\*\s*\w+\s*=|\bstring\s+\w+\s*[=({]|<<|\bprintf\s*\()\s*(u8)R?"'
        yield from (hit.edit("", 1) for hit in site.blamed(site.saying("char8_t"), "u8 u8R", pattern))


# The standard that rejects it, the note, the words for the manual, and the edits.
_FAULTS: tuple[tuple[int, str, str, Callable[[RuleContext], Iterator[Edit]]], ...] = (
    (17, "`register` is dropped", "`register`", _register),
    (17, "throw(...) on a function is noexcept(false)", "`throw(Error)` on a function", _exception_lists),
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


def _modernize(site: RuleContext) -> Iterator[Repair]:
    year = asked_standard(site.unit.flags) if site.unit.language != "c" else 0
    for since, note, _, find in _FAULTS:
        if year >= since:
            yield from editing(f"{note}, for C++{since}", find(site))


RULE = Rule(
    "Code that a newer C++ rejects",
    f"On a line that the compiler rejects, these are rewritten: {'; '.join(fault[2] for fault in _FAULTS)}.",
    _modernize,
)
