"""What the hook may ask from within an installer or one of its builds."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fatwood.commands.install import gpus, lending, outcome, supply, uv_target
from fatwood.commands.install.environment import Environment

_TOPICS: dict[str, Callable[..., Any]] = {
    "declared": supply.declared,
    "backend_requirements": supply.backend_requirements,
    "supply": supply.supply,
    "supply_module": supply.supply_module,
    "unpin": supply.unpin,
    "respell": supply.respell,
    "lender": uv_target.lender,
    "unknown_uv": uv_target.unknown_uv,
    "torchs_modules": lending.torchs_modules,
    "gpus": gpus.pretended_gpus,
    "report": outcome.report,
    "last_words": outcome.last_words,
}


def answer(topic: str, **details: Any) -> Any:
    if "environment" in details:
        details |= {"environment": Environment(**details["environment"]), "project": Path(details["project"])}
    return _TOPICS[topic](**details)
