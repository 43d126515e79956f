"""`fatwood disable` undoes `fatwood enable`."""

from __future__ import annotations

import argparse

from fatwood.cli.enable import configure
from fatwood.commands.activate import disable_environment
from fatwood.toolchain.discover.python import find_python
from fatwood.util import console

__all__ = ["configure", "run"]


def run(arguments: argparse.Namespace) -> int:
    python = find_python(arguments.python)
    file = disable_environment(python)
    console.say(f"{python} builds with torch's builder again" if file else f"fatwood was not enabled for {python}")
    return 0
