"""`fatwood run COMMAND...`"""

from __future__ import annotations

import argparse

from fatwood.commands.run import run_command
from fatwood.util import settings
from fatwood.util.errors import UsageError


def add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="also build the plain way, and compare the two")
    parser.add_argument("--fresh", action="store_true", help="compile every file again, whatever the cache holds")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="show how each file was compiled, and why")
    add_build_options(parser)
    parser.add_argument(
        "--toolchain", action="store_true", help="install the toolchain first and export it, for CMake and Makefiles"
    )
    parser.add_argument("--python", help="with --toolchain: the Python whose torch it must fit")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the command and its arguments")


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        raise UsageError("run needs a command, as in `fatwood run python demo.py`.")
    switches = {
        settings.VERBOSE.name: arguments.verbose,
        settings.CHECK.name: arguments.check,
        settings.FRESH.name: arguments.fresh,
    }
    variables = {name: "1" for name, chosen in switches.items() if chosen}
    return run_command(command, variables, arguments.toolchain, arguments.python, arguments.ignores_sigchld)
