"""CUDA architectures: reading them from flags and lists, and telling which GPUs they run on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fatwood.model.flags.options import parse
from fatwood.model.request import Flags
from fatwood.model.target import Version
from fatwood.util.errors import UsageError

LIST_VARIABLE = "TORCH_CUDA_ARCH_LIST"
OPTIONS = ("-gencode", "-arch", "-code")

# The family names that the variable accepts.
_FAMILIES = {
    "kepler": "3.5+PTX",
    "kepler+tesla": "3.7",
    "maxwell": "5.0 5.2+PTX",
    "maxwell+tegra": "5.3",
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "volta+tegra": "7.2",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ampere+tegra": "8.7",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
    "blackwell+tegra": "11.0",
    "rubin": "10.7+PTX",
}
_NAME = re.compile(r"(sm|compute|lto)_(\d+)([af]?)")


class CudaArch(NamedTuple):
    """One thing for nvcc to make: `-gencode=arch=compute_{source},code={kind}_{number}{suffix}`."""

    number: int  # 86 for compute capability 8.6
    kind: str = "sm"  # machine code; "compute" is PTX, and "lto" is for the device link
    suffix: str = ""  # "a" and "f" tie it to one GPU or family
    source: str = ""  # the virtual architecture, where it is another than the number's own

    def __str__(self) -> str:
        return f"{self.kind}_{self.number}{self.suffix}"

    @property
    def flag(self) -> str:
        return f"-gencode=arch=compute_{self.source or f'{self.number}{self.suffix}'},code={self}"

    @property
    def oldest(self) -> int:
        return int(self.source.rstrip("af") or self.number)

    def runs_on(self, gpu: Version) -> bool:
        number = gpu_number(gpu)
        if self.suffix == "a":
            return self.number == number
        same_family = self.number // 10 == gpu[0]
        return self.number <= number and (same_family or (self.kind == "compute" and not self.suffix))


def gpu_number(gpu: Version) -> int:
    return gpu[0] * 10 + gpu[1]


def uncovered(codes: Iterable[CudaArch], gpus: Sequence[Version]) -> list[Version]:
    codes = list(codes)
    return [gpu for gpu in gpus if not any(code.runs_on(gpu) for code in codes)]


def named(text: str, source: str = "") -> list[CudaArch]:
    """The codes in text such as `sm_80` or `[sm_80,compute_80]`."""
    return [
        CudaArch(int(number), kind, suffix, "" if source == number + suffix else source)
        for kind, number, suffix in _NAME.findall(text)
    ]


def from_list(text: str) -> list[CudaArch]:
    """Reads TORCH_CUDA_ARCH_LIST, also with the commas and quotes that people put in it."""
    codes = []
    for entry in re.findall(r"[^\s;,'\"]+", text):
        for item in _FAMILIES.get(entry.lower(), entry).split():
            match = re.fullmatch(r"(?:sm_)?(\d{1,2})\.?(\d)([af]?)(\+ptx)?", item.lower(), re.ASCII)
            if not match:
                raise UsageError(
                    f"{LIST_VARIABLE} holds {entry!r}, which is no architecture: write it like 8.0;9.0+PTX."
                )
            code = CudaArch(int(match[1] + match[2]), "sm", match[3])
            codes += [code, code._replace(kind="compute")] if match[4] else [code]
    return list(dict.fromkeys(codes))


def from_flags(flags: Flags) -> list[CudaArch] | None:
    """What nvcc flags ask for. None where they leave it to nvcc (`-arch=native`, `all`) or can't be read."""
    codes, arch, listed = [], "", ""
    for item in parse(flags):
        if item.name == "-gencode":
            match = re.fullmatch(r"\s*arch=compute_(\d+[af]?)\s*,\s*code=(.+)", item.value)
            if not match or not named(match[2]):
                return None
            codes += named(match[2], match[1])
        elif item.name == "-arch":
            arch = item.value
        elif item.name == "-code":
            listed += "," + item.value
    if arch:
        if not _NAME.fullmatch(arch):
            return None
        (code,) = named(arch)
        implied = [code, code._replace(kind="compute")]
        if code.kind == "sm" and code.suffix:  # the portable PTX comes with it
            implied.append(CudaArch(code.number, "compute"))
        codes += named(listed, f"{code.number}{code.suffix}") or implied
    return list(dict.fromkeys(codes))
