"""Readies a Python that is about to run setup.py or a build backend. A build without torch is left as it is."""

from __future__ import annotations

import atexit
import gc
import os
import shutil
import sys
import tempfile
import time
from typing import Any

from .. import notices
from ..client import BuildError
from .detect import BuildCall
from .engine import InstallEngine
from .facts import builds_against_torch, environment_facts, installed_torch, project_name
from .import_system import after_import
from .lending import TorchLoan, lend_torch
from .missing_imports import MissingImports
from .setuptools import patch_setuptools
from .simulated_gpu import pretend_gpu
from .tools import add_tools
from .trial import Trial


class Build:
    def __init__(
        self, engine: InstallEngine, project: str, loan: TorchLoan, trial: Trial, under_unknown_uv: bool
    ) -> None:
        self.under_unknown_uv = under_unknown_uv
        self.started = time.time()
        self._engine = engine
        self.project = project
        self._loan = loan
        self._trial = trial
        self._declares_torch = builds_against_torch(project)
        self._scratch: str | None = notices.state().get("folder")

    def is_for_torch(self) -> bool:
        return self._declares_torch or "torch" in sys.modules

    def ask(self, topic: str, **details: Any) -> Any:
        facts = environment_facts()
        lender = self._loan.lender()
        if lender:
            facts.update(lender=lender, torch={"version": lender["versions"]["torch"], "folder": lender["folder"]})
        return self._engine.about(topic, environment=facts, project=self.project, **details)

    def try_to_ask(self, topic: str, otherwise: Any, **details: Any) -> Any:
        """For what the build may well do without."""
        try:
            return self.ask(topic, **details)
        except BuildError as error:
            notices.show(f"fatwood: {error}", "once")
            return otherwise

    def unknown_uv(self) -> dict[str, Any]:
        """Return what a uv that fatwood had started would have told its builds."""
        try:
            return dict(self._engine.about("unknown_uv", process=os.getpid()))
        except BuildError as error:
            notices.show(f"fatwood: {error}", "once")
            return {}

    def supply_declared(self, kind: str | None) -> None:
        """Supply what isolation would have, in a build that has none."""
        declared = self.try_to_ask(
            "declared", {"folders": [], "backend": None}, kind=kind, scratch=self._tools_folder()
        )
        add_tools(declared["folders"], ahead=True)
        if kind and declared["backend"]:
            self.supply(self.ask("backend_requirements", kind=kind))

    def supply(self, requirements: list[str]) -> None:
        if requirements:
            add_tools(self.ask("supply", requirements=requirements, scratch=self._tools_folder()), ahead=True)

    def supply_module(self, module: str) -> Any:
        """Return the module's spec if it is lent, and otherwise whether the module path now has more."""
        if module != "torch" and not self.is_for_torch():
            return False
        if module == "numpy":  # torch imports the environment's, so the order of the two imports makes no difference
            spec = self._loan.lend(module)
            if spec:
                return spec
        try:
            folders = self.ask("supply_module", module=module, scratch=self._tools_folder())
        except BuildError as error:
            notices.send("failure", str(error))
            raise ModuleNotFoundError(f"No module named {module!r}. {error}", name=module) from None
        add_tools(folders, ahead=False)
        return bool(folders)

    def _tools_folder(self) -> str:
        """Return a folder that lasts as long as the installer's command, or else as long as this build."""
        if self._scratch is None or not os.path.isdir(self._scratch):
            folder, owner = tempfile.mkdtemp(prefix="fatwood-"), os.getpid()

            def remove() -> None:
                if os.getpid() == owner:  # after a failed trial, the parent still needs it
                    shutil.rmtree(folder, ignore_errors=True)

            atexit.register(remove)
            self._trial.before_exit.append(remove)
            self._scratch = folder
        return self._scratch


def begin_build(engine_address: str, call: BuildCall) -> None:
    trial = Trial()
    under_unknown_uv = not notices.state() and call.hook is not None and sys.argv[0] == "-c"
    if under_unknown_uv:
        notices.borrow_parents_stderr()
    engine, loan = InstallEngine(engine_address), lend_torch(engine_address, under_unknown_uv)
    build = Build(engine, call.project, loan, trial, under_unknown_uv)
    if build.is_for_torch() and not loan.lender() and installed_torch():
        build.supply_declared(call.hook.rpartition("_")[2] if call.hook else None)
    name = project_name(call.project) if call.hook in ("build_wheel", "build_editable") else None
    if name:
        notices.send("built", name)
    sys.meta_path.append(MissingImports(call.project, build.supply_module))
    after_import("setuptools", lambda setuptools: patch_setuptools(setuptools, build))
    after_import("torch", lambda torch: notices.send("imported torch", os.path.realpath(call.project)))
    if not under_unknown_uv:
        after_import("torch", _name_a_fetched_torch)
    if not {"test", "pytest"} & set(sys.argv):  # those run the project's tests in this process
        after_import("torch", lambda torch: pretend_gpu(torch, engine, trial))
        if build.is_for_torch():
            # Walking torch's objects, during its import and again at the exit, takes a third of such a process's time.
            gc.set_threshold(500_000)
            after_import("torch", lambda torch: gc.freeze())


def _name_a_fetched_torch(torch: Any) -> None:
    known = notices.state()
    if "lender" in known and known["lender"] is None:
        notices.show(
            f"fatwood: the environment has no torch to lend, so the build uses torch {torch.__version__}, which the "
            "installer fetched for it. The result may load with no other torch.",
            "once",
        )
