"""What a module is compared with: a Python, a torch folder and GPUs, any of which may be unknown."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Python, Target, Version, show_version
from fatwood.util.errors import UsageError


@dataclass(frozen=True)
class TorchFolder:
    root: Path
    version: str
    cuda: str  # empty in a build without CUDA

    @property
    def lib(self) -> Path:
        return self.root / "lib"

    @property
    def format(self) -> str:
        return "PE" if (self.lib / "c10.dll").is_file() else "ELF"


@dataclass(frozen=True)
class Host:
    python: Python | None = None
    torch: TorchFolder | None = None
    gpus: tuple[Version, ...] = ()
    driver: Version | None = None


def host_of(target: Target | None) -> Host:
    if not target:
        return Host()
    torch = TorchFolder(Path(target.torch.root), target.torch.version, show_version(target.torch.cuda or ()))
    return Host(target.python, torch, target.gpus, target.driver)


def read_torch_folder(named: str) -> TorchFolder:
    """The package's folder, the one that holds it, or its lib. Nothing in it is run, so it may be another system's."""
    for root in (Path(named), Path(named, "torch"), Path(named).absolute().parent):
        if any((root / "lib" / name).is_file() for name in ("libc10.so", "c10.dll")):
            file = root / "version.py"
            text = file.read_text(errors="replace") if file.is_file() else ""
            values = dict(re.findall(r"(?m)^(__version__|cuda)\b[^=\n]*= *['\"]([^'\"\n]*)", text))
            return TorchFolder(root, values.get("__version__", ""), values.get("cuda", ""))
    raise UsageError(f"--torch names {named}, which is no torch folder: it has no lib/libc10.so or lib/c10.dll.")
