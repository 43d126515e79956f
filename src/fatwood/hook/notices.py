"""Carries notices past pip and uv, which hide a build's output: the build appends to a file, and a relay shows it."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import sys
from typing import Any, Callable, Iterator

# JSON, from an installer to its builds. Builds print their environment into logs, so it must hold no secret.
#   notices    the relay's file                      stderr   where to write if there is no relay
#   folder     the command's private folder          command  a file there that says how to install build tools
#   lender     the torch that isolated builds get    keeps    whether that torch stays
#   caches     this uv stores what builds give it
#   for_build  this pip fills a build's environment  off      this installer fetches build tools, and is left alone
VARIABLE = "FATWOOD_INSTALLER"


def state() -> dict[str, Any]:
    known: dict[str, Any] = json.loads(os.environ.get(VARIABLE) or "{}")
    return known


def update_state(**changes: Any) -> None:
    os.environ[VARIABLE] = json.dumps({**state(), **changes})


def offer_command(command: list[str]) -> None:
    """Tell the builds how to fetch a tool. An index's address may hold a password, so this goes through a private file."""
    path = os.path.join(state()["folder"], f"command-{os.getpid()}.json")
    with open(path, "w", encoding="utf-8") as file:
        json.dump({"words": command, "cwd": os.getcwd()}, file)
    update_state(command=path)


def send(kind: str, text: str) -> bool:
    """Whether it went to an installer. A `line` is shown, `once` is not shown again, `progress` is soon replaced.

    Other kinds are records for the installer to read at its end.
    """
    known = state()
    if "notices" in known:
        return _append(known["notices"], json.dumps([kind, text]))
    return "stderr" in known and kind in ("line", "once") and _append(known["stderr"], text)


def _append(path: str, line: str) -> bool:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError:  # the installer has ended
        return False
    with open(descriptor, "wb") as file:
        file.write(line.encode(errors="replace") + b"\n")
    return True


def show(line: str, kind: str = "line") -> None:
    if not send(kind, line) and sys.stderr is not None:  # pythonw has none
        print(line + "\n", end="", file=sys.stderr, flush=True)  # in one piece, since threads write too


@contextlib.contextmanager
def progress(total: int | None) -> Iterator[Callable[[int, str], None]]:
    def update(completed: int, text: str) -> None:
        send("progress", f"  {completed}/{total}  {text}" if total else f"  {text}")

    try:
        yield update
    finally:
        send("progress", "")


def records(kind: str) -> list[str]:
    """What this installer's builds have sent so far."""
    with contextlib.suppress(KeyError, OSError), open(state()["notices"], "rb") as file:
        return [text for sent, text in (json.loads(line) for line in file if line.endswith(b"\n")) if sent == kind]
    return []


def borrow_parents_stderr() -> None:
    """For a build under a uv that fatwood did not start. A plain file is left out: uv would write over our lines."""
    path = f"/proc/{os.getppid()}/fd/2"
    with contextlib.suppress(OSError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            update_state(stderr=path)
