"""AT_CHECK and its kin: macros that torch has removed in favour of ones that do the same."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair.model import Place, Repair, Rule, Site
from fatwood.source.file import SourceFile

_HOMES: tuple[str, ...] = ("c10/util/Exception.h", "torch/headeronly/util/Exception.h", "ATen/Dispatch.h")
_HOMES += ("c10/macros/Macros.h", "c10/util/logging_is_not_google_glog.h")
_LOGGERS = re.compile(r"glog/|absl/|tensorflow/|dmlc/|caffe/|ceres/|base/")  # they have a CHECK_EQ of their own
# Each with its successor, and what that takes before the old arguments.
_SUCCESSORS = {
    "AT_CHECK": ("TORCH_CHECK", ""),
    "AT_ASSERT": ("TORCH_INTERNAL_ASSERT", ""),
    "AT_ASSERTM": ("TORCH_INTERNAL_ASSERT", ""),
    "AT_ERROR": ("TORCH_CHECK", "false, "),
    "AT_INDEX_ERROR": ("TORCH_CHECK_INDEX", "false, "),
    "AT_WARN": ("TORCH_WARN", ""),
    "AT_WARN_ONCE": ("TORCH_WARN_ONCE", ""),
    "AT_DISPATCH_ALL_TYPES_AND_HALF": ("AT_DISPATCH_ALL_TYPES_AND", "at::ScalarType::Half, "),
    "AT_DISPATCH_ALL_TYPES_AND_HALF_AND_COMPLEX": ("AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND", "at::ScalarType::Half, "),
    "CUDA_ALWAYS_ASSERT": ("CUDA_KERNEL_ASSERT", ""),
    **{
        f"{check}_{test}": (f"TORCH_{check}_{test}", "")
        for check in ("CHECK", "DCHECK")
        for test in ("EQ", "NE", "LE", "LT", "GE", "GT", "NOTNULL")
    },
}


def _tests(file: SourceFile, macro: str) -> bool:
    conditions = (item for item in file.directives if item.name.startswith(("if", "elif")))
    return any(re.search(rf"\b{macro}\b", file.code[item.body_start : item.end]) for item in conditions)


def _uses(file: SourceFile, macro: str, successor: str) -> Iterator[re.Match[str]]:
    for match in re.finditer(rf"\b{macro}\b(\s*\()?", file.code):
        line = file.code[file.code.rfind("\n", 0, match.start()) + 1 : match.start()]
        # `#define TORCH_CHECK AT_CHECK` is how projects used to support a still older torch.
        if not re.match(rf"\s*#\s*(?:if|elif|undef|define\s+{successor}\b)", line):
            yield match


def _restore(site: Site) -> Iterator[Repair]:
    logs_with_torch = site.uses_torch and not any(map(_LOGGERS.match, site.closure.outside))
    for macro in sorted(_SUCCESSORS.keys() & site.scan.words):
        if "CHECK_" in macro and not logs_with_torch:
            continue
        if site.scan.declares(macro) or any(macro in site.torch_header(home).macros for home in _HOMES):
            continue
        successor, leading = _SUCCESSORS[macro]
        uses = [(file, match) for file in site.scan.files for match in _uses(file, macro, successor)]
        if not uses:
            continue
        note = f"{macro} is now {successor}"
        places = tuple(Place(file.path, match.start()) for file, match in uses)
        if any(_tests(file, macro) for file in site.files):  # a definition would switch the project's branches
            edits = tuple(
                Edit(file.path, *match.span(), successor + (f"({leading}" if match[1] else "")) for file, match in uses
            )
            yield Repair(note, places, edits=edits)
        else:
            yield Repair(note, places, prelude=f"#define {macro}(...) {successor}({leading}__VA_ARGS__)")


RULE = Rule(
    "AT_CHECK and its kin",
    f"{', '.join(f'`{macro}`' for macro in _SUCCESSORS)} get their successors' meaning, where neither this torch nor"
    " the project defines them.",
    _restore,
)
