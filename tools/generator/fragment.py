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
    """The weight says how long a fragment's headers take to compile."""

    LIGHT = 0
    SCALAR_TYPES = 1
    TENSOR = 2


@dataclass(frozen=True)
class Fragment:
    """This record holds the templates of one fragment, and the conditions under which a program can use it."""

    name: str
    code: str  # These declarations may be put into a namespace, a macro or a header.
    both: str = ""  # This expression is computed both on the host and in a kernel.
    host: str = ""
    device: str = ""
    launch: str = ""  # These host statements fill `out`, an array of 32 doubles on the device.
    outside: str = ""  # This code goes into the global namespace, after `code`.
    other_file: str = ""  # This code goes into a second source file.
    includes: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)  # The fragment includes these project files itself.
    weight: Weight = Weight.LIGHT
    standard: int = 0  # If this is set, the fragment compiles only in this C++ standard.
    is_global: bool = False  # Whether the fragment can't be put into a namespace.
    is_exclusive: bool = False  # Whether the fragment has fixed names, so that a file can hold it only once.
    is_rare: bool = False  # Whether the fragment may keep the whole file from the fast path.

    @property
    def needs_cuda(self) -> bool:
        return bool(self.launch or self.device) or "__global__" in self.code or "__device__" in self.code
