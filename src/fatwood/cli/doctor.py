"""`fatwood doctor`: what is here, what would be used, and why not the rest."""

from __future__ import annotations

import argparse
import contextlib

from fatwood.cli.report import add_format_options, report
from fatwood.cli.table import candidate_lines, print_columns
from fatwood.commands.doctor.probe_process import ProbeProcess
from fatwood.toolchain.discover.python import find_python


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="PATH", help="the Python to examine, or its environment's folder")
    add_format_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with contextlib.closing(ProbeProcess(find_python(arguments.python))) as visit:
        from fatwood.commands.doctor.examination import (
            examine,  # only now, while the other Python is busy importing torch
        )

        result = examine(visit)
    before, after = result.setting.items(), result.outcome.items()
    if not (arguments.json or arguments.markdown):
        print_columns([*before, *candidate_lines(result.rows), *after])
        print()
    facts = [*before, *((row.kind, f"{row.title}: {row.verdict}") for row in result.rows), *after]
    candidates = [
        {"kind": row.kind, "name": row.name, "place": row.place, "used": row.used, "verdict": row.verdict}
        for row in result.rows
    ]
    more = {**result.setting, "candidates": candidates, **result.outcome}
    return report(arguments, result.findings, "Nothing is wrong.", facts if arguments.markdown else (), **more)
