"""Finds all that some declarations can reach: by name, by argument-dependent lookup, or as a specialization.

The search runs to a fixed point, and a declaration passes through three steps in it:

- It is requested, with a level and a horizon (see `needs.py`), when a name in kept code may mean it.
- It is kept as far as its conditions allow (see `conditions.py`). If they hold it back, it waits for their classes.
- It is visited whenever its need has grown. The names in it are then looked up, which leads to further requests.

A method of a kept class waits until kept code calls its name. Needs only ever grow, so the search ends.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fatwood.cxx.heads import Kind
from fatwood.cxx.lookup import SymbolTable
from fatwood.cxx.mentions import mentions
from fatwood.cxx.outline import Declaration
from fatwood.cxx.parameters import parameter_names
from fatwood.cxx.unit import END_OF_UNIT, Origin
from fatwood.fastpath.slim.calls import PROJECT_CALLER, Caller
from fatwood.fastpath.slim.conditions import ConditionFinder
from fatwood.fastpath.slim.names import HiddenNames, NameResolver
from fatwood.fastpath.slim.needs import DECLARED, USED, Level, Needs

_WITHOUT_CODE = (Kind.NAMESPACE, Kind.USING_NAMESPACE, Kind.NAMESPACE_ALIAS, Kind.PRAGMA)
_FUNCTION, _CLASS = Kind.FUNCTION, Kind.CLASS
_BASE_HORIZON = (
    END_OF_UNIT - 1
)  # A class names its bases with this horizon, which sees everything but isn't the project's.
# These pragmas may name a function or a variable.
_NAMES_SYMBOL = re.compile(r"weak|redefine_extname|omp|intrinsic|function")


class _Place(NamedTuple):
    """This record says where a declaration or a member stands."""

    top: Declaration  # This is the declaration at namespace scope that it is, or that it is a member of.
    hidden: HiddenNames = HiddenNames()
    in_template: bool = False


class Reach:
    """A reach is the set of a unit's declarations that must stay, each with its level. `add` makes it grow."""

    def __init__(
        self,
        table: SymbolTable,
        loses_body: Callable[[Declaration], bool] | None = None,
        keeps_bodies: bool = False,
        is_uncallable: Callable[[Declaration], bool] | None = None,
    ) -> None:
        """Start with no roots.

        `loses_body` picks the functions that are never more than DECLARED. With `keeps_bodies`, all others that stay
        are USED. `is_uncallable` picks the functions and operators that no code can mean by way of a conversion.
        """
        self.table = table
        self.kept: Needs[Declaration] = Needs()  # This includes the members of classes.
        self.level = self.kept.level
        self._loses_body = loses_body
        self._keeps_bodies = keeps_bodies
        self._conditions = ConditionFinder(table, self.level, is_uncallable)
        # This heap holds the visits that are due. The counter after each rank keeps equal ranks in their order.
        self._due_visits: list[tuple[int, int, Declaration, _Place, Level, int]] = []
        self._count = itertools.count()
        self._bodies_read: Needs[Declaration] = Needs()
        self._held_back: Needs[Declaration] = Needs()  # These are the requests that conditions have held back.
        self._waiting_for_class: dict[Declaration, dict[Declaration, _Place | None]] = defaultdict(dict)
        self._waiting_for_name: dict[str, dict[tuple[Declaration, Declaration], Callable[[], None]]] = defaultdict(dict)
        self._to_retry: dict[Declaration, _Place | None] = {}
        self.names = NameResolver(table, self._request, self._conditions.note_arguments)
        # No visit to an owner will request these, and opaque code may use them.
        for declaration in table.ownerless:
            if not (declaration.head.is_instantiation and "extern" in declaration.head.before):
                self._request(declaration, USED, 0)

    def add(self, roots: Iterable[Declaration], code: str = "") -> Reach:
        """Keep the roots, and all that they and `code` can reach. `code` stands at the end of the global namespace."""
        for root in roots:
            self._keep(root, _Place(root), USED, 0)
        self.names.read(mentions(code), self.names.global_scope, PROJECT_CALLER)
        while self._visit_all() or self._request_called_methods() or self._retry_held_back() or self._finish_lookup():
            pass
        return self

    def retained(self) -> set[Declaration]:
        """Return the declarations and members that the text is to have."""
        found = set(self.kept)
        for using in self.names.empty_usings(found):
            found.remove(using)
        return found

    def _visit_all(self) -> bool:
        """Make the visits that are due, and return whether there were any. Skip those that a greater need has replaced."""
        is_busy = bool(self._due_visits)
        while self._due_visits:
            _, _, declaration, place, level, horizon = heapq.heappop(self._due_visits)
            declared, used = self.kept[declaration]
            is_current = horizon == used if level is USED else used < horizon == declared
            if is_current:
                self._visit(declaration, place, level, horizon)
        return is_busy

    def _request_called_methods(self) -> bool:
        """Request the waiting methods whose names have new calls, and return whether any visit is due."""
        names = self.names.methods.new & self._waiting_for_name.keys()
        self.names.methods.new.clear()
        callbacks = [callback for name in names for callback in self._waiting_for_name[name].values()]
        for callback in callbacks:
            callback()
        return bool(self._due_visits)

    def _retry_held_back(self) -> bool:
        """Repeat the held-back requests whose conditions may now allow more, and return whether any visit is due."""
        if self._conditions.has_loosened():
            self._to_retry.update(item for waiting in self._waiting_for_class.values() for item in waiting.items())
        waiting, self._to_retry = self._to_retry, {}
        for declaration, place in waiting.items():
            for level, horizon in self._held_back.of(declaration):
                self._request(declaration, level, horizon, place)
        return bool(self._due_visits)

    def _finish_lookup(self) -> bool:
        """Do argument-dependent lookup, and return whether any visit is due.

        If that finds nothing new, keep one declaration for each name that would otherwise find none and so not compile.
        """
        self.names.look_up_by_arguments()
        if not self._due_visits:
            for fallback in self.names.unmet_lookups(self.kept):
                self._keep(fallback, _Place(fallback), DECLARED, 0)
        return bool(self._due_visits)

    def _request(self, declaration: Declaration, level: Level, horizon: int, place: _Place | None = None) -> None:
        """Keep a declaration as far as its conditions allow, and try again when they may allow more."""
        allowed, top = level, place.top if place else declaration
        if level > self.level(declaration) and (conditions := self._conditions.of(declaration, top)) is not None:
            is_named = horizon == END_OF_UNIT and (place is None or declaration.is_named_method(""))
            allowed = min(level, self._conditions.allowed(declaration, conditions, is_named))
            if allowed < level:
                if declaration not in self._held_back:
                    for item in self._conditions.classes(conditions):
                        self._waiting_for_class[item][declaration] = place
                self._held_back.add(declaration, level, horizon)
        if allowed:
            self._keep(declaration, place or _Place(declaration), allowed, horizon)

    def _keep(self, declaration: Declaration, place: _Place, level: Level, horizon: int) -> None:
        """Keep a declaration whatever its conditions, and schedule a visit if its need has grown."""
        if self._keeps_bodies:
            level = USED
        if level is USED and self._loses_body and declaration.body and self._loses_body(declaration):
            level = DECLARED
        horizon = max(horizon, self.table.placements[place.top].horizon)
        if self.kept.add(declaration, level, horizon):
            # The greatest need goes first, so that few declarations are visited twice.
            rank = -horizon - level * 2 * END_OF_UNIT
            heapq.heappush(self._due_visits, (rank, next(self._count), declaration, place, level, horizon))

    def _visit(self, declaration: Declaration, place: _Place, level: Level, horizon: int) -> None:
        """Request all that a kept declaration names, its members, and the declarations that are attached to it."""
        head, table, top = declaration.head, self.table, place.top
        kind = head.kind
        if kind in _WITHOUT_CODE:
            if kind is Kind.PRAGMA and _NAMES_SYMBOL.search(declaration.text):
                self.names.read(mentions(declaration.text), self.names.global_scope, PROJECT_CALLER)
            return
        if kind is Kind.OPAQUE:
            self.names.read_opaque(declaration)
            return
        hidden = place.hidden
        if head.templates:
            hidden = HiddenNames(hidden.methods, hidden.types | parameter_names(head.templates))
        _, own_horizon, origin = table.placements[top]
        caller = Caller(level, own_horizon, origin >= Origin.TORCH, place.in_template or head.is_template)
        is_derived = kind is _CLASS and level is USED and ":" in head.after
        self.names.read_head(declaration, top, caller, max(horizon, _BASE_HORIZON) if is_derived else horizon, hidden)
        if kind is _FUNCTION:
            if declaration.body and (level is USED or not declaration.has_separable_body):
                self._visit_body(declaration, top, caller, hidden)
            if declaration is not top and head.templates and head.is_operator:
                self._conditions.note_member_operator(declaration)
        elif kind is _CLASS or kind is Kind.ENUM:
            self.names.note_class(top.namespace, level)
            self._to_retry.update(self._waiting_for_class.get(declaration, ()))
            inner = HiddenNames(hidden.methods | declaration.method_names, hidden.types | declaration.member_types)
            self._visit_class(declaration, _Place(top, inner, caller.is_template), level, horizon)
        for attached in table.attached.get(declaration, ()):
            self._request_attached(attached, declaration, level)

    def _visit_body(self, function: Declaration, top: Declaration, caller: Caller, hidden: HiddenNames) -> None:
        """Read a function's body, once for each level. A method that is defined after its class sees the other methods."""
        if self._bodies_read.add(function, caller.level):
            owner = self.table.owners.get(function)
            if owner and owner.member and len(classes := self.table.definitions(owner)) == 1:
                hidden = HiddenNames(classes[0].method_names, hidden.types)
            self.names.read_body(function, top, caller, hidden)

    def _visit_class(self, declaration: Declaration, place: _Place, level: Level, horizon: int) -> None:
        """Keep or request the members of a class.

        The project's classes keep all their members. In a library's class, an ordinary method waits until its name is
        called, constructors and operators are requested at once, and all that isn't a function is kept.
        """
        head = declaration.head
        keeps_all_members = self.table.unit.is_project(place.top)
        if head.is_instantiation and "extern" not in head.before and (owner := self.table.owners.get(declaration)):
            for item in self.table.definitions(owner):  # It emits every member, for other files to use.
                self.names.methods.add(item.method_names, PROJECT_CALLER)
        # An abstract class that only a library names, and not as a base, is expected to be called but never made.
        constructed = DECLARED if horizon < _BASE_HORIZON and declaration.is_abstract else level
        for member in declaration.members:
            if member.is_named_method(head.name):
                if member.head.is_virtual:  # An override need not say that it is one.
                    self.names.note_virtual(member.head.name, constructed)
                if keeps_all_members:
                    self._keep(member, place, level, 0)
                self._when_called(member, declaration, place.top, functools.partial(self._request, member, place=place))
            elif keeps_all_members or member.head.kind is not _FUNCTION:
                is_field = member.head.kind is Kind.VARIABLE
                is_friend = "friend" in member.head.before and not keeps_all_members
                self._keep(member, place, DECLARED if is_friend else level, 0 if is_field or is_friend else horizon)
            elif "friend" in member.head.before and not member.body:
                self._keep(member, place, DECLARED, 0)
            else:
                self._request(member, level if member.head.name[0] == "~" else constructed, horizon, place)

    def _request_attached(self, attached: Declaration, owner: Declaration, level: Level) -> None:
        """Request a specialization, or the definition of a member, now that its owner has that level."""
        head = attached.head
        if not self.table.owners[attached].member:
            # An `extern template` would only make the compiler instantiate a class that nothing uses.
            if level is USED or not (head.is_instantiation and "extern" in head.before):
                self._request(attached, level, 0)
            return

        if not owner.body and not owner.head.templates:  # A template may be defined only by its specializations.
            return

        def define(level: Level, horizon: int) -> None:
            if level is USED or self._keeps_bodies or head.is_specialization or not attached.has_separable_body:
                self._request(attached, level, 0)

        if head.kind is _FUNCTION and attached.is_named_method(head.qualifier[-1]):
            self._when_called(attached, owner, owner, define)
        else:
            define(level, 0)

    def _when_called(
        self, method: Declaration, owner: Declaration, top: Declaration, action: Callable[[Level, int], None]
    ) -> None:
        """Call `action` with a level and a horizon whenever kept code calls the method's name in a new way."""
        name, names = method.head.name, self.names

        def callback() -> None:
            if level := min(self.level(owner), names.method_level(method, owner, top)):
                action(level, END_OF_UNIT if name in names.methods.by_project else 0)

        self._waiting_for_name[name][method, owner] = callback
        if names.may_call(name):
            callback()
