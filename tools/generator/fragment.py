"""A fragment: a few declarations, and expressions whose values depend on all of them.

Its texts are templates. `a|b` between backquotes is a random choice, and these are filled in:

    $1 to $9          different small numbers
    $INT, $REAL       an integer type and a floating-point type
    $HD               the qualifiers of an inline function for the host and the device
    $Q                the qualifier of the fragment's namespace, for use in `outside`
    $LOCAL            a local variable's name that has a meaning elsewhere, such as `py` or `Tensor`
    $name, $Name,     any other word stands for a new name, which keeps the case of the word;
    $NAME, ${name}    the braces are for a name that text follows
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum


class Weight(IntEnum):
    """How long its headers take to compile."""

    LIGHT = 0
    SCALAR_TYPES = 1
    TENSOR = 2


@dataclass(frozen=True)
class Fragment:
    name: str
    code: str  # it may be put into a namespace, a macro or a header
    both: str = ""  # a number to compute on the host and in a kernel
    host: str = ""
    device: str = ""
    launch: str = ""  # host statements that fill `out`, an array of 32 doubles on the device
    outside: str = ""  # code for the global namespace, after `code`
    other_file: str = ""  # code for a second source file
    includes: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)  # files of the project that it includes itself
    weight: Weight = Weight.LIGHT
    standard: int = 0  # the only C++ standard in which it compiles, if there is only one
    is_global: bool = False  # it can't be put into a namespace
    is_exclusive: bool = False  # it has fixed names, so a file can hold it only once
    is_rare: bool = False  # it may keep the whole file from the fast path

    @property
    def needs_cuda(self) -> bool:
        return bool(self.launch or self.device) or "__global__" in self.code or "__device__" in self.code
