"""What a symbol's name tells: whose it is, and which C++ string ABI it was compiled for."""

from __future__ import annotations

import re

_TORCH_SPACES = "at|c10|c10d|torch|caffe2"
# Itanium and MSVC manglings, then demangled and C names. Underscores are optional, since Markdown eats them.
_OWNERS = {
    "torch": rf"_?Z(?:T[VIS]|GV|Th\w+?_)?Z?N[KR]?\d+(?:{_TORCH_SPACES})(?:\d|ls|eq|ne)|(?:{_TORCH_SPACES})::"
    rf"|\?(?:(?!@@).)*@(?:{_TORCH_SPACES})@@|TH[CP]?[A-Z]|THCuda|aoti_?torch|_?Z\d+THP"
    r"|_?ZN8pybind116detail11type_?casterI\w{0,3}(?:at|c10|torch)\d",
    "cuda runtime": r"_*(?:cuda|nvJitLink|cublasLt|nccl|cupti)[A-Z]",
    "libstdc++": r"_?Z(?:T[VIST])?(?:NK?)?S[tsoid]|_*cxa_?[a-z]",
    "python": r"_?Py(?!Init)[A-Z_]",
}
_LONGEST = 4000  # the demangler recurses


def library_of(symbol: str) -> str:
    """One of _OWNERS, or empty."""
    return next((owner for owner, pattern in _OWNERS.items() if re.match(pattern, symbol)), "")


def is_torchs(symbol: str) -> bool:
    return library_of(symbol) == "torch"


def demangle(symbol: str) -> str:
    """The name as it is where it is no mangled name, or a damaged one."""
    if not symbol.startswith(("_Z", "?", "Z")) or len(symbol) > _LONGEST:
        return symbol
    import pydemumble

    plain: str = pydemumble.demangle(f"_{symbol}" if symbol.startswith("Z") else symbol)
    plain = re.sub(r"\b(?:class|struct|enum|public:|private:|protected:|__cdecl) ", "", plain)
    return re.sub(r"basic_string<char, ?std::char_traits<char>, ?std::allocator<char> ?>", "string", plain) or symbol


def uses_new_strings(symbol: str) -> bool | None:
    """None where the symbol has no std::string in it."""
    if "cxx11" in symbol:
        return True
    return (
        False
        if re.search(r"(?<![a-z])Ss(?![a-z]{3})|RKSs|[a-z]ESs", symbol) and symbol.startswith(("_Z", "Z"))
        else None
    )


def string_abi(symbol: str) -> str:
    """A sentence on the ABI that the symbol points to, or nothing."""
    new = uses_new_strings(symbol)
    if new is None:
        return ""
    return (
        f"It was compiled with _GLIBCXX_USE_CXX11_ABI={int(new)}; if `torch._C._GLIBCXX_USE_CXX11_ABI` is {not new}, "
        "that C++ ABI is the difference."
    ).replace("`", "")


def named_in_link_error(words: str) -> str:
    """The qualified name of the symbol that an MSVC link error misses, in any language."""
    found = re.search(r"_*cdecl_* ([\w:~]+)", words[:1000]) or re.search(r"\b(\w+(?:::~?\w+)+)\"", words[:1000])
    return found[1] if found else ""
