"""`fatwood inspect`"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path

from fatwood.binary.library import read_library
from fatwood.binary.symbols import demangle
from fatwood.cli.report import add_format_options, report
from fatwood.commands.inspect.host import Host, host_of, read_torch_folder
from fatwood.commands.inspect.inspection import Inspection, built_for_python, inspect
from fatwood.commands.inspect.locate import locate
from fatwood.diagnose.catalogue import finding
from fatwood.model.target import Version, show_version
from fatwood.toolchain.discover.python import find_python, probe_python
from fatwood.util.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("module", help="a module's name, such as pkg._C, or a .so or .pyd file")
    parser.add_argument("--python", metavar="PATH", help="the Python that is to import it")
    parser.add_argument(
        "--torch", metavar="FOLDER", help="compare with this torch folder, which may be another system's"
    )
    parser.add_argument("--gpu", type=_capability, metavar="8.6", help="compare with this GPU, not this machine's")
    add_format_options(parser)


def _capability(text: str) -> Version:
    found = re.fullmatch(r"(?:sm_?)?(\d{1,2})\.?(\d)", text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text} is no compute capability such as 8.6")
    return int(found[1]), int(found[2])


def run(arguments: argparse.Namespace) -> int:
    name: str = arguments.module
    is_name = all(map(str.isidentifier, name.split("."))) and not name.endswith((".so", ".pyd", ".dll"))
    by_name = is_name and not os.path.isfile(name)
    path = locate(name, find_python(arguments.python)) if by_name else Path(name)
    if path is None:
        return report(arguments, [finding("extension-not-built", module=name)], "")
    is_system_header = (read_library(path).format == "PE") != (os.name == "nt")
    host, torch_problem = Host(), None
    if python := _python(arguments.python, needed=by_name, wanted=not (is_system_header or arguments.torch)):
        described = probe_python(python)
        host, torch_problem = replace(host_of(described.target), python=described.python), described.torch_problem
    if arguments.torch:
        host = replace(host, torch=read_torch_folder(arguments.torch))
    if arguments.gpu:
        host = replace(host, gpus=(arguments.gpu,), driver=None)
    result = inspect(path, host)
    findings = [
        finding("torch-broken", problem=torch_problem) if one.id == "torch-missing" and torch_problem else one
        for one in result.findings
    ]
    return report(
        arguments,
        findings,
        "Nothing is wrong in what could be checked." if result.gaps.unchecked else "Nothing is wrong with it.",
        _table(result),
        file=str(path),
        format=result.module.format,
        device_code=result.device_code,
        runs_on=result.runs_on,
        needed=result.module.needed,
        missing_libraries=result.gaps.libraries,
        missing_symbols=[demangle(symbol.name) for symbol in result.gaps.symbols],
        not_checked=result.gaps.unchecked,
    )


def _python(named: str | None, needed: bool, wanted: bool) -> str | None:
    """A file can be looked at on a machine with no Python but fatwood's own."""
    if named or needed:
        return find_python(named)
    with contextlib.suppress(UsageError):
        return find_python(None) if wanted else None
    return None


def _table(result: Inspection) -> list[tuple[str, str]]:
    module, host = result.module, result.host
    python = built_for_python(module)
    against = [f"Python {show_version(host.python.version)}"] if host.python else []
    against += [f"torch {host.torch.version}".strip() + f" in {host.torch.root}"] if host.torch else []
    against += [f"GPU {show_version(gpu)}" for gpu in host.gpus]
    hint = "" if host.torch else "; name a torch folder for this system with --torch"
    rows = [
        ("file", str(module.path)),
        ("built for", f"{module.format}, {module.machine}" + (f", Python {python}" if python else "")),
        ("GPU code", ", ".join(result.device_code) or "none: it has no device code at all"),
        ("runs on", ", ".join(result.runs_on)),
        ("needs", ", ".join(name for name in module.needed if not name.startswith("api-ms-"))),
        ("against", ", ".join(against)),
        ("unchecked", ", ".join(result.gaps.unchecked) + hint if result.gaps.unchecked else ""),
    ]
    return [(label, value) for label, value in rows if value]
