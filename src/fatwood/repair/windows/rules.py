"""The rules that apply when the target is Windows."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from fatwood.cxx.edits import Edit
from fatwood.errors import FatwoodError
from fatwood.repair.model import Place, Repair, Rule, Site
from fatwood.repair.windows import gcc_flags, names, strictness, wide_long
from fatwood.request import Request
from fatwood.source.closure import Closure
from fatwood.source.file import SourceFile

_FIXED_WIDTH_HEADERS = ("stdint.h", "cstdint", "inttypes.h", "cinttypes", "Python.h")
_ENTRY_POINT = re.compile(r"PyInit_\w*|PyMODINIT_FUNC|\w+_MODULE")


def repair_link(request: Request, closures: Sequence[Closure]) -> tuple[Request, list[Repair]]:
    translation = gcc_flags.for_link(request.link_flags)
    flags, repairs = translation.flags, list(map(Repair, _notes(translation)))
    if not any(_ENTRY_POINT.fullmatch(word) for closure in closures for word in closure.words):
        flags = tuple(flag for flag in flags if not flag.startswith("/EXPORT:PyInit_"))
        repairs += [Repair("PyInit is not exported, since the library has none")] * (flags != translation.flags)
    return replace(request, link_flags=flags), repairs


def _notes(translation: gcc_flags.Translation) -> Iterator[str]:
    for old, new in translation.changes.items():
        serial = ": its OpenMP 2.0 lacks what the code uses, so the loops run on one thread"
        yield f"{old} is {new} for MSVC" if new else f"{old} dropped for MSVC" + serial * old.startswith("-fopenmp")


def _translate_flags(site: Site) -> Iterator[Repair]:
    translate = gcc_flags.for_nvcc if site.unit.language == "cuda" else gcc_flags.for_cl
    openmp = all(gcc_flags.fits_openmp_2(file.code) for file in site.files if "omp" in file.words)
    translation = translate(site.unit.flags, openmp)
    return (Repair(note, flags=translation.flags) for note in _notes(translation))


@functools.lru_cache(maxsize=1)
def _widened(files: tuple[SourceFile, ...]) -> list[Edit]:
    """Decided once for all of an extension's files, so that each declaration meets its definition."""
    showing = wide_long.long_elements(files)
    changing = wide_long.to_widen(files, showing) if showing else []
    for file in changing:
        if line := wide_long.untyped_use(file):
            raise FatwoodError(
                f"{os.path.basename(showing[0].path)} takes a tensor's elements for `long`, which has 32 bits on "
                f"Windows. fatwood would make it int64_t, but {file.path}:{line} has a format string that says `long`, "
                "and would then read or write half a number.\n"
                'fix: there, write `long long` with "%lld" for scanf, or with "L" for Python\'s functions.'
            )
    return [edit for file in changing for edit in wide_long.widen(file)]


def _widen_long(site: Site) -> Iterator[Repair]:
    files = {path: file for closure in site.siblings for path, file in closure.files.items()}
    edits = [edit for edit in _widened(tuple(files.values())) if edit.path in site.closure.files]
    for repair in _edit("long has 32 bits on Windows, so it is int64_t", edits):
        yield replace(repair, prelude="#include <stdint.h>")


def _convert_sizes(site: Site) -> Iterator[Repair]:
    files = list(site.files)
    edits = tuple(edit for file in files for edit in strictness.narrowed_sizes(file, files))
    if edits:
        places = tuple(Place(edit.path, edit.start) for edit in edits if edit.text != ")")
        yield Repair("an unsigned size in braces is cast to int64_t", places, edits=edits)


def _make_constexpr(site: Site) -> Iterator[Repair]:
    if site.unit.language == "cuda":
        device_code = strictness.device_code(list(site.files))
        edits = (edit for file in site.files for edit in strictness.host_float_constants(file, device_code))
        yield from _edit("a const float that device code reads is constexpr", edits)


def _edit(note: str, edits: Iterable[Edit]) -> Iterator[Repair]:
    if made := tuple(edits):
        yield Repair(note, tuple(Place(edit.path, edit.start) for edit in made), edits=made)


def _supply_names(site: Site) -> Iterator[Repair]:
    files = list(site.files)
    wanted = {name for name in names.undeclared(files) if not site.project_defines(name)}
    constants = set(filter(names.MATH_CONSTANT.fullmatch, wanted))
    widths = set(filter(names.FIXED_WIDTH.fullmatch, wanted))
    # Python.h asks for the constants, but too late where <math.h> came first, as it always does under nvcc.
    if constants and not any(value.startswith("-D_USE_MATH_DEFINES") for value in site.unit.flags):
        yield Repair("M_PI and its kin are defined", flags=("-D_USE_MATH_DEFINES=", *site.unit.flags))
    if widths:
        # Cheap and harmless, so it is done even where another header may come in time, but then not shown.
        declared = site.uses_torch or any(name in _FIXED_WIDTH_HEADERS for name in site.closure.outside)
        yield Repair(
            "" if declared else "<stdint.h> is included for uint32_t and its kin", prelude="#include <stdint.h>"
        )
    for name in sorted(wanted - constants - widths):
        needed = site.unit.language != "cuda" or "__CUDACC__" not in names.SUPPLIED[name]
        if needed and not (name in names.OPERATORS and names.has_operators(site.unit.flags)):
            yield Repair(f"{name} is supplied, which MSVC lacks", prelude=names.SUPPLIED[name])
    for header in sorted(names.absent_headers(files).intersection(site.closure.outside)):
        yield Repair(f"<{header}> is supplied, which MSVC lacks", headers={header: names.HEADERS[header]})


def _undefine_macros(site: Site) -> Iterator[Repair]:
    if any(names.BRINGS_WINDOWS.fullmatch(name) for name in site.closure.outside):
        taken = [name for name in names.taken_by_windows(list(site.files)) if not site.project_defines(name)]
        if site.project_defines("NOMINMAX") or site.unit.language == "cuda":  # nvcc defines it
            taken = [name for name in taken if name not in ("min", "max")]
        if taken:
            note = f"<windows.h> no longer defines {', '.join(taken)}"
            yield Repair(note, headers={"windows.h": names.windows_header(taken)})


def _rule(title: str, description: str, find: Callable[[Site], Iterable[Repair]]) -> Rule:
    return Rule(f"Windows: {title}", description, lambda site: find(site) if site.target.python.windows else ())


RULES = (
    _rule(
        "gcc's options and Unix's libraries",
        "`-O3`, `-g`, `-fopenmp`, `-ffast-math`, `-mavx2` and the like become MSVC's, also inside `-Xcompiler`. Warning"
        " options, `-fPIC`, `-Wl,...` and libraries such as `m` and `pthread` are dropped.",
        _translate_flags,
    ),
    _rule(
        "`long` as a tensor's element type",
        "Once any file has `data_ptr<long>`, an accessor of `long` or a cast of a tensor's data to `long*`, every"
        " `long` in the extension becomes `int64_t`, with literals such as `1L`, `LONG_MAX` and functions such as"
        " `atol`. Code under a test of the platform and carried libraries (`third_party/`) are left. A `scanf` or"
        " `PyArg_Parse` format for `long` stops the build with an explanation.",
        _widen_long,
    ),
    _rule(
        "unsigned sizes in braces",
        "In `torch::zeros({n, 3})` and its kin, a `size_t` is cast to `int64_t`, as gcc does with a warning.",
        _convert_sizes,
    ),
    _rule(
        "host constants in device code",
        "A `const float` or `const double` with a constant value, which a kernel reads, becomes `constexpr`.",
        _make_constexpr,
    ),
    _rule(
        "names that Linux provides",
        "`uint32_t` and its kin, `M_PI` and its kin, "
        + ", ".join(f"`{name}`" for name in (*names.SUPPLIED, *(f"<{header}>" for header in names.HEADERS)))
        + " are supplied where the project uses and doesn't define them.",
        _supply_names,
    ),
    _rule(
        "macros of `<windows.h>`",
        "`near`, `far`, `small`, `min` and `max` are undefined after it, where the project uses them as names.",
        _undefine_macros,
    ),
)
