"""The GPU code in a library, from the headers of its fat binaries. The code itself is never unpacked."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fatwood.binary.library import read_sections
from fatwood.model.target import Version, show_version

_SECTIONS = (".nv_fatbin", ".nv_fatb")  # PE cuts a section's name at eight characters
_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<6xHQ")  # the sizes of its header and of all its images
_IMAGE = struct.Struct("<H2xIQ8xHHI8xQ")  # kind, header size, payload size, format minor and major, architecture, flags
_PTX, _CUBIN = 1, 2
_SUFFIXES = {0x100000: "a", 0x200000: "f"}  # for exactly this architecture; for its family
_GPUS = {
    (5, 2): "GTX 900",
    (6, 0): "P100",
    (6, 1): "GTX 10",
    (7, 0): "V100",
    (7, 5): "T4, RTX 20",
    (8, 0): "A100",
    (8, 6): "A10, RTX 30",
    (8, 9): "L4, RTX 40",
    (9, 0): "H100",
    (10, 0): "B200",
    (12, 0): "RTX 50",
}


class Image(NamedTuple):
    ptx: bool
    arch: int  # 86
    suffix: str
    cuda: Version  # for PTX, the oldest CUDA whose driver can compile it

    @property
    def name(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.arch}{self.suffix}"

    def runs_on(self, gpu: Version) -> bool:
        built = divmod(self.arch, 10)
        if self.suffix == "a":
            return built == gpu
        return built <= gpu and (built[0] == gpu[0] or (self.ptx and not self.suffix))


def device_code(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Such as ``("sm_80", "sm_90", "compute_90")``: machine code, then PTX. Empty for a library with neither."""
    return names(images(path))


def names(found: Iterable[Image]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(image.name for image in sorted(found)))


def gpus_served(found: set[Image]) -> tuple[str, ...]:
    """Of the common GPUs, those that the code runs on: ``"8.0 (A100)"``, or ``"9.0 (H100) by PTX"``."""
    served = []
    for gpu, cards in _GPUS.items():
        if usable := [image for image in found if image.runs_on(gpu)]:
            served.append(f"{show_version(gpu)} ({cards})" + " by PTX" * all(image.ptx for image in usable))
    return tuple(served)


def images(path: str | os.PathLike[str]) -> set[Image]:
    spans = [(offset, offset + size) for name, offset, size in read_sections(path) if name in _SECTIONS]
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {image for start, end in spans for image in walk(data, start, min(end, len(data)))}


def walk(data: bytes | mmap.mmap, start: int, end: int) -> Iterator[Image]:
    """A section holds one container for each source file, with padding between them."""
    while start < end and 0 <= (start := data.find(_MAGIC, start, end)) <= end - _CONTAINER.size:
        header, size = _CONTAINER.unpack_from(data, start)
        at = start + max(header, _CONTAINER.size)
        start = min(at + size, end)
        while at + _IMAGE.size <= start:
            kind, header, payload, minor, major, arch, flags = _IMAGE.unpack_from(data, at)
            if kind in (_PTX, _CUBIN):
                suffix = "".join(letter for flag, letter in _SUFFIXES.items() if flags & flag)[:1]
                # PTX 8.4 came with CUDA 12.4, and 9.0 with 13.0.
                yield Image(kind == _PTX, arch, suffix, (major + 4, minor) if kind == _PTX else ())
            at += max(header + payload, _IMAGE.size)
