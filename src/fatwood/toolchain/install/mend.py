"""Installs again the packages of a toolchain that have been damaged in the store."""

from __future__ import annotations

import re

from fatwood.model.target import Python
from fatwood.toolchain import probe_cache, store
from fatwood.toolchain.candidate import Package, describe
from fatwood.toolchain.install import contents
from fatwood.toolchain.model import Toolchain
from fatwood.util import console
from fatwood.util.errors import ToolchainError

_CRASH = re.compile(
    r"Segmentation fault|Illegal instruction|Bus error|internal compiler error|died (?:due to|with)"
    r"|terminated with signal|Exec format error|error while loading shared libraries|it crashed"
)


def mend(toolchain: Toolchain, python: Python, failure: str | None = None) -> bool:
    """Return whether a package was installed again. If a build's `failure` shows a crash, every file is read."""
    if failure is not None and not _CRASH.search(failure):
        return False
    is_mended = False
    for package in _packages(toolchain, with_headers=failure is None):
        folder = store.folder(package)
        stamp = probe_cache.stamp(str(folder))
        if damage := contents.damage(folder, thorough=failure is not None):
            from fatwood.toolchain.install import install

            console.say(f"{describe(package)} in the store has to be installed again: {damage}")
            try:
                install(package, python, damaged=stamp)
                is_mended = True
            except ToolchainError as error:
                raise ToolchainError(f"{folder} can't be trusted: {damage}. {error}") from None
    return is_mended


def _packages(toolchain: Toolchain, with_headers: bool) -> list[Package]:
    """Headers and link stubs are reached through folders of links, so all of their packages count."""
    installed = store.installed(probe_cache.FileWatch())
    if not installed:
        return []
    tools = (toolchain.host, toolchain.cuda_host, toolchain.cuda)
    running = {store.package_of(program) for tool in tools if tool for program in tool.programs}

    def may_supply_headers(package: Package) -> bool:
        if package.name == "python":
            return bool(toolchain.include_dirs)
        is_component = package.name not in ("cuda", "gcc")
        return is_component and toolchain.cuda is not None and package.version[0] == toolchain.cuda.version[0]

    return [package for package in installed if package in running or (with_headers and may_supply_headers(package))]
