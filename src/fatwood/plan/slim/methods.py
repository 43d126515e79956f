"""Tensor with only those of its generated methods that something names. It has over a thousand, one for each operator."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Set as AbstractSet

from fatwood.cxx.edits import Edit, edited, line_marker
from fatwood.plan.slim.tables import OPERATORS
from fatwood.source.file import WORD, SourceFile

TENSOR, SIGNATURES = "ATen/core/TensorBody.h", "ATen/MethodOperators.h"

_DEFINITION = re.compile(r"\ninline [^\n(]*\bTensor::(\w+)\([^\n]*\{\s*return at::_ops::(\w+)::call\([^\n]*\s*\}")
_DECLARATION = re.compile(r"\n  [\w:][^\n(){}]*?\b(\w+)\([^\n]*\) const;")
_SIGNATURE = re.compile(rf"#include <{OPERATORS}(\w+)_ops\.h>")


class _Methods:
    def __init__(self, file: SourceFile) -> None:
        self.cuts: dict[str, list[Edit]] = defaultdict(list)
        self.operators: dict[str, list[str]] = defaultdict(list)
        for match in _DEFINITION.finditer(file.code):
            self.cuts[match[1]].append(Edit(file.path, *match.span(), ""))
            self.operators[match[1]].append(match[2])
        for match in _DECLARATION.finditer(file.code):
            if match[1] in self.cuts:
                self.cuts[match[1]].append(Edit(file.path, *match.span(), ""))
        self.named_by_rest = set(WORD.findall(edited(file.code, (cut for cuts in self.cuts.values() for cut in cuts))))


_methods_of = functools.lru_cache(maxsize=1)(_Methods)


def with_named_methods(tensor: SourceFile, signatures: SourceFile, named: AbstractSet[str]) -> dict[str, str]:
    """The text of both headers. A method goes with all its overloads, so a call of one that is gone is an error."""
    methods = _methods_of(tensor)
    if "_ops" in named or "_ops" in methods.named_by_rest:
        return {}
    unnamed = methods.cuts.keys() - named - methods.named_by_rest
    # `add__Tensor` is in add_ops.h, and `__iand___Scalar` in and_ops.h.
    called = [re.sub(r"^__i?", "", item) for name in methods.cuts.keys() - unnamed for item in methods.operators[name]]
    stems = {item[:length] for item in called for length in range(1, len(item) + 1)}
    return {
        TENSOR: line_marker(tensor.path) + edited(tensor.text, (cut for name in unnamed for cut in methods.cuts[name])),
        SIGNATURES: line_marker(signatures.path)
        + _SIGNATURE.sub(lambda include: include[0] * (include[1] in stems), signatures.text),
    }
