"""Lists every candidate on the machine as a row, for `fatwood toolchain list` and the doctor."""

from __future__ import annotations

from fatwood.model.target import Python
from fatwood.toolchain.discover import msvc
from fatwood.toolchain.discover.compilers import list_compilers, named_compilers
from fatwood.toolchain.discover.search_settings import SearchSettings, read_search_settings
from fatwood.toolchain.discover.toolkits import list_toolkits
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.select import report
from fatwood.toolchain.select.decision import Decision


def checked_rows(decision: Decision) -> list[report.Row]:
    """Return the rows of a decision. A decision for C++ alone lists no toolkits, so this adds them unchecked."""
    requirements = decision.constraints.requirements
    if requirements.cuda:
        return report.rows(decision)
    return [*_toolkit_rows(requirements.target.python, read_search_settings()), *report.rows(decision)]


def unchecked_rows(python: Python) -> list[report.Row]:
    """Return the rows for a Python that has no torch to check the candidates against."""
    search, tracker = read_search_settings(), FileWatch(fresh=True)
    named = named_compilers(None, cuda=True, search=search)
    compilers = (
        msvc.list_compilers(named, tracker) if python.windows else list_compilers(python, named, search, tracker)
    )
    return [*_toolkit_rows(python, search), *(report.unchecked_row("compiler", compiler) for compiler in compilers)]


def _toolkit_rows(python: Python, search: SearchSettings) -> list[report.Row]:
    toolkits = list_toolkits(python, None, None, search, FileWatch(fresh=True))
    return [report.unchecked_row("toolkit", toolkit) for toolkit in toolkits]
