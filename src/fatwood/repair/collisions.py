"""A project's own functions, where CUDA, torch or the standard library has since come to have the same."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair import syntax
from fatwood.repair.model import Repair, Rule, Site, editing
from fatwood.repair.scan import Hit
from fatwood.repair.standard import asked_standard
from fatwood.repair.syntax import Function
from fatwood.source.file import SourceFile

# Headers whose device functions are in the global namespace.
_GLOBAL_HOMES = (
    *("sm_60_atomic_functions.h", "cuda_fp16.h", "cuda_bf16.h"),
    *("torch/headeronly/cuda/Atomic.h", "ATen/cuda/Atomic.cuh", "THC/THCAtomics.cuh", "ATen/cuda/DeviceUtils.cuh"),
)
# Any sound definition of these does the same, so the library's can serve.
_INTRINSIC = re.compile(r"atomic[A-Z]\w+|gpuAtomic\w+|__ldg|__shfl\w*|__h(?:max|min|abs|neg|fma)2?")
_HELPER = re.compile(r"WARP_[A-Z_]+|ACTIVE_MASK|doLdg")
# With the standard that brought each, and its number of parameters.
_STANDARD = {"clamp": (17, 3), "gcd": (17, 2), "lcm": (17, 2), "midpoint": (20, 2), "lerp": (20, 3)}
_IN_AT = {"ceil_div": "ATen/ceil_div.h", "round_up": "ATen/ceil_div.h"}


def _global_functions(files: list[SourceFile]) -> list[tuple[SourceFile, Function]]:
    return [(file, item) for file in files for item in syntax.functions(file) if not item.statement.namespace]


def _bare_uses(site: Site, name: str, tail: str = "") -> list[Hit]:
    return [hit for hit in site.scan.find(name, rf"\b{name}\b{tail}") if syntax.is_bare(hit.file, hit.match.start())]


def _renamed(site: Site, name: str) -> list[Edit]:
    """Every mention, members' included, so that each still meets its declaration."""
    hits = site.scan.find(name, rf"\b{name}\b")
    foreign = re.compile(r"\b(?:std|at|torch|c10|glm)\s*::\Z|#\s*include.*\Z")
    return [hit.edit(f"own_{name}") for hit in hits if not foreign.search(syntax.before(hit.file, hit.match.start()))]


def _redefinitions(site: Site) -> Iterator[Repair]:
    if site.unit.language != "cuda":
        return
    names = {word for word in site.scan.words if _INTRINSIC.fullmatch(word) or _HELPER.fullmatch(word)}
    files = [file for file in site.scan.files if any(syntax.declares(file, name) for name in names & file.words)]
    for file, own in _global_functions(files):
        # The headers for half precision are long, and can't clash unless one of their types is named.
        wanted = (home for home in _GLOBAL_HOMES if "16" not in home or re.search("__half|__nv_b", "".join(own.types)))
        homes = [home for home in wanted if own.name in names and _has_same(site.library[home], own)]
        if not (home := next(filter(site.reaches, homes), None)):
            continue
        owner = "torch" if "/" in home else "CUDA"
        if _HELPER.fullmatch(own.name) or own.is_template:
            yield from editing(f"its {own.name} is renamed, since {owner} has one", _renamed(site, own.name))
        else:
            # A template clashes with no function, and loses to one that fits as well. It serves where that is absent.
            edit = Edit(file.path, own.statement.start, own.statement.start, "template <int... Fallback> ")
            yield from editing(f"its {own.name} gives way to {owner}'s", [edit])


@functools.cache
def _overloads(home: SourceFile, name: str) -> list[Function]:
    """CUDA's declarations end in a macro, and so can't be cut into statements. Each is read on its own."""
    found = []
    for match in re.finditer(rf"\s{name}\s*\([^()]*\)", home.code) if name in home.code else ():
        head = re.split(r"[;{}()]|#.*", syntax.before(home, match.start()))[-1]
        found += syntax.functions(SourceFile("", f"{head}{match[0]};"))
    return found


def _has_same(home: SourceFile, own: Function) -> bool:
    return any(item.types == own.types and item.is_template == own.is_template for item in _overloads(home, own.name))


def _against_standard(site: Site) -> Iterator[Repair]:
    year = asked_standard(site.unit.flags)
    for name, (since, count) in _STANDARD.items():
        files = [file for file in site.scan.files if name in file.words] if year >= since else []
        own = [item for _, item in _global_functions(files) if item.name == name]
        # <math.h> puts std::lerp into the global namespace. The others need a using-directive to get there.
        clashing = name == "lerp" and any(item.types in (("float",) * 3, ("double",) * 3) for item in own)
        if clashing and site.toolchain.host.family != "msvc" and site.reaches("math.h"):
            yield from editing(f"its {name} is renamed, since C++{since} has one", _renamed(site, name))
        elif name != "lerp" and any(item.types == ("T",) * count for item in own) and site.scan.opens("std"):
            yield from editing(f"its {name} is told from std::{name}", _qualified_calls(site, name, {count}))
    has_byte = any(site.scan.find("byte", r"\btypedef\s+[\w\s:]+\sbyte\s*;|\busing\s+byte\s*=(?!\s*std)"))
    if year >= 17 and has_byte and site.scan.opens("std"):
        yield from editing("its byte is renamed, since C++17 has one", _renamed(site, "byte"))


def _qualified_calls(site: Site, name: str, counts: set[int]) -> Iterator[Edit]:
    """Nothing, if a class or a namespace of the project's has the name too, since a bare call may mean that one."""
    known = {(file.path, item.offset) for file, item in _global_functions(site.scan.files) if item.name == name}
    hits = [hit for hit in _bare_uses(site, name, r"\s*\(") if (hit.file.path, hit.match.start()) not in known]
    if not any(syntax.is_declared_at(file, match.start(), match.end() - 1) for file, match in hits):
        yield from (
            hit.edit(f"::{hit.match[0]}") for hit in hits if len(hit.file.arguments(hit.match.end() - 1)) in counts
        )


def _against_operators(site: Site) -> Iterator[Repair]:
    """Lookup by argument finds `at::f` from any call with a tensor, and a using-directive from any mention."""
    if not site.uses_torch:
        return
    files = [file for file in site.scan.files if not file.words.isdisjoint(("Tensor", *_IN_AT))]
    functions = [item for _, item in _global_functions(files) if not item.statement.unnamed]
    for name in sorted({item.name for item in functions}):
        home = _IN_AT.get(name, f"ATen/ops/{name}.h")
        theirs = [item for item in syntax.functions(site.library[home]) if item.name == name]
        theirs = [item for item in theirs if item.statement.namespace == ("at",)]
        if not theirs or not site.reaches(_IN_AT.get(name, "ATen/Functions.h")):
            continue
        opened = site.scan.opens("at|torch")
        counts = {
            count
            for own in functions
            for other in theirs
            for count in range(max(own.required, other.required, 1), min(len(own.types), len(other.types)) + 1)
            if own.name == name
            and own.types[:count] == other.types[:count]
            and (opened or "Tensor" in own.types[:count])
        }
        edits = list(_qualified_calls(site, name, counts))
        if opened:
            bound = re.compile(r'\.\s*(?:def|op|impl)\s*\(\s*"[^"]*"\s*,\s*&?\Z')
            hits = _bare_uses(site, name, r"(?=\s*[,)])")
            edits += [hit.edit(f"::{name}") for hit in hits if bound.search(syntax.before(hit.file, hit.match.start()))]
        yield from editing(f"its {name} is told from at::{name}", edits)


def _separate(site: Site) -> Iterator[Repair]:
    if site.unit.language != "c":
        yield from _redefinitions(site)
        yield from _against_standard(site)
        yield from _against_operators(site)


RULE = Rule(
    "Functions that a library now defines too",
    "A project's `atomicAdd` for `double` or half precision, or another intrinsic that CUDA or torch now defines for"
    " the same types, gives way to the library's wherever that exists. Its `WARP_SHFL` and the like, its `lerp` and its"
    " `byte` are renamed. Where its function has the name of one of torch's operators, or is a `clamp`, `gcd`, `lcm` or"
    " `midpoint`, the mentions that have become ambiguous are made to mean the project's.",
    _separate,
)
