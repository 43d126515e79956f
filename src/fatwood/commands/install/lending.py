"""Lists the modules that come with torch, which a build that asks for torch may count on."""

from __future__ import annotations

import importlib.metadata
from typing import Any

from packaging.utils import canonicalize_name

from fatwood.commands.install.project import parse_requirements


def torch_dependencies(lender: dict[str, Any]) -> list[str]:
    """Return the top-level modules of all that the lent packages require, at any depth."""
    modules: set[str] = set()
    pending, seen = list(lender["versions"]), set(lender["versions"])
    while pending:
        distribution = next(iter(importlib.metadata.distributions(name=pending.pop(), path=lender["path"])), None)
        if distribution is None:
            continue
        records = (distribution.read_text("RECORD") or "").splitlines()
        modules.update(line.partition(",")[0].partition("/")[0].partition(".")[0] for line in records)
        for item in parse_requirements(distribution.requires or ()):
            name = canonicalize_name(item.name)
            if name not in seen and "extra" not in str(item.marker):
                seen.add(name)
                pending.append(name)
    return sorted(filter(str.isidentifier, modules))
