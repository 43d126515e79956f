"""Makes frozen dataclasses that are cheap to define, for the classes that a cache hit imports.

`dataclass(frozen=True)` compiles six methods for each class. For the nine classes that use this module, that takes 10
ms of the 50 ms that a warm load may take, which the rest of the load doesn't leave spare. Here all classes share one
set of methods, which takes 1 ms. A class that a cache hit doesn't import should be an ordinary dataclass.
"""

from __future__ import annotations

from dataclasses import FrozenInstanceError, dataclass
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda decorator: decorator


T = TypeVar("T")


def _init(self: Any, *values: Any, **named: Any) -> None:
    names = self.__match_args__
    given = dict(zip(names, values, strict=False))
    chosen = {name: vars(type(self))[name] for name in names if name in vars(type(self))} | given | named
    if len(values) > len(names) or given.keys() & named or chosen.keys() != set(names):
        raise TypeError(f"{type(self).__name__} takes {', '.join(names)}")
    vars(self).update((name, chosen[name]) for name in names)


def _refuse(self: Any, name: str, *_: Any) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}")


_METHODS = {
    "__init__": _init,
    "__setattr__": _refuse,
    "__delattr__": _refuse,
    "__eq__": lambda self, other: type(self) is type(other) and vars(self) == vars(other),
    "__hash__": lambda self: hash(tuple(vars(self).values())),
    "__repr__": lambda self: f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})",
}


@dataclass_transform(frozen_default=True)
def frozen(kind: type[T]) -> type[T]:
    """Do as `dataclass(frozen=True)` does, for a class whose fields have plain defaults or none."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Otherwise `dataclass` slowly makes one from the signature.
    for name, method in _METHODS.items():
        setattr(kind, name, method)
    return dataclass(init=False, repr=False, eq=False)(kind)
