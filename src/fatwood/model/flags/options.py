"""Groups the words of a gcc or nvcc command into options, so that each can be found in any of its spellings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fatwood.model.request import Flags

# An option's own name, then its other spellings. All of them take a value, as the next word or after `=`.
_VALUED = (
    ("-I", "--include-path", "--include-directory"),
    ("-isystem", "--system-include"),
    ("-iquote",),
    ("-idirafter",),
    ("-include", "--pre-include"),
    ("-imacros",),
    ("-D", "--define-macro"),
    ("-U", "--undefine-macro"),
    ("-L", "--library-path"),
    ("-l", "--library"),
    ("-B",),
    ("-x", "--x"),
    ("-std", "--std"),
    ("-ccbin", "--compiler-bindir"),
    ("-gencode", "--generate-code"),
    ("-arch", "--gpu-architecture"),
    ("-code", "--gpu-code"),
    ("-rdc", "--relocatable-device-code"),
    ("-optf", "--options-file"),
    ("-t", "--threads"),
    ("-Xcompiler", "--compiler-options"),
    ("-Xlinker", "--linker-options"),
    ("-Xptxas", "--ptxas-options"),
    ("-Xnvlink", "--nvlink-options"),
    ("-Xcudafe",),
    ("-Xfatbin",),
    ("-Xcicc",),
    ("-Xclang",),
    ("-Xassembler",),
    ("-Xpreprocessor",),
)
_NAMES = {spelling: spellings[0] for spellings in _VALUED for spelling in spellings}
_GLUED = ("-isystem", "-iquote", "-idirafter", "-I", "-D", "-U", "-L", "-l", "-B")  # or with nothing in between
_NOT_GLUED = ("-lineinfo", "-lib", "-link", "-ldir", "-lto", "-ltoir")  # nvcc's
INCLUDE_FOLDERS = ("-iquote", "-I", "-isystem", "-idirafter")  # in the order of the search
PATHS = (*INCLUDE_FOLDERS, "-include", "-imacros", "-L", "-B", "-optf")


class Option(NamedTuple):
    name: str  # its own name if it is in the table, else the whole word
    value: str
    words: Flags  # as they were given


def option(name: str, value: str) -> Option:
    """In a spelling that both gcc and nvcc read."""
    if name in ("-I", "-D", "-U", "-L", "-l"):
        return Option(name, value, (name + value,))
    return Option(name, value, (f"{name}={value}",) if name in ("-std", "-gencode") else (name, value))


def parse(flags: Iterable[str]) -> Iterator[Option]:
    words = iter(flags)
    for word in words:
        head, equals, tail = word.partition("=")
        first, _, rest = word.partition(" ")
        if word in _NAMES:
            value = next(words, None)
            yield Option(word, "", (word,)) if value is None else Option(_NAMES[word], value, (word, value))
        elif first in _NAMES and rest.strip():  # two words given as one
            yield Option(_NAMES[first], rest.strip(), (first, rest.strip()))
        elif equals and head in _NAMES:
            yield Option(_NAMES[head], tail, (word,))
        elif word.startswith(_GLUED) and head not in _NOT_GLUED:
            name = next(name for name in _GLUED if word.startswith(name))
            yield Option(name, word[len(name) :], (word,))
        else:
            yield Option(word, "", (word,))


def unparse(options: Iterable[Option]) -> Flags:
    return tuple(word for item in options for word in item.words)


def values(flags: Iterable[str], *names: str) -> list[str]:
    return [item.value for item in parse(flags) if item.name in names]


def without(flags: Iterable[str], unwanted: Callable[[Option], bool]) -> Flags:
    return unparse(item for item in parse(flags) if not unwanted(item))


def include_folders(flags: Iterable[str]) -> list[str]:
    """In the order in which the compiler searches them."""
    folders = [item for item in parse(flags) if item.name in INCLUDE_FOLDERS]
    return [item.value for item in sorted(folders, key=lambda item: INCLUDE_FOLDERS.index(item.name))]
