import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fatwood import interpreter, toolchain
from fatwood.plan.stage import closure_of
from fatwood.repair import rules
from fatwood.repair.model import Site, Unit
from fatwood.source.closure import Reader
from fatwood.cxx.edits import edited
from fatwood.toolchain.model import Needs

FLAGS = ("-std=c++20", "-gencode=arch=compute_90,code=sm_90")


@pytest.fixture(scope="session")
def machine(shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FATWOOD_CACHE_DIR", str(shared_cache))
        target = interpreter.describe(sys.executable).require_torch()
        return target, toolchain.provide(Needs(target, cuda=True))


@pytest.fixture(scope="session")
def repair(machine, tmp_path_factory):
    """Runs the rules on one source, with this torch and toolkit. Gives the notes, the edited text and the unit.

    `headers` make up another torch, in place of this one.
    """

    def run(text, name="a.cu", flags=FLAGS, beside=None, headers=None):
        target, tools = machine
        folder = tmp_path_factory.mktemp("rules")
        made_up = {f"torch/include/{path}": content for path, content in (headers or {}).items()}
        for path, content in {f"project/{name}": text, **made_up, **(beside or {})}.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(content, "utf-8")
        if headers:
            target = replace(target, torch=replace(target.torch, root=str(folder / "torch")))
        flags = tuple(flag.replace("$ROOT", str(folder)) for flag in flags)
        unit = Unit(str(folder / "project" / name), "cuda" if name.endswith(".cu") else "c++", flags)
        closure = closure_of(Reader([target.torch.include_dir]), unit.source, unit.flags)
        unit, repairs = rules.repaired(Site(unit, closure, (closure,), target, tools))
        return rules.summary(repairs), edited(text, unit.edits), unit

    return run
