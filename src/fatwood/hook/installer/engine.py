"""The engine, as installers and their builds ask it."""

from __future__ import annotations

from typing import Any

from ..client import Engine


class InstallEngine(Engine):
    def _is_here(self) -> bool:
        """Always a process of its own: its imports must not fix which versions the build gets."""
        return False

    def about(self, topic: str, **details: Any) -> Any:
        """`fatwood.commands.install.topics` has the topics."""
        return self.ask("install", target=None, topic=topic, **details)
