"""The list of the functions that each standard adds is compared with the compiler's own library."""

import re
import shutil
import subprocess

import pytest

from fatwood.cxx.heads import Kind
from fatwood.cxx.markers import Source
from fatwood.cxx.outline import outline
from fatwood.cxx.parameters import function_parameters
from fatwood.repair.language.added_functions import ADDED, OVERLOADED

DEDUCTION_GUIDES = {"array", "function", "packaged_task"}


def declared(year):
    """Return each public function of `std` by its name and each number of arguments that it takes."""
    command = ["g++", f"-std=c++{year}", "-E", "-P", "-xc++", "-"]
    text = subprocess.run(command, input="#include <bits/stdc++.h>", text=True, capture_output=True, check=True).stdout
    found = set()
    for item in outline(Source(text))[0]:
        head, scopes = item.head, [name for name in item.namespace if not name.startswith(("__cxx", "_V"))]
        is_public = scopes == ["std"] and not head.qualifier and not head.name.startswith(("_", "operator"))
        if head.kind == Kind.FUNCTION and is_public and "_ExecutionPolicy" not in head.parameters:
            is_guide = head.name in DEDUCTION_GUIDES or re.search(rf"->\s*{head.name}\b", item.code[: item.head_end])
            if not is_guide:
                parameters = function_parameters(head.parameters) or []
                fixed = sum(not parameter.is_pack for parameter in parameters)
                found.update((head.name, count) for count in range(fixed, fixed + 1 if fixed == len(parameters) else 9))
    return found


@pytest.mark.compiler
@pytest.mark.skipif(not shutil.which("g++"), reason="It reads libstdc++.")
def test_every_function_that_a_standard_adds_is_listed():
    old = declared(11)
    listed = {(name, count) for name, added in ADDED.items() for count in added.counts}
    assert sorted(declared(20) - old - listed) == []
    assert ADDED.keys() & {name for name, _ in old} == OVERLOADED
