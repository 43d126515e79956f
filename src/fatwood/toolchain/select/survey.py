"""Every candidate of the machine as rows, for `fatwood toolchain list` and the doctor."""

from __future__ import annotations

from fatwood.model.target import Python
from fatwood.toolchain.discover import msvc, search
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.select import report
from fatwood.toolchain.select.decision import Decision


def judged(decision: Decision) -> list[report.Row]:
    """A decision for C++ alone looks for no toolkit, so those are added as they are."""
    needs = decision.demands.needs
    return [*(() if needs.cuda else _toolkits(needs.target.python)), *report.rows(decision)]


def unjudged(python: Python) -> list[report.Row]:
    """For a Python with no torch to measure them against."""
    watch, named = FileWatch(fresh=True), search.named_compilers(None, cuda=True)
    compilers = msvc.list_compilers(named, watch) if python.windows else search.list_compilers(python, named, watch)
    return [*_toolkits(python), *(report.row("compiler", compiler) for compiler in compilers)]


def _toolkits(python: Python) -> list[report.Row]:
    return [report.row("toolkit", one) for one in search.list_toolkits(python, None, None, FileWatch(fresh=True))]
