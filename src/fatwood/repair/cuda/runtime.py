"""Repairs uses of what CUDA 12 and 13 have removed from the runtime API and from cuSPARSE."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.model import Repair, Rule, RuleContext, edit_repairs, places_of
from fatwood.repair.shims import Rename, code_list, rename

_API = "cuda_runtime_api.h"
_RENAMES = (
    *(
        Rename(f"cudaThread{name}", f"cudaDevice{name}", _API)
        for name in ("Synchronize", "SetLimit", "GetLimit", "SetCacheConfig", "GetCacheConfig")
    ),
    Rename("cudaThreadExit", "cudaDeviceReset", _API),
    *(Rename(f"CUSPARSE_{kind}_ALG_DEFAULT", f"CUSPARSE_SP{kind}_ALG_DEFAULT", "cusparse.h") for kind in ("MM", "MV")),
    *(Rename(f"CUSPARSE_COOMM_ALG{n}", f"CUSPARSE_SPMM_COO_ALG{n}", "cusparse.h") for n in (1, 2, 3)),
    Rename("CUSPARSE_CSRMM_ALG1", "CUSPARSE_SPMM_CSR_ALG1", "cusparse.h"),
)
_ATTRIBUTES = {
    "clockRate": "ClockRate",
    "memoryClockRate": "MemoryClockRate",
    "computeMode": "ComputeMode",
    "deviceOverlap": "GpuOverlap",
    "kernelExecTimeoutEnabled": "KernelExecTimeout",
    "maxTexture1DLinear": "MaxTexture1DLinearWidth",
    "singleToDoublePrecisionPerfRatio": "SingleToDoublePrecisionPerfRatio",
}
# The properties don't hold their device's number, but they hold its address.
_ASK_DEVICE = """#include <cuda_runtime_api.h>
#include <stdio.h>
static inline int cuda_compat_attribute(const struct cudaDeviceProp* of, enum cudaDeviceAttr attribute) {
  char address[32];
  int device = 0, value = 0;
  snprintf(address, sizeof address, "%x:%x:%x.0", of->pciDomainID, of->pciBusID, of->pciDeviceID);
  if (cudaDeviceGetByPCIBusId(&device, address) == cudaSuccess) cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}"""
_LOCATION = """#include <cuda_runtime_api.h>
inline cudaMemLocation cuda_compat_location(int device) {
  return {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device};
}"""
_BY_NUMBER = {
    "cudaMemPrefetchAsync": ("int device, cudaStream_t stream = 0", "cuda_compat_location(device), 0, stream"),
    "cudaMemAdvise": ("cudaMemoryAdvise advice, int device", "advice, cuda_compat_location(device)"),
}


def _restore(context: RuleContext) -> Iterator[Repair]:
    if not context.toolchain.cuda:
        return
    yield from rename(context, _RENAMES)
    for field, attribute in _ATTRIBUTES.items():
        errors = context.errors_matching(rf"\b{field}\b", "cudaDeviceProp")
        occurrences = context.find_at(errors, field, rf"(\.|->)\s*{field}\b(?!\s*(?:=[^=]|\())")
        if occurrences and not context.system_headers.mentions("driver_types.h", field):
            edits = (edit for occurrence in occurrences for edit in _ask_device(context, occurrence, field, attribute))
            yield from edit_repairs(f"cudaDeviceProp has lost {field}, so the device is asked", edits, _ASK_DEVICE)
    for name, (parameters, arguments) in _BY_NUMBER.items():
        errors = context.errors_matching("cudaMemLocation") if context.unit.language != "c" else []
        occurrences = context.find_at(errors, name, rf"\b{name}\s*\([^;]*")
        if occurrences and re.search(rf"\b{name}\s*\([^()]*cudaMemLocation", context.system_headers[_API].code):
            overload = f"inline cudaError_t {name}(const void* memory, size_t size, {parameters})"
            for piece in (_LOCATION, f"{overload} {{\n  return {name}(memory, size, {arguments});\n}}"):
                yield Repair(f"{name} takes a device's number again", places_of(occurrences), prelude=piece)


def _ask_device(context: RuleContext, occurrence: Occurrence, field: str, attribute: str) -> Iterator[Edit]:
    """Yield the edit that replaces a read of a removed field of `cudaDeviceProp` with a query of the device."""
    file, match = occurrence
    start = syntax.receiver_start(file, match.start())
    if start is None:
        return
    receiver = file.text[start : match.start()]
    variable = re.search(r"(\w+)\s*(?:\[[^\]]*\])?\s*\Z", receiver)
    kind = syntax.declared_type(file, variable[1], start) if variable else ""
    # The helper takes no other type, so a wrong guess doesn't compile.
    if kind == "cudaDeviceProp" or "DeviceProperties" in receiver or not _has_own_member(context, field):
        pointer = receiver if match[1] == "->" else f"&{receiver}"
        yield Edit(file.path, start, match.end(), f"cuda_compat_attribute({pointer}, cudaDevAttr{attribute})")


def _has_own_member(context: RuleContext, field: str) -> bool:
    return any(context.program.find(field, rf"[\w,]\s+{field}\s*[;,={{]"))


RULE = Rule(
    "What the CUDA runtime has removed",
    f"{code_list(_RENAMES)} become their successors. A read of {code_list(_ATTRIBUTES)} from a `cudaDeviceProp` asks that"
    f" device for the attribute. {code_list(_BY_NUMBER)} take a device's number again.",
    _restore,
)
