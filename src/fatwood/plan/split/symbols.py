"""The symbols by which the two halves' objects meet."""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pydemumble import demangle

from fatwood.plan.model import InDoubt

# 64-bit little-endian ELF, the only kind that CUDA has. pyelftools can't write, and is slow to read so many symbols.
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMBOL_TABLE = 2
_LOCAL, _GLOBAL, _WEAK = 0, 1, 2
_HIDDEN = 2
# CUDA's own versions of these exist only in nvcc's host pass; a new glibc has others of the same names.
_NVCC_ONLY = re.compile(r"(?:rsqrt|rcbrt|(?:sin|cos|sincos)pi|erfc?inv|erfcx|normcdf(?:inv)?)f?|u?(?:ll)?(?:min|max)")


class Symbol(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def binding(self) -> int:
        return self.info >> 4

    def bound(self, binding: int) -> Symbol:
        return self._replace(info=binding << 4 | self.info & 15)


class ObjectFile:
    def __init__(self, content: bytes) -> None:
        if content[:6] != b"\x7fELF\x02\x01":
            raise InDoubt("its objects are of an unknown kind")
        self._content = bytearray(content)
        (self._headers,), (count,) = struct.unpack_from("<Q", content, 0x28), struct.unpack_from("<H", content, 0x3C)
        self._sections = [
            list(_SECTION.unpack_from(content, self._headers + index * _SECTION.size)) for index in range(count)
        ]
        self._table = next((index for index, section in enumerate(self._sections) if section[1] == _SYMBOL_TABLE), None)
        if self._table is None:
            raise InDoubt("its object has too many sections")
        self._names = bytearray(self._data(self._sections[self._table][6]))
        self.symbols = [Symbol(*fields) for fields in _SYMBOL.iter_unpack(self._data(self._table))]
        self.index = {self._name(symbol): index for index, symbol in enumerate(self.symbols)}

    def _data(self, index: int) -> bytes:
        offset, size = self._sections[index][4:6]
        return bytes(self._content[offset : offset + size])

    def _name(self, symbol: Symbol) -> str:
        return self._names[symbol.name : self._names.index(0, symbol.name)].decode(errors="replace")

    @property
    def undefined(self) -> list[str]:
        return [name for name, index in self.index.items() if name and not self.symbols[index].section]

    def defined(self, name: str) -> Symbol | None:
        symbol = self.symbols[self.index[name]] if name and name in self.index else None
        return symbol if symbol and symbol.section else None

    def named(self, symbol: Symbol, name: str) -> Symbol:
        offset = len(self._names)
        self._names += name.encode() + b"\0"
        return symbol._replace(name=offset)

    def content(self) -> bytes:
        """With the changed tables appended, since they may have grown."""
        assert self._table is not None
        content = bytearray(self._content)
        symbols = b"".join(_SYMBOL.pack(*symbol) for symbol in self.symbols)
        for index, data in ((self._table, symbols), (self._sections[self._table][6], bytes(self._names))):
            content += bytes(-len(content) % 8)
            section = [*self._sections[index][:4], len(content), len(data), *self._sections[index][6:]]
            _SECTION.pack_into(content, self._headers + index * _SECTION.size, *section)
            content += data
        return bytes(content)


def kernels_in_use(host: ObjectFile, kernels: Mapping[str, int], device_only: Collection[str]) -> dict[str, str]:
    """For each kernel that the host half calls for, by its symbol: an expression for its address."""
    found = {}
    for symbol in sorted(host.undefined):
        text = _qualified(symbol)
        name, instance, parameters = _parts(text)
        if symbol == "fatwood_inline_assembly":
            raise InDoubt("its host code has inline assembly")
        if _NVCC_ONLY.fullmatch(symbol) or (name in device_only and name not in kernels):
            raise InDoubt(f"its host code calls {name}")
        if name in kernels:
            if "lambda" in text or "'" in instance or re.search(r"\)::", text):
                raise InDoubt(f"the kernel {name} is given a lambda or a local type")
            overloaded = kernels[name] > 1 and parameters
            found[symbol] = (
                f"(void*)static_cast<void (*){parameters}>({instance})" if overloaded else f"(void*){instance}"
            )
    return found


def variables_in_use(host: ObjectFile, variables: Collection[str]) -> dict[str, str]:
    """The same for device variables."""
    texts = ((symbol, _qualified(symbol)) for symbol in sorted(host.undefined))
    return {symbol: f"(void*)&{text}" for symbol, text in texts if text.rpartition("::")[2] in variables}


def _qualified(symbol: str) -> str:
    return (demangle(symbol) or symbol).replace("(anonymous namespace)::", "")


def _parts(demangled: str) -> tuple[str, str, str]:
    """`void n::k<int>(int*)` gives `k`, `n::k<int>` and `(int*)`."""
    depth, start, name_end = 0, 0, None
    for index, character in enumerate(demangled):
        if depth == 0 and character == "(":
            instance = demangled[start:index]
            return demangled[start : name_end or index].rpartition("::")[2], instance, demangled[index:]
        if depth == 0 and character == " ":
            start, name_end = index + 1, None
        elif depth == 0 and character in "<:":
            name_end = index if character == "<" else None
        depth += {"<": 1, ">": -1}.get(character, 0)
    return demangled, demangled, ""


def join(host: ObjectFile, device: ObjectFile, wanted: Collection[str], tag: str) -> None:
    """Lets the host half reach the stub of each kernel and variable, whose linkage stays what nvcc made it.

    A variable, a static kernel, one in an unnamed namespace, and in CUDA 13 any template's, has a local stub, and
    another file may have one of the same name. So each gets a second, hidden name that holds `tag`.
    """
    # nvcc spells unnamed namespaces and local names in its own way, which reads the same once demangled.
    stubs = {
        demangle(name) or name: name for name in device.index if "__device_stub_" not in name and device.defined(name)
    }
    for number, name in enumerate(wanted):
        stub = device.defined(name) or device.defined(stubs.get(demangle(name) or name, ""))
        if stub is None:
            raise InDoubt(f"nvcc and the host compiler disagree on the name of {demangle(name) or name}")
        if stub.binding == _LOCAL or not device.defined(name):
            alias = f"fatwood_kernel_{tag}_{number}"
            device.symbols.append(device.named(stub, alias).bound(_GLOBAL)._replace(other=_HIDDEN))
            host.symbols[host.index[name]] = host.named(host.symbols[host.index[name]], alias)
    for name, index in device.index.items():  # a `__host__ __device__` function that isn't inline is in both
        twin = host.defined(name)
        if twin and twin.binding == _GLOBAL and device.symbols[index].binding == _GLOBAL and device.defined(name):
            device.symbols[index] = device.symbols[index].bound(_WEAK)
