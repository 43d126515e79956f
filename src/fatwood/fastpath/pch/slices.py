"""Finds, cuts and stores the slices of a preamble: its slim text for some demand, ready for any file that asks no more."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypedDict

from fatwood.cache.checksums import digest_of
from fatwood.cache.fingerprint import fatwood_digest, file_digest
from fatwood.cache.manifests import FileEntry
from fatwood.compilers.nvcc_passes import Pass
from fatwood.cxx.lookup import SymbolTable
from fatwood.cxx.tokens import words_in
from fatwood.fastpath.context import FastPathContext
from fatwood.fastpath.pch.demand import Demand, Vocabulary, demand_of, demand_of_code
from fatwood.fastpath.pch.divide import divided
from fatwood.fastpath.pch.preambles import Preamble
from fatwood.fastpath.preprocess import Preprocessed
from fatwood.fastpath.slim.reach import Reach
from fatwood.fastpath.slim.text import Slim
from fatwood.util.files import publish


class SliceFacts(TypedDict, total=False):
    """What a file that uses a slice must know about it, apart from its text."""

    variables: dict[str, bool | None]  # A host half's device variables, as `HostHalf.variables` describes them.
    names: list[str]  # The names by which a device half may affect the code after it.


# Given a symbol table and a demand on it, this returns the slim text and the facts about that text.
Cut = Callable[[SymbolTable, Demand], tuple[Slim, SliceFacts]]


class _SliceEntry(FileEntry):
    demand: list[str]
    facts: SliceFacts


class SliceTexts(NamedTuple):
    declaring: str  # This is the slice's text, in which long functions may only be declared.
    defining: str | None  # This text defines those functions, if there are any.


class Slice(NamedTuple):
    digest: str
    facts: SliceFacts
    path: str

    def texts(self) -> SliceTexts:
        return SliceTexts(*json.loads(Path(self.path).read_bytes()))


class Slices:
    """This finds the slices for one pass, in which only the project's and the system's code follow the preamble."""

    def __init__(
        self,
        context: FastPathContext,
        preprocessed: Preprocessed,
        which: Pass | None,
        preamble: Preamble,
        is_device: bool,
    ) -> None:
        self._context = context
        self._preprocessed = preprocessed
        self._which = which
        self._preamble = preamble
        self._is_device = is_device
        self._table: SymbolTable | None = None
        *names, opaque_words = self._stored_vocabulary()
        self._vocabulary = Vocabulary(*map(frozenset, names))
        self.rest = preprocessed.table_after_preamble(which)  # The table of the code after the preamble.
        self.rest.opaque_words |= frozenset(opaque_words)

    @classmethod
    def of(
        cls, context: FastPathContext, preprocessed: Preprocessed, which: Pass | None, is_device: bool = False
    ) -> Slices | None:
        preamble = preprocessed.sole_preamble(which, allows_system=not is_device)
        return cls(context, preprocessed, which, preamble, is_device) if preamble else None

    def _whole_table(self) -> SymbolTable:
        if self._table is None:
            self._table = self._preprocessed.table_of(self._preamble.files, self._which, self._is_device)
        return self._table

    def _read_vocabulary(self) -> list[list[str]]:
        table, operators = self._whole_table(), self._context.shared.operators
        deferred = words_in("".join(text for path, text in self._preamble.files if operators.key_of(path)))
        return [*map(sorted, Vocabulary.of(table, deferred)), sorted(table.opaque_words)]

    def _stored_vocabulary(self) -> list[list[str]]:
        """Return the fields of the preamble's vocabulary and then its opaque words, from the cache if it has them."""
        context = self._context
        key = digest_of(["vocabulary", fatwood_digest(), self._preamble.digest, self._is_device])
        with context.locks[key]:
            path = Path(context.scratch.new_folder(), "vocabulary")
            entries = context.store.entries(key, FileEntry)
            if not any(context.store.link_out(entry["digest"], path) for _, entry in entries):
                publish(path, json.dumps(self._read_vocabulary()).encode())
                context.store.put(key, "vocabulary", FileEntry(digest=file_digest(path) or ""), str(path))
            found: list[list[str]] = json.loads(path.read_bytes())
            return found

    def get(self, reach: Reach, code: str, kind: object, common: str, cut: Cut) -> Slice | None:
        """Return a slice for the rest of the source, whose reach is given. `kind` tells this way of cutting from others."""
        demand = demand_of(reach, self._vocabulary, code)
        if demand is None:
            return None
        context, key = self._context, digest_of(["slice", fatwood_digest(), self._preamble.digest, kind])
        with context.locks[key]:
            path = Path(context.scratch.new_folder(), "slice")
            smallest_first = sorted(context.store.entries(key, _SliceEntry), key=lambda item: len(item[1]["demand"]))
            for variant, entry in smallest_first:
                if demand.issubset(entry["demand"]) and context.store.link_out(entry["digest"], path):
                    context.store.mark_used(key, variant)
                    return Slice(entry["digest"], entry["facts"], str(path))
            # A host's slice is precompiled, which pays only if it is used again. A preamble shows that one will be.
            is_first = not any(context.store.entries(key, _SliceEntry))
            cuts_at_once = is_first or self._is_device
            wanted = demand if cuts_at_once else context.shared.misses.record(key, context.source, demand)
            if wanted is None:
                return None
            wanted |= demand_of_code(common, self._vocabulary, demand)
            slim, facts = cut(self._whole_table(), wanted)
            publish(path, json.dumps((slim.text(), None) if self._is_device else divided(slim)).encode())
            digest = file_digest(path) or ""
            entry = _SliceEntry(digest=digest, demand=sorted(wanted), facts=facts)
            context.store.put(key, digest_of(entry)[:16], entry, os.fspath(path))
            return Slice(digest, facts, str(path))
