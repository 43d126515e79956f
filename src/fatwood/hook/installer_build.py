"""Readies a Python that is about to run setup.py or a build backend, against the environment's own packages."""

from __future__ import annotations

import gc
import os
import re
import sys
from typing import Any

from . import installer_notices as notices
from .client import BuildError
from .installer import after_import
from .installer_engine import InstallEngine
from .installer_facts import environment_facts
from .installer_imports import MissingImports
from .installer_setuptools import patch_setuptools
from .installer_tools import add_tools
from .pretend import pretend_gpu
from .trial import Trial


class Build:
    def __init__(self, engine: InstallEngine, project: str) -> None:
        self.engine = engine
        self.project = project

    def ask(self, topic: str, **details: Any) -> Any:
        return self.engine.about(topic, environment=environment_facts(), project=self.project, **details)

    def supply(self, requirements: list[str]) -> None:
        if requirements:
            add_tools(self.ask("supply", requirements=requirements), ahead=True)

    def supply_module(self, module: str) -> bool:
        try:
            folders = self.ask("supply_module", module=module)
        except BuildError as error:
            notices.send("failure", str(error))
            raise ModuleNotFoundError(f"No module named {module!r}. {error}", name=module) from None
        add_tools(folders, ahead=False)
        return bool(folders)


def begin_build(engine_address: str, project: str, hook_command: str | None) -> None:
    """`hook_command` is the command line that calls a PEP 517 hook; None where setup.py is run itself."""
    if notices.state().get("off"):
        return
    trial = Trial()
    if not notices.state() and hook_command and sys.argv[0] == "-c":
        notices.borrow_parents_stderr()
    build = Build(InstallEngine(engine_address), project)
    hook = re.search(r"(?:build|for_build)_(wheel|editable|sdist)", hook_command or "")
    try:
        declared = build.ask("declared", kind=hook[1] if hook else None)
        add_tools(declared["folders"], ahead=True)
        if hook and declared["backend"]:
            build.supply(build.ask("backend_requirements", kind=hook[1]))
    except BuildError as error:
        notices.send("failure", str(error))
        print(f"fatwood: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # `site` would print any exception, and carry on
    if declared["name"] and re.search(r"\.build_(?:wheel|editable)\(", hook_command or ""):
        notices.send("built", declared["name"])
    sys.meta_path.append(MissingImports(project, build.supply_module))
    after_import("setuptools", lambda setuptools: patch_setuptools(setuptools, build))
    if not {"test", "pytest"} & set(sys.argv):  # those run the project's tests in this process
        after_import("torch", lambda torch: pretend_gpu(torch, build.engine, trial))
        # Walking torch's objects, during its import and again at the exit, takes a third of such a process's time.
        gc.set_threshold(500_000)
        after_import("torch", lambda torch: gc.freeze())
