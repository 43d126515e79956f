"""Makes a stand-in: a CUDA_HOME whose nvcc states a version at once, and installs the toolkit on its first real use.

Programs that build nothing import torch's builder too, so asking for CUDA_HOME must not start a download. But projects
look at CUDA_HOME before they build, so it must exist.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import tempfile
from dataclasses import asdict
from pathlib import Path

from fatwood.model.target import Target, Version, show_version
from fatwood.toolchain import store
from fatwood.toolchain.assemble.views import digest
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.util import files, settings
from fatwood.util.own_python import command_for

_PROGRAM = "fatwood.toolchain.standin"  # The stand-in's nvcc runs this module.
_SCRIPT = """\
#!/bin/sh
case "$*" in -V | --version)
    printf '%s\\n' {banner}
    exit
esac
{cache} exec {command} "$@"
"""
_FOLDERS = ("include", "lib64", "nvvm")


def banner(version: Version) -> list[str]:
    """Return the lines of `nvcc --version`.

    They have nvcc's own shape, since projects take the release from a fixed line or from the word after "release".
    """
    release = show_version(version[:2])
    return [
        "nvcc: NVIDIA (R) Cuda compiler driver",
        "Stand-in by fatwood, which installs the toolkit on first use",
        "Built on demand",
        f"Cuda compilation tools, release {release}, V{show_version((*version, 0)[:3])}",
        f"Build cuda_{release}.r{release}/compiler.0_0",
    ]


def make_stand_in(target: Target, version: Version, real_home: str | None, tracker: FileWatch) -> str | None:
    """Make or update the stand-in and return its folder, or return None if the store can't be written.

    `real_home` is the home of the toolkit, once that is installed.
    """
    folder = store.stand_ins_dir() / f"cuda-{show_version(version[:2])}-{digest(target.torch.root)}"
    script = _SCRIPT.format(
        banner=shlex.join(banner(version)),
        cache=f"{settings.CACHE_DIR.name}={shlex.quote(str(settings.CACHE_DIR.get()))}",
        command=shlex.join([*command_for(_PROGRAM), str(folder)]),
    )
    facts = {**asdict(target), "version": version}
    facts["torch"]["cuda"] = show_version(target.torch.cuda or ())
    nvcc = folder / "bin" / ("nvcc.exe" if target.python.windows else "nvcc")
    try:
        _write_if_changed(folder / "target.json", json.dumps(facts).encode())
        if target.python.windows:
            _write_if_changed(nvcc, _launcher())
        else:
            _write_if_changed(nvcc, os.fsencode(script))
            _link_folders(folder, real_home)
    except OSError:
        tracker.expire_after(0)
        return str(folder) if nvcc.exists() else None
    tracker.track(str(nvcc), str(folder / "target.json"), *(str(folder / name) for name in _FOLDERS))
    return str(folder)


def _launcher() -> bytes:
    """Return an nvcc.exe of the kind that pip makes for a package's commands.

    A script won't do, since Windows starts only an .exe under the name `nvcc`.
    """
    from distlib.scripts import ScriptMaker  # type: ignore[import-untyped,import-not-found,unused-ignore]

    with tempfile.TemporaryDirectory() as scratch:
        maker = ScriptMaker(None, scratch)
        maker.variants = {""}
        (path,) = maker.make(f"nvcc = {_PROGRAM}:launched", {"interpreter_args": ["-E"]})
        return Path(path).read_bytes()


def _write_if_changed(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):
        if path.read_bytes() == content:
            return
    with files.publishing(path) as draft:
        draft.write_bytes(content)
        draft.chmod(0o755)


def _link_folders(folder: Path, real_home: str | None) -> None:
    """Link include, lib64 and nvvm to the real toolkit's folders, or to an empty folder until there is a toolkit.

    They must exist from the start, since torch looks for the libraries in `lib` unless `lib64` exists.
    """
    empty = folder / ".empty"
    empty.mkdir(exist_ok=True)
    for name in _FOLDERS:
        source = Path(real_home, name) if real_home else empty
        if not (folder / name).is_symlink() or (folder / name).readlink() != source:
            with files.publishing(folder / name) as draft:
                draft.symlink_to(source)
