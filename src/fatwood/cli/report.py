"""Holds the options, the output and the exit status that `explain`, `inspect` and `doctor` share."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence

from fatwood.diagnose import render
from fatwood.diagnose.finding import Finding


def add_format_options(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print the findings as JSON")
    formats.add_argument("--markdown", action="store_true", help="print a report to paste into a bug tracker")


def report(
    arguments: argparse.Namespace,
    findings: Sequence[Finding],
    all_clear: str,
    facts: render.Table = (),
    **extra: object,
) -> int:
    """Print the findings in the chosen format, and return the exit status.

    `all_clear` is the text for when there are no findings. `extra` goes into the JSON object beside the findings.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log may hold characters that this console lacks.
        sys.stdout.reconfigure(errors="replace")
    if arguments.json:
        print(render.as_json(findings, **extra))
    elif arguments.markdown:
        print(render.markdown(findings, facts))
    else:
        print("\n\n".join(filter(None, [render.text(findings, facts), "" if findings else all_clear])))
    return 1 if findings else 0
