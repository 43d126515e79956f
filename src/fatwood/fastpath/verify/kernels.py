"""Compares the machine code of two libraries' kernels, and the data that it reads."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from fatwood.errors import FatwoodError
from fatwood.fastpath.verify.names import readable
from fatwood.fastpath.verify.variables import Data, Variable

_INSTRUCTION = re.compile(r"^\s*/\*[0-9a-f]+\*/\s*(.*?);", re.MULTILINE)
_ADDRESS_SLOT = re.compile(r"c\[0x4\]\[(U?RZ|0x[0-9a-f]+)\]")
_SLOT_IN_REGISTER = re.compile(r"c\[0x4\]\[(R\d+)\]")
_CONSTANT = re.compile(r"(MOV R\d+, |IMAD\.MOV\.U32 R\d+, RZ, RZ, )(RZ|0x[0-9a-f]+)")


class _Kernel(NamedTuple):
    cubin: Path
    symbol: str
    code: bytes


class _DeviceCode(NamedTuple):
    kernels: dict[str, list[_Kernel]]  # several of one name, where files each have their own
    variables: set[tuple[Variable, str]]  # each with its architecture


def device_differences(fast: str, plain: str, cuobjdump: str) -> list[str]:
    """What only the plain build has is something that nothing uses, or the fast one wouldn't have linked."""

    listings = functools.cache(lambda cubin: _listings(cubin, cuobjdump))

    def has_twin(kernel: _Kernel, candidates: list[_Kernel]) -> bool:
        if any(kernel.code == other.code for other in candidates):
            return True
        listing = listings(kernel.cubin).get(kernel.symbol)
        return bool(listing) and any(listing == listings(other.cubin).get(other.symbol) for other in candidates)

    with tempfile.TemporaryDirectory(prefix="fatwood-check-") as folder:
        ours, theirs = _read(fast, cuobjdump, Path(folder, "fast")), _read(plain, cuobjdump, Path(folder, "plain"))
        found = [
            f"the machine code of {name} differs"
            for name, kernels in ours.kernels.items()
            if not all(has_twin(item, theirs.kernels[name]) for item in kernels)
        ]
    unmatched = ours.variables - theirs.variables
    return found + sorted({f"the value of {variable.name} for {arch} differs" for variable, arch in unmatched})


def _dump(cuobjdump: str, path: str | Path, folder: Path, *options: str) -> str:
    search = os.pathsep.join([os.path.dirname(cuobjdump), *os.get_exec_path()])  # it runs nvdisasm
    done = subprocess.run(
        [cuobjdump, *options, path],
        cwd=folder,
        env={**os.environ, "PATH": search},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise FatwoodError(f"{cuobjdump} can't read {path}: {done.stderr.strip()}")
    return done.stdout


def _read(library: str, cuobjdump: str, folder: Path) -> _DeviceCode:
    folder.mkdir()
    _dump(cuobjdump, library, folder, "-xelf", "all")
    found = _DeviceCode(defaultdict(list), set())
    for cubin in folder.iterdir():
        arch = cubin.suffixes[-2][1:]
        with cubin.open("rb") as stream:
            elf = ELFFile(stream)
            found.variables.update((variable, arch) for variable in Data(elf).variables())
            for section in elf.iter_sections():
                if section.name.startswith(".text."):
                    kernel = _Kernel(cubin, section.name.removeprefix(".text."), section.data())
                    found.kernels[f"{readable(kernel.symbol)} for {arch}"].append(kernel)
    return found


def _listings(cubin: Path, cuobjdump: str) -> dict[str, list[str]]:
    """Each kernel's instructions, by its symbol."""
    with cubin.open("rb") as stream:
        targets = Data(ELFFile(stream)).address_table()
    _, *parts = re.split(r"Function : (\S+)", _dump(cuobjdump, cubin, cubin.parent, "-sass"))
    return {
        symbol: with_targets(_INSTRUCTION.findall(text), targets)
        for symbol, text in zip(parts[::2], parts[1::2], strict=True)
    }


def with_targets(instructions: list[str], targets: dict[int, str]) -> list[str]:
    """Each slot of the file's table of addresses becomes what it points to, also where a register holds its number.

    Unused variables of other headers take slots too, so the numbers differ where the kernels don't.
    """

    def target(number: str) -> str:
        offset = 0 if number.endswith("RZ") else int(number, 16)
        return f"{targets.get(offset - offset % 8, number)}+{offset % 8}"

    listing = [
        _ADDRESS_SLOT.sub(lambda slot: target(slot[1]), line) if "c[0x4]" in line else line for line in instructions
    ]
    for index, line in enumerate(listing):
        if register := _SLOT_IN_REGISTER.search(line):
            naming = re.compile(rf"\b{register[1]}\b")
            last = next((earlier for earlier in reversed(range(index)) if naming.search(listing[earlier])), index)
            if constant := _CONSTANT.fullmatch(listing[last].strip()):
                listing[last] = constant[1] + target(constant[2])
    return listing
