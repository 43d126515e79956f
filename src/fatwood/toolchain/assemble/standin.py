"""A CUDA_HOME for a toolkit that isn't here yet: its nvcc states the version, and installs on first real use.

torch's builder is imported by programs that build nothing, and projects look at CUDA_HOME before they build.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from fatwood.model.target import Target, Version, show_version, target_from_json
from fatwood.toolchain import exports, provide, store
from fatwood.toolchain.assemble.views import digest
from fatwood.toolchain.model import Requirements
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.util import console, files, settings
from fatwood.util.errors import FatwoodError
from fatwood.util.own_python import command_for

_SCRIPT = """\
#!/bin/sh
case "$*" in -V | --version)
    printf '%s\\n' {banner}
    exit
esac
{cache} exec {command} "$@"
"""
_PARTS = ("include", "lib64", "nvvm")


def banner(version: Version) -> list[str]:
    """In nvcc's own shape: projects take the release from a fixed line, or from the word after "release"."""
    release = show_version(version[:2])
    return [
        "nvcc: NVIDIA (R) Cuda compiler driver",
        "Stand-in by fatwood, which installs the toolkit on first use",
        "Built on demand",
        f"Cuda compilation tools, release {release}, V{show_version((*version, 0)[:3])}",
        f"Build cuda_{release}.r{release}/compiler.0_0",
    ]


def make(target: Target, version: Version, real: str | None, watch: FileWatch) -> str | None:
    """`real` is the home that it stands for, once there is one. None where the store can't be written."""
    folder = store.stand_ins_dir() / f"cuda-{show_version(version[:2])}-{digest(target.torch.root)}"
    script = _SCRIPT.format(
        banner=shlex.join(banner(version)),
        cache=f"{settings.CACHE_DIR.name}={shlex.quote(str(settings.CACHE_DIR.get()))}",
        command=shlex.join([*command_for(__name__), str(folder)]),
    )
    facts = {**asdict(target), "version": version}
    facts["torch"]["cuda"] = show_version(target.torch.cuda or ())
    nvcc = folder / "bin" / ("nvcc.exe" if target.python.windows else "nvcc")
    try:
        _update(folder / "target.json", json.dumps(facts).encode())
        if target.python.windows:
            _update(nvcc, _launcher())
        else:
            _update(nvcc, os.fsencode(script))
            _link(folder, real)
    except OSError:
        watch.expire(0)
        return str(folder) if nvcc.exists() else None
    watch.note(str(nvcc), str(folder / "target.json"), *(str(folder / part) for part in _PARTS))
    return str(folder)


def _launcher() -> bytes:
    """Windows starts only an .exe under the name `nvcc`. This is the kind that pip makes for a package's commands."""
    from distlib.scripts import ScriptMaker  # type: ignore[import-untyped,import-not-found,unused-ignore]

    with tempfile.TemporaryDirectory() as scratch:
        maker = ScriptMaker(None, scratch)
        maker.variants = {""}
        (made,) = maker.make(f"nvcc = {__name__}:launched", {"interpreter_args": ["-E"]})
        return Path(made).read_bytes()


def _update(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):
        if path.read_bytes() == content:
            return
    with files.publishing(path) as draft:
        draft.write_bytes(content)
        draft.chmod(0o755)


def _link(folder: Path, real: str | None) -> None:
    """torch takes `lib` for the libraries' folder unless `lib64` exists, so the parts exist from the start."""
    empty = folder / ".empty"
    empty.mkdir(exist_ok=True)
    for part in _PARTS:
        source = Path(real, part) if real else empty
        if not (folder / part).is_symlink() or (folder / part).readlink() != source:
            with files.publishing(folder / part) as draft:
                draft.symlink_to(source)


def main() -> NoReturn:
    sys.exit(_run_nvcc(Path(sys.argv[1]), sys.argv[2:]))


def launched() -> NoReturn:
    folder = Path(os.path.abspath(sys.argv[0])).parents[1]
    os.environ[settings.CACHE_DIR.name] = str(folder.parents[2])
    sys.exit(_run_nvcc(folder, sys.argv[1:]))


def _run_nvcc(folder: Path, arguments: list[str]) -> int:
    facts = json.loads((folder / "target.json").read_bytes())
    if arguments in (["-V"], ["--version"]):
        print(*banner(facts["version"]), sep="\n")
        return 0
    try:
        variables = exports(provide(Requirements(target_from_json(facts), cuda=True)))
    except FatwoodError as error:
        console.say(str(error))
        return error.exit_status
    return subprocess.call([variables["CUDACXX"], *arguments], env={**os.environ, **variables})
