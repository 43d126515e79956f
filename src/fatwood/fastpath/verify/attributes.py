"""Reads what a cubin says of each kernel apart from its instructions."""

from __future__ import annotations

import re
import struct
from collections import defaultdict

from elftools.elf.elffile import ELFFile

# These records of `.nv.info.KERNEL` come from the source. Most others hold offsets or numbers of symbols.
_ATTRIBUTES = {
    0x17: "the parameter layout",  # EIATTR_KPARAM_INFO
    0x19: "the parameter layout",  # EIATTR_CBANK_PARAM_SIZE
    0x45: "the parameter layout",  # EIATTR_KPARAM_INFO_V2
    0x05: "the launch bound",  # EIATTR_MAX_THREADS
    0x10: "the launch bound",  # EIATTR_REQNTID
    0x1B: "the register limit",  # EIATTR_MAXREG_COUNT
    0x3D: "the cluster size",  # EIATTR_CTA_PER_CLUSTER
    0x3E: "the cluster size",  # EIATTR_EXPLICIT_CLUSTER
    0x3F: "the cluster size",  # EIATTR_MAX_CLUSTER_RANK
}
_RECORD = struct.Struct("<BBH")  # A record has a format, an attribute, and a value or the size of what follows.
_SIZED = 4
_SECTION = re.compile(r"\.nv\.(info|shared|constant[1-9]\d*)\.(.+)")

Attributes = dict[str, bytes]  # The key is the phrase that names the attribute in a message.


def kernel_attributes(cubin: ELFFile) -> dict[str, Attributes]:
    """Return the attributes of each kernel in a cubin, by the kernel's symbol."""
    found: dict[str, Attributes] = defaultdict(dict)
    for section in cubin.iter_sections():
        if not (match := _SECTION.fullmatch(section.name)):
            continue
        kind, symbol = match.groups()
        if kind == "info":
            found[symbol].update(_records(section.data()))
        elif kind == "shared":
            if section["sh_size"]:
                found[symbol]["the size of the shared memory"] = b"%d" % section["sh_size"]
        else:
            found[symbol][f"constant bank {kind.removeprefix('constant')}"] = section.data()
    return found


def _records(data: bytes) -> Attributes:
    """Return the attributes in a kernel's `.nv.info` section."""
    found: Attributes = {}
    start = 0
    while start + _RECORD.size <= len(data):
        layout, attribute, size = _RECORD.unpack_from(data, start)
        end = start + _RECORD.size + (size if layout == _SIZED else 0)
        if what := _ATTRIBUTES.get(attribute):
            found[what] = found.get(what, b"") + data[start:end]
        start = end
    return found
