"""Rewrites code that gcc and nvcc accept on Linux, and that is refused once MSVC is the host compiler."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from fatwood.cxx.edits import Edit
from fatwood.cxx.source_file import WORD, SourceFile

_TAKES_SIZES = (
    r"(?:new_)?(?:empty|zeros|ones|full)|empty_strided|randn?|randint|from_blob"
    r"|view|reshape|resize_|expand|repeat|as_strided|IntArrayRef"
)
_UNSIGNED_64 = r"\b(?:size_t|uint64_t|unsigned\s+long(?:\s+long)?(?:\s+int)?)"
_COUNT = r"\bsizeof\b|\.\s*(?:size|length)\s*\(\s*\)"  # A tensor's size() takes a dimension, and is signed.

_FLOAT_CONSTANT = re.compile(
    r"\b(?:const\s+(?:static\s+)?(?:float|double)|(?:float|double)\s+const)\s+(\w+\s*=[^;{}]*);"
)
_NUMBER = re.compile(r"(?<!\w)\.?\d(?:[eEpP][+-]|[\w.'])*")
_CONSTANT_WORD = re.compile(r"float|double|int|static_cast|M_[A-Z0-9_]+|(?:FLT|DBL)_(?:MAX|MIN|EPSILON)")


def narrowed_sizes(file: SourceFile, closure: Sequence[SourceFile]) -> Iterator[Edit]:
    """Yield the edits that cast each unsigned size, as in `zeros({n, 3})`. gcc makes that conversion with a warning."""
    lists = list(_size_lists(file))
    if not lists:
        return
    unsigned = _unsigned_names("\n".join(each.code for each in closure))
    for opening in lists:
        for start, end in _elements(file, opening):
            element = file.code[start:end]
            converted = re.match(r"(?:static_cast|\(\s*(?:int|long)|int\w*\s*\()", element)
            if not converted and _is_unsigned(element, unsigned):
                yield Edit(file.path, start, start, "static_cast<int64_t>(")
                yield Edit(file.path, end, end, ")")


def _size_lists(file: SourceFile) -> Iterator[int]:
    """Yield the opening brace of each list of sizes that is given to one of torch's functions or to a vector."""
    for call in file.calls(_TAKES_SIZES):
        if re.search(r"(?:\b(?:at|torch|c10)\s*::|\.|->)\s*$", file.code[max(0, call.start() - 20) : call.start()]):
            end = file.closing(call.end() - 1)
            for start, _ in _elements(file, call.end() - 1) if end else ():
                if file.code[start] == "{":
                    yield start
    for vector in re.finditer(r"\bvector\s*<\s*int64_t\s*>\s*\w*\s*[=(]?\s*\{", file.code):
        yield vector.end() - 1


def _elements(file: SourceFile, opening: int) -> Iterator[tuple[int, int]]:
    """Yield the spans between the commas of one pair of brackets. Commas in nested brackets or `<...>` don't count."""
    end = file.closing(opening)
    if end is None:
        return
    flat = file.code[opening + 1 : end]
    for nested in (r"[(\[{][^(){}\[\]]*[)\]}]", r"<[\w\s:,*~]*>"):
        count = 1
        while count:
            flat, count = re.subn(nested, lambda group: "~" * len(group[0]), flat)
    for element in re.finditer(r"[^,\s\\](?:[^,]*[^,\s\\])?", flat):
        yield opening + 1 + element.start(), opening + 1 + element.end()


def _unsigned_names(code: str) -> set[str]:
    declared = re.finditer(
        rf"{_UNSIGNED_64}\s*(?:const\b\s*)?&?\s*(\w+)((?:\s*=[^;(){{}}]*|\s*,\s*\w+(?=\s*[,;=]))*)", code
    )
    names = {name for found in declared for name in (found[1], *re.findall(r",\s*(\w+)\s*(?=[,=]|$)", found[2]))}
    for name, value in re.findall(r"\bauto\s*(?:const\b\s*)?&?\s*(\w+)\s*=([^;{]*);", code):
        if _is_unsigned(value, names):
            names.add(name)
    return names


def _is_unsigned(expression: str, names: set[str]) -> bool:
    """Return whether the expression has an unsigned operand, outside its subscripts and arguments."""
    own = re.sub(r"\[[^\]]*\]|(?<=\w)\([^()]+\)", "(0)", expression)
    return bool(re.search(_COUNT, own) or names.intersection(WORD.findall(own)))


def host_float_constants(file: SourceFile, names: Iterable[str]) -> Iterator[Edit]:
    """Yield the edits that make these host constants `constexpr`.

    Device code may read a host `const float` except under MSVC, and a `constexpr` one under any compiler.
    """
    constants = list(_literal_constants(file))
    wanted = set(names)
    for constant in reversed(constants):  # One constant's value may name an earlier one.
        if wanted.intersection(re.findall(r"(\w+)\s*=", constant[1])):
            wanted.update(WORD.findall(constant[1]))
            start = file.code.index("const", constant.start())
            yield Edit(file.path, start, start + len("const"), "constexpr")


def _literal_constants(file: SourceFile) -> Iterator[re.Match[str]]:
    """Yield the floating-point constants outside all functions whose values the compiler can work out."""
    known = set(re.findall(r"\bconst(?:expr)?\s+(?:unsigned\s+)?(?:int|size_t)\s+(\w+)\s*=\s*\d+\s*;", file.code))
    known.update(re.findall(r"\bconstexpr\s+\w+\s+(\w+)\s*=", file.code))
    known.update(name for name, body in file.macros.items() if not WORD.search(_NUMBER.sub("", body)))
    bodies = [range(start, file.closing(start) or start) for start in _body_starts(file.code)]
    for constant in _FLOAT_CONSTANT.finditer(file.code):
        before = re.split(r"[;{}\n]", file.code[max(0, constant.start() - 80) : constant.start()])[-1]
        names = set(re.findall(r"(\w+)\s*=", constant[1]))
        others = set(WORD.findall(_NUMBER.sub("", constant[1]))) - names - known
        at_top = before.strip() in ("", "static") and not any(constant.start() in body for body in bodies)
        if at_top and all(map(_CONSTANT_WORD.fullmatch, others)):
            known |= names
            yield constant


def _body_starts(code: str) -> Iterator[int]:
    return (found.end() - 1 for found in re.finditer(r"\)\s*(?:const\s*|noexcept\s*)*\{", code))
