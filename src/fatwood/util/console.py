"""Notices and progress, always on standard error: standard output belongs to the user's program."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fatwood.hook import notices, stderr


def say(text: str) -> None:
    """A headline: ``fatwood: building m``."""
    _write(f"fatwood: {text}")


def detail(label: str, text: str) -> None:
    """A line under a headline: ``  repaired  ...``."""
    _write(f"  {label:<9} {text}")


def relay(text: str) -> None:
    """What another program printed."""
    _write(text.rstrip().encode("utf-8", "surrogateescape").decode(errors="replace"))


def _write(line: str) -> None:
    stderr.show(line)


@contextmanager
def progress(total: int | None = None) -> Iterator[Callable[[int, str], None]]:
    """A bar that vanishes when done, and nothing at all in a pipe. Yields ``update(completed, text)``."""
    if notices.send("progress", ""):
        with notices.progress(total) as update:
            yield update
        return
    if not stderr.is_terminal():
        yield lambda completed, text: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda completed, text: bar.update(task, completed=completed, description=text)
