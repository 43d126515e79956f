"""Precompiled headers, shared between projects and made only once they have been missed.

Making one costs about as much as three compiles save. So a first build only leaves a mark in the cache, unless it has
enough files of its own to gain by it.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fatwood.cache.fingerprint import whole_digest
from fatwood.cache.inputs import ChangedMeanwhile, Inputs, Record
from fatwood.cache.roots import Root
from fatwood.cache.sealed import digest_of
from fatwood.cache.store import Entry, Store
from fatwood.engine.definitions import IN_SECTIONS, used_part
from fatwood.engine.prepare import Prepared
from fatwood.engine.wishes import Wish
from fatwood.execute.runner import Runner
from fatwood.files import publish, write_texts
from fatwood.plan import divide
from fatwood.plan.gnu import FEW_COLLECTIONS
from fatwood.plan.model import Read, Staged
from fatwood.plan.precompiled import Precompiled
from fatwood.plan.stage import ahead_of
from fatwood.request import Flags
from fatwood.source.opening import MACRO_NAME

_MEMORY = 2 << 30
_FEWEST_USERS = 4
_ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))
_TEXT, _COMPILED, _DECLARING, _DEFINITIONS = "precompiled.h", "precompiled.h.gch", "declaring", "definitions.o"


class Header(NamedTuple):
    folder: str
    inputs: Record  # the compiler lists none of these for a file that uses it
    names: list[str]  # the same files, as they are included
    is_divided: bool
    mentioned: frozenset[str]  # what looks like a macro, anywhere in them
    defined: frozenset[str]

    @property
    def definitions(self) -> str | None:
        """The object with the functions that it only declares."""
        return os.path.join(self.folder, _DEFINITIONS) if self.is_divided else None

    def used_by(self, flags: Flags, torch_include: str) -> Flags:
        """gcc finds the compiled form beside the text."""
        flags = ahead_of(torch_include, [os.path.join(self.folder, _DECLARING)] * self.is_divided, flags)
        return ("-include", os.path.join(self.folder, _TEXT), *flags)


class Headers:
    def __init__(self, store: Store, inputs: Inputs, runner: Runner, new_folder: Callable[[], str]) -> None:
        self._store = store
        self._inputs = inputs
        self._runner = runner
        self._new_folder = new_folder
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._ready: dict[str, Header | None] = {}
        self._missed: set[str] = set()
        self._in_demand: set[str] = set()  # enough of this build's later files will use it

    def expect(self, wishes: Iterable[Wish]) -> None:
        """Files that are too few for the header that they want count towards the next lesser one."""
        waiting = Counter(tuple(wish.headers) for wish in wishes)
        while waiting:
            keys = max(waiting, key=len)
            users = waiting.pop(keys)
            if users >= _FEWEST_USERS:
                self._in_demand.add(keys[0])
            elif keys[1:] and not any(self._store.entries(keys[0])):
                waiting[keys[1:]] += users

    def get(self, wish: Wish, generated: Collection[str]) -> Header | None:
        """`generated` are the paths of the files that will be written for the compile."""
        header = next(filter(None, (self._stored_or_made(key, wish) for key in wish.headers)), None)
        if not header or not wish.opening.may_follow(header.mentioned, header.defined):
            return None
        # The project may have a header of its own in place of one that is in there.
        tops = {name.partition(os.sep)[0] for name in header.names}
        for folder in wish.further_folders:
            own = {path[len(folder) + 1 :] for path in generated if path.startswith(folder + os.sep)}
            present = tops.intersection(os.listdir(folder) if os.path.isdir(folder) else ())
            rivals = (name for name in header.names if name.partition(os.sep)[0] in present)
            if own.intersection(header.names) or any(os.path.isfile(os.path.join(folder, name)) for name in rivals):
                return None
        return header

    def _stored_or_made(self, key: str, wish: Wish) -> Header | None:
        is_wanted = key == next(iter(wish.headers))
        with self._locks[key]:
            if key not in self._ready:
                folder = self._new_folder()
                publish(Path(folder, _TEXT), wish.headers[key].text.encode())
                if found := None if key in self._missed else self._stored(key, folder):
                    self._ready[key] = found
                elif key in self._in_demand or (is_wanted and self._missed_before(key, os.path.join(folder, _TEXT))):
                    self._ready[key] = self._make(key, wish.headers[key], folder, wish.maker)
            return self._ready.get(key)

    def _stored(self, key: str, folder: str) -> Header | None:
        for variant, entry in self._store.entries(key):
            files = {_COMPILED: entry["digest"], **({_DEFINITIONS: entry["definitions"]} if entry["declaring"] else {})}
            if self._inputs.difference(entry["inputs"], Root(None)) is None and all(
                self._store.link_out(digest, Path(folder, name)) for name, digest in files.items()
            ):
                self._store.mark_used(key, variant)
                write_texts(_within(os.path.join(folder, _DECLARING), entry["declaring"]))
                macros = map(frozenset, entry["macros"])
                return Header(folder, entry["inputs"], entry["names"], bool(entry["declaring"]), *macros)
        return None

    def _missed_before(self, key: str, path: str) -> bool:
        """By another build. If not, this one leaves its mark."""
        if key in self._missed:
            return False
        self._missed.add(key)
        mark = digest_of(["missed", key])
        if any(self._store.entries(mark)):
            return True
        self._store.put(mark, "missed", {"digest": whole_digest(path)}, path)
        return False

    def _make(self, key: str, wanted: Precompiled, folder: str, prepared: Prepared) -> Header | None:
        include_dir, text = prepared.order.target.torch.include_dir, os.path.join(folder, _TEXT)
        declaring, defining = divide.parts(include_dir, wanted.divided)
        write_texts(_within(os.path.join(folder, _DECLARING), declaring))
        flags = ahead_of(include_dir, [os.path.join(folder, _DECLARING)] * bool(declaring), wanted.flags)
        with ThreadPoolExecutor(1) as beside:
            defined = beside.submit(self._define, wanted, defining, folder, prepared) if defining else None
            read = self._compile(Staged(text, "c++", (*flags, "-x", "c++-header"), folder), _COMPILED, prepared)
        if defined and not (defined.result() and read):
            return self._make(key, wanted._replace(divided=()), folder, prepared)
        if read is None:
            return None
        files = [file for file in read.files if not file.startswith(folder)]
        files += [os.path.join(include_dir, name) for name in declaring]
        search = [place for place in read.search if not place.startswith(folder)]
        prefixes = [place + os.sep for place in search]
        names = sorted({file[len(prefix) :] for file in files for prefix in prefixes if file.startswith(prefix)})
        with contextlib.suppress(ChangedMeanwhile):
            inputs = self._inputs.record([*files, *prepared.toolchain.host.programs], search, (), Root(None))
            macros = _macros_in(files)
            header = Header(folder, inputs, names, bool(declaring), *map(frozenset, macros))
            entry: Entry = {"inputs": inputs, "names": names, "declaring": declaring, "macros": macros}
            if header.definitions:
                entry["definitions"] = whole_digest(header.definitions)
                self._store.put(digest_of([key]), "object", {"digest": entry["definitions"]}, header.definitions)
            compiled = os.path.join(folder, _COMPILED)
            self._store.put(key, "header", {**entry, "digest": whole_digest(compiled)}, compiled)
            return header
        return None

    def _define(self, wanted: Precompiled, defining: dict[str, str], folder: str, prepared: Prepared) -> bool:
        """Makes the object of definitions, and tries whether the linker can take a part of it."""
        own = os.path.join(folder, "defining")
        source = os.path.join(own, "definitions.cpp")
        flags = (*ahead_of(prepared.order.target.torch.include_dir, [own], wanted.flags), *IN_SECTIONS)
        files = {**_within(own, defining), source: "".join(f"#include <{name}>\n" for name in wanted.defined_by)}
        read = self._compile(Staged(source, "c++", flags, own, files), _DEFINITIONS, prepared)
        if read is None or not all(os.path.join(own, name) in read.files for name in wanted.defined_by):
            return False
        whole = shutil.move(os.path.join(own, _DEFINITIONS), os.path.join(folder, _DEFINITIONS))
        trial = used_part(whole, None, prepared.toolchain.host, os.path.join(own, "trial.o"))
        return trial is not None and self._runner.run(trial, folder, _MEMORY).status == 0

    def _compile(self, staged: Staged, name: str, prepared: Prepared) -> Read | None:
        step = prepared.dialect.compile(replace(staged, flags=(*staged.flags, *FEW_COLLECTIONS)), None)
        outcome = self._runner.run(step, prepared.request.directories[0], _MEMORY)
        if outcome.status != 0:
            return None
        os.replace(step.output, os.path.join(staged.folder, name))
        return prepared.dialect.compile_read(step, outcome.printed)


def _macros_in(files: list[str]) -> tuple[list[str], list[str]]:
    text = b"\n".join(Path(file).read_bytes() for file in files)
    words = map(bytes.decode, set(text.translate(_ONLY_WORDS).split()))  # a fifth of the time of a search
    defined = map(bytes.decode, set(re.findall(rb"#[ \t]*(?:define|undef)\s+(\w+)", text)))
    return sorted(filter(MACRO_NAME.fullmatch, words)), sorted(defined)


def _within(folder: str, headers: dict[str, str]) -> dict[str, str]:
    return {os.path.join(folder, name): text for name, text in headers.items()}
