"""`fatwood toolchain` lists, installs or removes toolchains."""

from __future__ import annotations

import argparse

from fatwood.cli.table import candidate_lines, print_columns
from fatwood.commands.toolchain import (
    candidate_rows,
    install_for,
    install_named,
    package_sizes,
    remove_named,
    store_folder,
)
from fatwood.toolchain.discover.python import find_python, probe_python
from fatwood.util import console


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="show every compiler and toolkit here, and what the store holds")
    listing.set_defaults(action=_list)
    install = actions.add_parser("install", help="install what the environment's torch lacks, or the named packages")
    install.add_argument("names", nargs="*", metavar="NAME", help="such as cuda-12.4, gcc-12, curand-12.4, python-3.11")
    install.set_defaults(action=_install)
    for action in (listing, install):
        action.add_argument("--python", metavar="PATH", help="the Python whose torch the toolchain must fit")
    remove = actions.add_parser("remove", help="delete packages from the store")
    which = remove.add_mutually_exclusive_group(required=True)
    which.add_argument("names", nargs="*", metavar="NAME", default=[], help="as `list` shows them")
    which.add_argument("--all", action="store_true", help="every package")
    remove.set_defaults(action=_remove)


def run(arguments: argparse.Namespace) -> int:
    arguments.action(arguments)
    return 0


def _list(arguments: argparse.Namespace) -> None:
    print_columns(candidate_lines(candidate_rows(probe_python(find_python(arguments.python)))))
    packages = [(f"  {package}", f"{size / 1e6:6.1f} MB") for package, size in package_sizes()]
    print()
    print_columns([("store", str(store_folder()))])
    print_columns(packages or [("  empty", "")])


def _install(arguments: argparse.Namespace) -> None:
    if arguments.names:
        install_named(arguments.names, arguments.python)
        return
    toolchain = install_for(probe_python(find_python(arguments.python)).require_torch())
    for sentence in (*toolchain.passed_over, *toolchain.warnings):
        console.say(sentence)
    console.say(f"ready: {', '.join(str(part) for part in (toolchain.cuda, toolchain.host) if part)}")


def _remove(arguments: argparse.Namespace) -> None:
    remove_named(None if arguments.all else arguments.names)
