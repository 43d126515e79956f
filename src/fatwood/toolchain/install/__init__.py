"""Putting packages into the store and taking them out, so that no reader and no crash sees half of one."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from fatwood.model.target import Python
from fatwood.toolchain import probe_cache, store
from fatwood.toolchain.candidate import Package, describe
from fatwood.toolchain.install import contents
from fatwood.toolchain.install.failure import InstallFailure, failure_from
from fatwood.toolchain.install.job import Job
from fatwood.toolchain.install.recipes import Recipe, recipes
from fatwood.util import console, files, settings
from fatwood.util.errors import ToolchainError

__all__ = ["InstallFailure", "install", "recipes", "remove"]


def install(package: Package, python: Python, damaged: probe_cache.Stamp = None) -> None:
    """Does nothing if it is there, unless its folder still has the stamp with which it was found `damaged`."""
    what, destination = describe(package), store.folder(package)
    if settings.OFFLINE.get():
        raise ToolchainError(
            f"{what} would have to be downloaded, and FATWOOD_OFFLINE is set. Unset it, and try again."
        )
    try:
        with _locked(package) as workplace:
            if probe_cache.stamp(str(destination)) in (None, damaged):
                _install(recipes(package, python), Job(what, python, workplace, destination))
    except OSError as error:
        raise failure_from(what, str(error)) from None


def _install(sources: list[Recipe], job: Job) -> None:
    started, failures = time.monotonic(), []
    for recipe in sources:
        with tempfile.TemporaryDirectory(dir=job.scratch, prefix="", ignore_cleanup_errors=True) as scratch:
            try:
                result = recipe(Job(job.what, job.python, Path(scratch), job.destination))
            except InstallFailure as failure:
                if failure.kind in ("disk", "access"):  # no other source would fare better
                    raise
                failures.append(failure)
                continue
            contents.write(result)
            job.destination.parent.mkdir(exist_ok=True)
            if job.destination.exists():
                files.replace(job.destination, Path(scratch, "damaged"))
            files.replace(result, job.destination)
        console.say(f"installed {job.what} in {time.monotonic() - started:.0f} s")
        return
    raise failures[0] if failures else InstallFailure(job.what, "absent", "no source has it for this platform")


def remove(package: Package) -> None:
    try:
        with _locked(package) as workplace:
            if store.folder(package).exists():  # else another process was first
                files.replace(store.folder(package), workplace / "removed")
    except OSError as error:
        raise ToolchainError(f"Could not remove {package}: {error.strerror} ({error.filename}).") from None


@contextlib.contextmanager
def _locked(package: Package) -> Iterator[Path]:
    """Yields an empty folder on the store's disk. The lock is the system's, so it ends with its process."""
    workplace = probe_cache.root() / "work" / str(package)
    workplace.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{workplace}.lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        console.say(f"waiting for another process that is installing {describe(package)}")
        lock.acquire()
    try:
        shutil.rmtree(workplace, ignore_errors=True)  # what a killed install left
        workplace.mkdir(exist_ok=True)
        yield workplace
    finally:
        shutil.rmtree(workplace, ignore_errors=True)
        lock.release()
