"""Gives pip's isolated builds the hook, and a stand-in wheel where they ask for torch.

pip fills a build's environment by running another pip, which gets the hook as well.
"""

from __future__ import annotations

import importlib
import inspect
import os
import pathlib
import tempfile
from typing import Any, Iterable

from ... import notices
from ...isolated.pip_build import SITE_VARIABLE
from ...watch import ENGINE_VARIABLE
from ..stand_ins import write_stand_in
from .api import internal

_BOOT = str(pathlib.Path(os.path.abspath(__file__)).parents[2] / "boot")


def hook_isolated_builds(engine_address: str) -> None:
    module = internal("build_env")
    for value in vars(module).values():
        if isinstance(value, type) and issubclass(value, module.BuildEnvironment) and "NoOp" not in value.__name__:
            _patch(value, engine_address)


def _patch(environment_class: Any, engine_address: str) -> None:
    own = dict(vars(environment_class))

    def enter(environment: Any) -> Any:
        """Add the hook to PYTHONPATH, which pip has just replaced and restores on leaving."""
        result = own["__enter__"](environment)
        os.environ[SITE_VARIABLE] = os.environ.get("PYTHONPATH", "")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_BOOT, os.environ.get("PYTHONPATH")]))
        os.environ[ENGINE_VARIABLE] = engine_address
        return result

    def check_requirements(environment: Any, reqs: Iterable[str]) -> Any:
        return own["check_requirements"](environment, _without_pins(reqs))

    def install_requirements(*arguments: Any, **keywords: Any) -> Any:
        call = inspect.signature(own["install_requirements"]).bind(*arguments, **keywords)
        call.arguments["requirements"] = _without_pins(call.arguments["requirements"])
        notices.update_state(for_build=True)
        try:
            return own["install_requirements"](*call.args, **call.kwargs)
        finally:
            notices.update_state(for_build=False)

    replacements = {
        "__enter__": enter,
        "check_requirements": check_requirements,
        "install_requirements": install_requirements,
    }
    for name, function in replacements.items():
        if name in own:
            setattr(environment_class, name, function)


def _without_pins(requirements: Iterable[str]) -> list[str]:
    """Remove the versions from requirements on the lent packages, since a build always gets the environment's."""
    versions = _lent_versions()
    parser = importlib.import_module("pip._vendor.packaging.requirements")
    result = []
    for text in requirements:
        try:
            item = parser.Requirement(text)
        except parser.InvalidRequirement:  # pip will report it.
            item = None
        name = item.name.lower() if item else ""
        if item is None or name not in versions or (item.marker and not item.marker.evaluate({"extra": ""})):
            result.append(text)
            continue
        if item.url or not item.specifier.contains(versions[name], prereleases=True):
            asked = f"{name} from a URL" if item.url else f"{name}{item.specifier}"
            notices.show(f"fatwood: the build asks for {asked}, and gets your {name} {versions[name]}", "once")
        result.append(name)
    return result


def offer_stand_ins(finder: Any) -> None:
    """In the pip that fills a build's environment, make the stand-in the only release of each lent package."""
    versions, find = _lent_versions(), finder.find_all_candidates

    def find_all_candidates(project_name: str) -> Any:
        name = project_name.lower()
        if name not in versions:
            return find(project_name)
        wheel = write_stand_in(tempfile.mkdtemp(dir=notices.state()["folder"]), name, versions[name])
        link = internal("models.link").Link(pathlib.Path(wheel).as_uri())
        return [internal("models.candidate").InstallationCandidate(name, versions[name], link)]

    finder.find_all_candidates = find_all_candidates


def _lent_versions() -> dict[str, str]:
    lender = notices.state().get("lender")
    return dict(lender["versions"]) if lender else {}
