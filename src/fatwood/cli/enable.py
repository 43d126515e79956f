"""`fatwood enable` makes one environment build with fatwood from now on."""

from __future__ import annotations

import argparse

from fatwood.commands.activate import enable_environment
from fatwood.toolchain.discover.python import find_python
from fatwood.util import console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", help="the Python of the environment")


def run(arguments: argparse.Namespace) -> int:
    python = find_python(arguments.python)
    file = enable_environment(python)
    console.say(f"{python} now builds with fatwood, through {file}; `fatwood disable` undoes it")
    return 0
