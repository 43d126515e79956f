"""Remembers the repairs that a source needed, so that its failing compiles are paid for once.

A verdict is found by the source's flags and by the text of all its files, and holds only while everything that the
repaired compile read is unchanged. After any edit, the source is first compiled as it is written.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from fatwood.cache.fingerprint import own_digest
from fatwood.cache.inputs import Record
from fatwood.cache.sealed import digest_of
from fatwood.cxx.edits import Edit
from fatwood.engine.order import identity
from fatwood.engine.prepare import Prepared
from fatwood.engine.workshop import Workshop
from fatwood.engine.wrappers import wrappers_digest
from fatwood.repair.model import Place, Repair, Unit
from fatwood.source.closure import Closure

_ROOT = "\0"  # stands for the project's folder, which may move


class Verdicts:
    def __init__(self, prepared: Prepared, unit: Unit, closure: Closure, workshop: Workshop) -> None:
        """`unit` is the source as it is written."""
        self.unit = unit
        self._prepared = prepared
        self._closure = closure
        self._workshop = workshop
        self._root = prepared.order.root

    @cached_property
    def _key(self) -> str:
        order, unit = self._prepared.order, self.unit
        source = [self._root.relative(unit.source), unit.language, self._root.relative_flags(unit.flags)]
        tools = [own_digest(), identity(self._prepared.toolchain), order.variables, order.target.torch.version]
        wrappers = wrappers_digest(order, self._prepared.toolchain, unit.source)
        return digest_of(["verdict", source, tools, wrappers, self._texts([self._closure])])

    def _texts(self, closures: Iterable[Closure]) -> str:
        files = {path: file.text for closure in closures for path, file in closure.files.items()}
        return digest_of([(self._root.relative(path), text) for path, text in files.items()])

    def look_up(self) -> list[Repair] | None:
        """An empty list says that the source has been examined, and needs no repair."""
        store, root = self._workshop.store, self._root
        for variant, entry in store.entries(self._key):
            if self._prepared.order.outdated(entry):
                continue
            has_same_siblings = not entry["siblings"] or entry["siblings"] == self._texts(self._prepared.closures)
            if has_same_siblings and self._workshop.inputs.difference(entry["inputs"], root) is None:
                store.mark_used(self._key, variant)
                return [_with_paths(_parse(fields), _ROOT, root.path) for fields in entry["repairs"]]
        return None

    def store(self, repairs: Sequence[Repair], inputs: Record) -> None:
        entry = {
            "repairs": [asdict(_with_paths(repair, self._root.path, _ROOT)) for repair in repairs],
            "siblings": any(repair.reads_siblings for repair in repairs) and self._texts(self._prepared.closures),
            "inputs": inputs,
        }
        variant = digest_of([entry["siblings"], [state[0] for state in inputs["files"].values()]])[:16]
        self._workshop.store.put(self._key, variant, entry)


def _parse(fields: dict[str, Any]) -> Repair:
    plain: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    places, edits = (Place(*row) for row in fields["places"]), (Edit(*row) for row in fields["edits"])
    return replace(Repair(**plain), places=tuple(places), edits=tuple(edits))


def _with_paths(repair: Repair, old: str | None, new: str | None) -> Repair:
    def moved(text: str) -> str:
        return text.replace(old, new) if old and new else text

    return replace(
        repair,
        places=tuple(place._replace(path=moved(place.path)) for place in repair.places),
        edits=tuple(edit._replace(path=moved(edit.path)) for edit in repair.edits),
        flags=repair.flags and tuple(map(moved, repair.flags)),
    )
