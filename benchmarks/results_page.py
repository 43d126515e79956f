"""Writes a benchmark's section of docs/results.md.

A section is the text between the lines `<!-- begin NAME -->` and `<!-- end NAME -->`. The rest of the page is written
by hand.
"""

from __future__ import annotations

import argparse
import contextlib
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

import fatwood

PAGE = Path(__file__).absolute().parent.parent / "docs" / "results.md"


def add_publish_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--publish", action="store_true", help="also write the results into docs/results.md")


def publish(name: str, *paragraphs: str) -> None:
    """Replace the section of this name with the paragraphs."""
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(begin)
    _, has_section, after = rest.partition(end)
    if not has_section:
        raise SystemExit(f"{PAGE} lacks the line {begin} or the line {end} after it.")
    PAGE.write_text("\n\n".join([before + begin, *paragraphs, end + after]), encoding="utf-8")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose columns line up, so that it can also be read on a terminal."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in lines)


def describe_machine(*software: str) -> str:
    """Return a sentence that names this machine's hardware, fatwood's version and the other software given."""
    cores = len(psutil.Process().cpu_affinity())
    memory = psutil.virtual_memory().total / 2**30
    hardware = f"{cores} {'core' if cores == 1 else 'cores'} of {_processor_name()} and {memory:.0f} GiB of memory"
    return f"The machine had {hardware}. It ran {', '.join([f'fatwood {fatwood.__version__}', *software])}."


def _processor_name() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1].strip()
    return platform.machine()
