"""Describes the environment that a module is checked against."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Python, Target, Version, show_version
from fatwood.util.errors import UsageError


@dataclass(frozen=True)
class TorchFolder:
    """An installed torch package, which may be for another operating system."""

    root: Path
    version: str
    cuda: str  # This is torch's CUDA version. It is empty for a torch without CUDA.

    @property
    def lib(self) -> Path:
        return self.root / "lib"

    @property
    def format(self) -> str:
        return "PE" if (self.lib / "c10.dll").is_file() else "ELF"


@dataclass(frozen=True)
class Environment:
    """A Python, a torch and the GPUs that a module should work with. Any of them may be unknown."""

    python: Python | None = None
    torch: TorchFolder | None = None
    gpus: tuple[Version, ...] = ()
    driver: Version | None = None  # This is the newest CUDA version that the driver supports.

    @property
    def has_cpu_only_torch(self) -> bool:
        return self.torch is not None and not self.torch.cuda


def environment_of(target: Target | None) -> Environment:
    if not target:
        return Environment()
    torch = TorchFolder(Path(target.torch.root), target.torch.version, show_version(target.torch.cuda or ()))
    return Environment(target.python, torch, target.gpus, target.driver)


def read_torch_folder(folder: str) -> TorchFolder:
    """Read the torch that `--torch` names by its package folder, that folder's parent, or its lib folder.

    Nothing in the folder is run, so it may belong to another operating system.
    """
    for root in (Path(folder), Path(folder, "torch"), Path(folder).absolute().parent):
        if any((root / "lib" / name).is_file() for name in ("libc10.so", "c10.dll")):
            file = root / "version.py"
            text = file.read_text(errors="replace") if file.is_file() else ""
            values = dict(re.findall(r"(?m)^(__version__|cuda)\b[^=\n]*= *['\"]([^'\"\n]*)", text))
            return TorchFolder(root, values.get("__version__", ""), values.get("cuda", ""))
    raise UsageError(f"--torch names {folder}, which is not a torch folder: it has no lib/libc10.so or lib/c10.dll.")
