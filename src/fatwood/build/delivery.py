"""Puts a result where the project expects it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from fatwood.build.job import BuildJob
from fatwood.cache.fingerprint import file_digest
from fatwood.cache.store import Store, hard_link
from fatwood.model.report import Artifact
from fatwood.model.request import Request
from fatwood.util import privacy
from fatwood.util.files import publishing

_GRACE_SECONDS = 600  # Another process gets this long to load the version that it was given, or to finish its draft.

_Fetch = Callable[[Path], bool]


def deliver(
    job: BuildJob, digest: str, registers: Iterable[str], store: Store, built: str | None = None
) -> Artifact | None:
    """Deliver the file that was just `built`, or else the store's. Return None if the store has no good copy."""

    def fetch(destination: Path) -> bool:
        if file_digest(destination) == digest:
            store.mark_file_used(digest)
            return True
        if built is None:
            return store.copy_out(digest, destination)
        with publishing(destination) as draft:
            shutil.copy(built, draft)
        return True

    request, output = job.request, Path(job.request.output)
    load: Path | None
    if not request.jit:
        load = output if fetch(output) else None
    else:
        try:
            load = _place_for_loading(output, digest, fetch)
            if load and not _may_load(load, job):
                load = _place_outside(request, digest, store, fetch)
        except OSError:  # The build folder is read-only or full.
            load = _place_outside(request, digest, store, fetch)
        if load and load.parent != output.parent and file_digest(output) != digest:
            output = load
    return Artifact(str(output), str(load), digest, tuple(registers)) if load else None


def _place_for_loading(output: Path, digest: str, fetch: _Fetch) -> Path | None:
    """Put the library in the build folder, and return the path to load, which has the digest in its name.

    The dynamic loader goes by name, and another process may put another build at `output` at any moment. `output` is a
    hard link for the projects that look there, so the loader takes the two for one library.
    """
    load = output.with_name(f".{output.stem}.{digest[:16]}{output.suffix}")
    if not fetch(load):
        return None
    if output.exists() and output.samefile(load):
        return load
    try:
        with publishing(output) as draft:
            if not hard_link(load, draft):
                shutil.copy(load, draft)
    except OSError:
        if file_digest(output) != digest:  # Otherwise this is a read-only copy of the folder, which lost the link.
            raise
    with contextlib.suppress(OSError):
        _remove_earlier(output, load)
    return load


def _remove_earlier(output: Path, load: Path) -> None:
    """Remove old versions and drafts, but none of the user's files.

    A ctime tells when a file lost the link `output`.
    """
    ours = re.compile(rf"\.{re.escape(output.stem)}\.[0-9a-f]{{16}}{re.escape(output.suffix)}|\.[0-9a-f]{{12}}\.draft")
    for earlier in output.parent.iterdir():
        if ours.fullmatch(earlier.name) and earlier != load and time.time() - earlier.stat().st_ctime > _GRACE_SECONDS:
            earlier.unlink()


def _may_load(load: Path, job: BuildJob) -> bool:
    """Return whether the library may be loaded from the build folder, whose writers could swap it after its check.

    That risk is accepted if the user has chosen the cache's folder, or if the library looks for others beside itself.
    """
    if job.environment.has_chosen_cache_dir or any("ORIGIN" in flag for flag in job.request.link_flags):
        return True
    return privacy.is_private(load.parent) and privacy.is_private(load)


def _place_outside(request: Request, digest: str, store: Store, fetch: _Fetch) -> Path | None:
    """Return a path from which to load the library when the build folder can't be used."""
    name = os.path.basename(request.output)
    if loan := store.lend(digest, name):
        return loan
    # The cache is read-only. A library on Linux can be loaded under any name, but the others need a copy.
    if request.kind == "library" and os.name != "nt" and file_digest(store.file(digest)) == digest:
        return store.file(digest)
    copy = privacy.private_temporary("loaded") / digest[:32] / name
    return copy if fetch(copy) else None
