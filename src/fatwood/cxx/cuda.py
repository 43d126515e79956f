"""Reads CUDA's execution and memory spaces, which its macros leave in the preprocessor's output as attributes."""

from __future__ import annotations

from fatwood.cxx.heads import Kind
from fatwood.cxx.outline import Declaration

_ON_DEVICE = frozenset({"device", "global", "constant", "shared", "managed", "device_builtin", "cudart_builtin"})
_MEMORY_SPACES = frozenset({"device", "constant", "shared", "managed"})


def is_marked_for_device(declaration: Declaration) -> bool:
    """Return whether the declaration is marked as a kernel, or as something that device code may use."""
    return not _ON_DEVICE.isdisjoint(declaration.head.attributes)


def is_kernel(declaration: Declaration) -> bool:
    return declaration.head.kind == Kind.FUNCTION and "global" in declaration.head.attributes


def is_device_only(declaration: Declaration) -> bool:
    """Return whether the declaration is a function that is marked `__device__` and not `__host__`."""
    attributes = declaration.head.attributes
    return declaration.head.kind == Kind.FUNCTION and "device" in attributes and "host" not in attributes


def is_device_variable(declaration: Declaration) -> bool:
    head = declaration.head
    return head.kind == Kind.VARIABLE and not _MEMORY_SPACES.isdisjoint(head.attributes)
