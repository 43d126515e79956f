"""Provides a cached property that is cheap enough for objects that come by the ten thousand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class lazy(Generic[_Value]):
    """This decorator works like `functools.cached_property`, but takes no lock.

    Before Python 3.12, that lock costs more than computing most of these values.
    """

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        # Two threads may compute the value at once. Both must get the same objects, since those are compared by
        # identity.
        value: _Value = instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
        return value
