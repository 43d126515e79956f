"""Fetches parts of CUDA from NVIDIA's redistributable archives, and lays them out as NVIDIA's installer does."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from fatwood.cache.fingerprint import file_digest
from fatwood.model.target import Version
from fatwood.toolchain.install.failure import InstallFailure
from fatwood.toolchain.install.job import InstallJob
from fatwood.toolchain.install.manifest import Archive, parse_manifest
from fatwood.toolchain.install.mirror import DownloadError, Mirror
from fatwood.toolchain.install.unpack import BadArchive, unpack
from fatwood.util import console

_MIRROR_HINT = "name a mirror of NVIDIA's redistributable archives with FATWOOD_CUDA_MIRROR"
_PLATFORMS = {"linux-x86_64": "linux-x86_64", "linux-aarch64": "linux-sbsa", "win-amd64": "windows-x86_64"}
# This maps each release to the update whose manifest is used.
UPDATES: dict[Version, int] = {
    (11, 4): 4,
    (11, 5): 2,
    (11, 6): 2,
    (11, 7): 1,
    (11, 8): 0,
    (12, 0): 1,
    (12, 1): 1,
    (12, 2): 2,
    (12, 3): 2,
    (12, 4): 1,
    (12, 5): 1,
    (12, 6): 3,
    (12, 8): 1,
    (12, 9): 1,
}
# A build needs only these files of a library. The library itself, of up to 1 GB, is the one that torch loads.
_FOR_BUILDING = re.compile(r"LICENSE|include/.*|lib(64)?/stubs/.*|lib/.*(?<!_static)\.lib")


def fetch(job: InstallJob, release: Version, components: tuple[str, ...], whole: bool) -> Path:
    """Unpack the components of a release into one folder, and return it.

    Unless `whole` is set, only their headers, link stubs and import libraries are kept.
    """
    mirror, home = Mirror(), job.scratch / "cuda"
    try:
        archives = _look_up(job, mirror, release, components)
        total, done = sum(archive.size for archive in archives), 0
        job.announce(f"NVIDIA's archives at {mirror.name}", total, exact=True, room=None if whole else total)
        with console.progress(total) as update:

            def on_progress(received: int) -> None:
                update(done + received, job.label)

            for archive in archives:
                path = _download(job, mirror, archive, on_progress)
                try:
                    unpack(path, home, lambda name: whole or bool(_FOR_BUILDING.fullmatch(name)))
                except BadArchive as error:
                    raise DownloadError("damaged", f"{archive.path}: {error}") from None
                path.unlink()
                done += archive.size
    except DownloadError as error:
        raise InstallFailure(job.label, error.kind, str(error), _MIRROR_HINT) from None
    _arrange_libraries(home, job.python.windows)
    return home


def _look_up(job: InstallJob, mirror: Mirror, release: Version, components: tuple[str, ...]) -> list[Archive]:
    name = f"redistrib_{release[0]}.{release[1]}.{UPDATES[release]}.json"
    platform = _PLATFORMS[job.python.platform]
    mirror.download(name, job.scratch / name, None, lambda received: None)
    try:
        archives = parse_manifest((job.scratch / name).read_bytes(), platform, components)
    except ValueError as error:
        raise DownloadError("damaged", f"{name} at {mirror.name}: {error}") from None
    if missing := [component for component in components if component not in archives]:
        raise DownloadError("absent", f"{name} at {mirror.name} lists no {missing[0]} for {platform}")
    return list(archives.values())


def _download(job: InstallJob, mirror: Mirror, archive: Archive, on_progress: Callable[[int], None]) -> Path:
    path = job.scratch / archive.path.rpartition("/")[2]
    mirror.download(archive.path, path, archive.size, on_progress)
    if file_digest(path) != archive.sha256:
        raise DownloadError("damaged", f"{archive.path} at {mirror.name}: its SHA-256 sum is not the manifest's")
    return path


def _arrange_libraries(home: Path, windows: bool) -> None:
    """Make the libraries appear where nvcc.profile and torch look for them: in lib/x64 on Windows, else in lib64."""
    if windows:
        for library in list(home.glob("lib/*.lib")):
            (home / "lib" / "x64").mkdir(exist_ok=True)
            library.replace(home / "lib" / "x64" / library.name)
    elif (home / "lib").is_dir() and not (home / "lib64").exists():
        (home / "lib64").symlink_to("lib")
