"""Connects an installer or one of its builds to the engine."""

from __future__ import annotations

from typing import Any

from ..client import Engine


class InstallEngine(Engine):
    def _can_run_in_process(self) -> bool:
        """Return False, because the engine's imports must not decide which versions of packages the build gets."""
        return False

    def ask_about(self, topic: str, **details: Any) -> Any:
        """Return the engine's answer on one of the topics in `fatwood.commands.install.topics`."""
        return self.ask("install", target=None, topic=topic, **details)
