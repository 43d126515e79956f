"""`fatwood cache` shows, prunes or clears the stored builds. `fatwood toolchain` manages the toolchains."""

from __future__ import annotations

import argparse
import os
import stat
from collections.abc import Iterable

from fatwood.cache import upkeep
from fatwood.cache.store import Store
from fatwood.cli.table import print_columns
from fatwood.execute.scratch import sweep
from fatwood.util import privacy, settings
from fatwood.util.errors import FatwoodError

# `fatwood cache info` has a line for each of these folders of the cache.
_LABELS = {
    "files": "libraries, objects and precompiled headers",
    "entries": "records of what they were made from",
    "headers": "indexes of torch's headers",
    "repairs": "records of repairs, for `fatwood patch`",
    "logs": "logs of failed builds",
}
_OTHER_LABEL = "locks and unfinished files"
_SECONDS_PER_DAY = 24 * 3600


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    actions.add_parser("info", help="show where the cache is, and what it holds").set_defaults(action=_info)
    prune = actions.add_parser("prune", help="remove leftovers, and the least recently used files over the limit")
    prune.add_argument("--size", type=_parse_size, help="the limit, such as 500M, in place of FATWOOD_CACHE_SIZE")
    prune.add_argument("--days", type=_parse_days, help="also remove what has not been used for this many days")
    prune.set_defaults(action=_prune)
    clear = actions.add_parser("clear", help="remove every stored build; toolchains stay")
    clear.set_defaults(action=_prune, size=0, days=0)


def _parse_size(text: str) -> int:
    try:
        return settings.parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parse_days(text: str) -> float:
    if not (text.isascii() and text.replace(".", "", 1).isdecimal()):
        raise argparse.ArgumentTypeError("it must be a number of days, such as 30")
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    store = Store()
    cache = store.folder.parent
    if os.path.exists(cache) and not (cache.is_dir() and os.access(cache, os.R_OK | os.X_OK)):
        raise FatwoodError(f"{cache} is not a folder that this user can read: set FATWOOD_CACHE_DIR to one that is.")
    arguments.action(store, arguments)
    return 0


def _info(store: Store, arguments: argparse.Namespace) -> None:
    items = upkeep.items(store.folder)
    rows = [
        ("folder", str(store.folder.parent)),
        ("access", _describe_access(store)),
        ("size", f"{_format_size(_total_size(items))} of at most {_format_size(settings.CACHE_SIZE.get())}"),
    ]
    for label in (*_LABELS.values(), _OTHER_LABEL):
        if of_kind := [item for item in items if _LABELS.get(item.kind, _OTHER_LABEL) == label]:
            rows.append(("", f"{_format_size(_total_size(of_kind)):>10} {len(of_kind):>6}  {label}"))
    print_columns([*rows, ("not counted", "toolchains (see `fatwood toolchain list`)")])


def _describe_access(store: Store) -> str:
    cache = store.folder.parent
    if not cache.exists():
        return "not made yet"
    if not os.access(store.folder if store.folder.exists() else cache, os.W_OK):
        return "read-only"
    if privacy.is_private(cache):
        return "only this user can write it"
    others = "every user" if cache.stat().st_mode & stat.S_IWOTH else "other users"
    return f"shared: {others} can write it, and so choose the code that is loaded from it"


def _prune(store: Store, arguments: argparse.Namespace) -> None:
    limit = settings.CACHE_SIZE.get() if arguments.size is None else arguments.size
    removal = upkeep.prune(store.folder, limit, unused_for=arguments.days and arguments.days * _SECONDS_PER_DAY)
    sweep()
    print(f"removed {_format_size(_total_size(removal.removed))}; {_format_size(removal.size)} left")
    if refused := removal.refused:
        raise FatwoodError(f"this user can't remove {len(refused)} of the files, such as {refused[0].path}.")


def _total_size(items: Iterable[upkeep.Item]) -> int:
    return sum(item.size for item in items)


def _format_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size} B"
