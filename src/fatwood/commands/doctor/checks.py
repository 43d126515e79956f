"""What can be wrong with torch itself, whatever the toolchain."""

from __future__ import annotations

import base64
import csv
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from fatwood.diagnose.catalogue import finding
from fatwood.diagnose.finding import Evidence, Finding
from fatwood.model.target import Target, Torch, Version, show_version

_BUILDER = "torch/utils/cpp_extension.py"


def sm_name(gpu: Version) -> str:
    return f"sm_{gpu[0]}{gpu[1]}"


def gpu_findings(target: Target) -> Iterator[Finding]:
    torch = target.torch
    # Within one major version, an older driver runs what a newer toolkit built.
    if target.driver and torch.cuda and target.driver[0] < torch.cuda[0]:
        yield finding("driver-too-old", driver=show_version(target.driver), torch_cuda=show_version(torch.cuda))
    for gpu in target.gpus:
        if torch.archs and not any(_runs_on(arch, gpu) for arch in torch.archs):
            yield finding("torch-lacks-gpu", arch=sm_name(gpu), archs=", ".join(torch.archs))


def _runs_on(arch: str, gpu: Version) -> bool:
    match = re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", arch)
    if match is None:
        return False
    built_for = (int(match[2]), int(match[3]))
    return built_for <= gpu and (match[1] == "compute" or built_for[0] == gpu[0])


def edit_findings(torch: Torch) -> Iterator[Finding]:
    """Compares torch's builder with the hash that its installer recorded."""
    packages = Path(torch.root).parent
    path = packages / _BUILDER
    try:
        content = path.read_bytes()
    except OSError:
        return
    lines = enumerate(content.decode(errors="replace").splitlines(), 1)
    # torch has one `ninja --version` of its own, which asks whether ninja is there. It isn't assigned to `command`.
    edits = [(n, line) for n, line in lines if re.search(r"""command\s*=\s*\[.ninja.,\s*.--v(ersion)?.\]""", line)]
    if edits:
        yield finding("ninja-version-edit", [Evidence(0, f"{path}:{n}: {line.strip()}") for n, line in edits])
        return
    actual = "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    recorded = set(_recorded_hashes(packages))
    if recorded and actual not in recorded:
        yield finding("torch-edited", path=str(path), torch=torch.version)


def _recorded_hashes(packages: Path) -> Iterator[str]:
    for record in packages.glob("torch-*.dist-info/RECORD"):
        lines = record.read_text(errors="replace").splitlines()
        rows = csv.reader(line for line in lines if line.startswith(f"{_BUILDER},sha256="))
        yield from (row[1] for row in rows)
