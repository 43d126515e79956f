"""Chooses the CUDA architectures: those that were asked for and that nvcc can build, and any that a GPU needs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from fatwood.model import archs
from fatwood.model.archs import CudaArch
from fatwood.model.flags.options import Flags
from fatwood.model.target import Target, Version, show_version
from fatwood.toolchain.model import Toolkit

# With no GPU present, older architectures are left out: they lack atomics that much code takes for granted.
_OLDEST_BY_DEFAULT = 70


class Choice(NamedTuple):
    asked: list[CudaArch] | None  # This is None if the flags leave the choice to nvcc.
    repaired: list[CudaArch] | None
    notes: list[str]


def listed_codes(arch_list: str) -> list[CudaArch]:
    text = arch_list.strip()
    return [] if text == "native" else archs.from_list(text)


def choose(flags: Flags, always_add: bool, target: Target, toolkit: Toolkit, arch_list: str) -> Choice:
    """Return the architectures that were asked for, those to build, and a note for each difference."""
    own = archs.from_flags(flags)
    if own is None and not (flags.values("-arch") == ["native"] and not target.gpus):
        return Choice(None, None, [])
    listed = listed_codes(arch_list)
    usual = listed or _default(target, toolkit)
    asked = list(dict.fromkeys([*(own or []), *(usual if always_add or not own else [])]))
    # Machine code can still be made from the source as a newer architecture sees it.
    codes = [
        code if code.oldest in toolkit.archs else code._replace(source="")
        for code in asked
        if code.number in toolkit.archs
    ]
    notes = []
    if dropped := [code for code in asked if code.number not in toolkit.archs]:
        notes.append(f"{_names(dropped)} dropped, which {toolkit} can't build")
        if not codes:
            codes = [code for code in listed if code.number in toolkit.archs] or _default(target, toolkit)
        elif not any(code.kind == "compute" for code in codes):
            codes.append(CudaArch(max(code.number for code in codes), "compute"))
    elif codes != asked:
        notes.append(f"the virtual architectures that {toolkit} has dropped were raised")
    wanted = target.gpus or [divmod(code.number, 10) for code in listed if code.number in toolkit.archs]
    if missing := archs.uncovered(codes, wanted, target.driver, toolkit.version):
        added = [code for gpu in missing for code in _for_gpu(gpu, target, toolkit)]
        if added and target.driver and not archs.uncovered(codes, missing, target.driver):
            driver = show_version(target.driver)
            notes.append(f"{_names(added)} added, since the driver (CUDA {driver}) can't compile the PTX of {toolkit}")
        elif added:
            notes.append(f"{_names(added)} added, since the GPU would be left without code")
        codes += added
    return Choice(asked, list(dict.fromkeys(codes)), notes)


def with_codes(flags: Flags, codes: list[CudaArch] | None) -> Flags:
    if codes is None:
        return flags
    return flags.without(lambda item: item.name in archs.OPTIONS) + Flags(code.flag for code in codes)


def _default(target: Target, toolkit: Toolkit) -> list[CudaArch]:
    """Return the architectures to build when neither the flags nor the environment name any."""
    if target.gpus:
        codes = [code for gpu in target.gpus for code in _for_gpu(gpu, target, toolkit)]
    else:
        # Machine code runs on the later GPUs of its family, so the first of each family that torch serves will do.
        numbers = [code.number for code in archs.named(" ".join(target.torch.archs))] or toolkit.archs
        usable = [number for number in numbers if number in toolkit.archs and number >= _OLDEST_BY_DEFAULT]
        codes = [
            CudaArch(number) for number in sorted({number // 10: number for number in sorted(usable)[::-1]}.values())
        ]
    codes = codes or [CudaArch(toolkit.archs[0])]
    return list(dict.fromkeys([*codes, codes[-1]._replace(kind="compute")]))


def _for_gpu(gpu: Version, target: Target, toolkit: Toolkit) -> list[CudaArch]:
    """Return the GPU's machine code or, if the GPU is newer than the toolkit, PTX for the driver to compile."""
    best = archs.best_for(gpu, toolkit.archs, target.driver, toolkit.version)
    return [best] if best else []


def _names(codes: Iterable[CudaArch]) -> str:
    return ", ".join(dict.fromkeys(str(code._replace(kind="sm")) for code in codes))
