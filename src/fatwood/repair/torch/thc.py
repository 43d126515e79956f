"""Repairs uses of TH and THC, the C libraries that torch was built on until 1.11."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from fatwood.cxx.source_file import SourceFile
from fatwood.repair.analysis import syntax
from fatwood.repair.model import Repair, Rule, RuleContext, edit_repairs
from fatwood.repair.shims import code_list, supply
from fatwood.repair.torch import th_blas, th_names
from fatwood.util.errors import FatwoodError

_SHIMS = (*th_names.SHIMS, *th_blas.SHIMS)
NAMES = frozenset(shim.name for shim in _SHIMS)
_NOTE = "what it uses of TH and THC is supplied"
_GET_STATE = (
    r"(?:::)?(?:\b(?:at|torch)\s*::\s*)?\bglobalContext\s*\(\s*\)\s*\.\s*(?:lazyInitCUDA|getTHCState)\s*\(\s*\)"
)
_EXTERN = r'\bextern\s+(?:"[^"]*"\s*)?(?:struct\s+)?THCState\s*\*\s*(\w+)\s*;'
_TENSOR_FUNCTION = re.compile(r"TH(?:Cuda)?(?:[A-Z][a-z]+)?(?:Tensor|Storage)_[a-z]\w*")


def _supply(context: RuleContext) -> Iterator[Repair]:
    if context.unit.language == "c":
        return
    repairs = list(supply(context, _SHIMS, _NOTE))
    if not context.system_headers.has("THC/THCGeneral.h"):
        _refuse_tensors(context)
        yield from _replace_state(context, is_missed=bool(repairs))
        if any(context.written.find("THCState", _EXTERN)):  # Whether it is replaced depends on the other sources.
            repairs = [replace(repair, reads_siblings=True) for repair in repairs]
    for repair in repairs:
        if "lazyInitDevice" in repair.prelude and not context.system_headers.mentions(
            "ATen/Context.h", "lazyInitDevice"
        ):
            yield replace(repair, prelude=repair.prelude.replace("lazyInitDevice(at::kCUDA)", "lazyInitCUDA()"))
        else:
            yield repair


def _refuse_tensors(context: RuleContext) -> None:
    for name in filter(_TENSOR_FUNCTION.fullmatch, context.undeclared):
        path, line = context.undeclared[name][0].location or (context.unit.source, 1)
        raise FatwoodError(
            f"{path}:{line} calls {name}. torch has removed TH's tensors, and Python can no longer hand one to C, so "
            "no header can stand in for them.\n"
            "fix: port these functions to at::Tensor, or look for a branch or fork that is made for torch 1.0 or later."
        )


def _defines_pointer(file: SourceFile, name: str) -> bool:
    """Return whether the file defines a `THCState*` of that name outside all functions."""
    for match in re.finditer(rf"\bTHCState\s*\*\s*{name}\s*[=;]", file.code) if "THCState" in file.words else ():
        is_extern = re.search(r'\bextern\s*(?:"[^"]*"\s*)?(?:struct)?\Z', syntax.before(file, match.start()))
        openings = (found.end() - 1 for found in re.finditer(r"\)[\w\s]*\{", file.code[: match.start()]))
        if not is_extern and not any((file.closing(opening) or 0) > match.start() for opening in openings):
            return True
    return False


def _replace_state(context: RuleContext, is_missed: bool) -> Iterator[Repair]:
    """Replace each source of a `THCState*` with a null pointer. The state was opaque, and no shim reads it."""
    occurrences = context.find_unambiguous_at(
        context.errors_matching("THCState|void|lazyInitCUDA"), "lazyInitCUDA getTHCState", _GET_STATE
    )
    values = [
        occurrence
        for occurrence in occurrences
        if re.search(r"(?:[=(,]|\breturn)\Z", syntax.before(occurrence.file, occurrence.match.start()))
    ]
    yield from edit_repairs(
        _NOTE, (occurrence.edit("static_cast<THCState*>(nullptr)") for occurrence in values), th_names.STATE
    )
    # torch's Python library exported the variable. A using-declaration may be repeated, as `extern` may.
    for occurrence in context.written.find("THCState", _EXTERN) if is_missed else ():
        name = occurrence.match[1]
        mentions = len(list(context.written.find(name, rf"\b{name}\b")))
        files = (file for closure in context.siblings for file in closure.files.values())
        if mentions > 1 and not any(_defines_pointer(file, name) for file in files):
            variable = f"namespace th_compat {{ static struct ::THCState* const {name} = nullptr; }}"
            yield from edit_repairs(_NOTE, [occurrence.edit(f"using th_compat::{name};")], th_names.STATE)
            yield Repair(_NOTE, prelude=variable, reads_siblings=True)


RULE = Rule(
    "TH and THC",
    f"Of {code_list(_SHIMS)}, those that a file uses and nothing declares are supplied. They"
    " work on torch's current stream, allocator and cuBLAS handle. `extern THCState *state`, `lazyInitCUDA()` and"
    " `getTHCState()` give a null pointer, which none of them reads. A call such as `THCudaTensor_data` stops the"
    " build with an explanation, since that code needs a port.",
    _supply,
)
