"""fatwood builds PyTorch C++/CUDA extensions: other people's, unchanged, first time, fast.

The five builder names have torch's signatures, because they are torch's own, running on fatwood's engine.
"""

from __future__ import annotations

__version__ = "0.2.0"
__all__ = ["BuildExtension", "CUDAExtension", "CppExtension", "enable", "load", "load_inline"]

TYPE_CHECKING = False  # Importing `typing` would slow every start of the engine.
if TYPE_CHECKING:
    from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension, load, load_inline


def enable() -> None:
    """Build every extension of this process, and of the processes it starts, with fatwood."""
    from fatwood.commands.activate import enable_process

    enable_process()


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'fatwood' has no attribute {name!r}")
    from fatwood.commands.activate import patched_builder

    return getattr(patched_builder(), name)
