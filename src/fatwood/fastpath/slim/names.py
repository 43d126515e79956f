"""Looks up the names in kept code, and requests the declarations that they may mean.

Throughout, `top` is the declaration at namespace scope that some code stands in. A caller whose horizon is
`END_OF_UNIT` is the project's own code.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from fatwood.cxx.heads import OPERATOR, Kind
from fatwood.cxx.lookup import Namespace, Scope, SymbolTable, declared_names
from fatwood.cxx.mentions import Chain, Mentions, mentions
from fatwood.cxx.outline import Declaration
from fatwood.cxx.unit import EVERYTHING
from fatwood.fastpath.slim.calls import FUNCTION_PROTOCOL, METHOD_PROTOCOL, PROJECT, SYSTEM, Caller, Calls, is_torch
from fatwood.fastpath.slim.needs import DECLARED, USED, Level, Needs

# The language looks these names up where the program doesn't spell them.
_IMPLICIT = mentions(
    "std::initializer_list; std::type_info; std::align_val_t; std::nothrow_t;"
    " std::destroying_delete_t; std::strong_ordering; std::weak_ordering; std::partial_ordering"
)
_COROUTINE_KEYWORDS = frozenset({"co_await", "co_yield", "co_return"})
_COROUTINE = mentions(
    "std::coroutine_traits; std::coroutine_handle; get_return_object(); initial_suspend(); final_suspend();"
    " return_void(); return_value(); yield_value(); unhandled_exception(); await_transform(); await_ready();"
    " await_suspend(); await_resume(); get_return_object_on_allocation_failure(); from_address(); address()"
)
# A head that matches this may hold an expression, and so may use an operator.
_HAS_EXPRESSION = re.compile(
    r"decltype|requires|concept|sizeof|static_assert|noexcept\s*\(|\)\s*:|=[^-+*/%^&|~!;]*[-+*/%^&|~!]"
)
# The standard library calls these without a qualifier, so that a class can bring its own.
_CUSTOMIZED = frozenset(
    {"swap", "begin", "end", "rbegin", "rend", "iter_move", "iter_swap", "make_error_code", "make_error_condition"}
)
_NUMERIC_CLASSES = frozenset({"valarray", "polar"})
_BUILTIN = "__builtin_"
_AT = ("at",)
_OF_SYSTEM = ((), ("std",))
_OPERATORS = frozenset({OPERATOR})
_FUNCTION, _CLASS, _USING = Kind.FUNCTION, Kind.CLASS, Kind.USING


class Hidden(NamedTuple):
    """This record holds the names that enclosing classes and templates hide from the code within them."""

    methods: frozenset[str] = frozenset()
    types: frozenset[str] = frozenset()


_NOTHING = Hidden()


def _is_qualified_friend(declaration: Declaration) -> bool:
    """Return whether a declaration is like `friend class n::C;`, which must find an earlier declaration."""
    return bool(declaration.head.qualifier) and not declaration.body and "friend" in declaration.head.before


class NameReader:
    """The resolver is given each piece of kept code, and requests every declaration that its names may find.

    Qualified and unqualified names are looked up at once. Calls are only recorded, since what they may mean grows with
    the kept classes: `look_up_by_arguments` and `method_level` resolve them later.
    """

    def __init__(
        self,
        table: SymbolTable,
        want: Callable[[Declaration, Level, int], None],
        note_arguments: Callable[[Mentions], None],
    ) -> None:
        """`request` is called with each declaration that is found, and with the level and horizon of the need.

        `note_arguments` is called with the mentions that have template arguments.
        """
        self.methods, self._calls = Calls(METHOD_PROTOCOL), Calls(FUNCTION_PROTOCOL)
        self.everywhere = Scope(table.namespaces, ())
        self._table = table
        self._want = want
        self._note_arguments = note_arguments
        # These five record what has been looked up already, so that no work is done twice.
        self._read_before: dict[tuple[Scope, Caller, int], set[str | Chain]] = defaultdict(set)
        self._found: Needs[tuple[str, Namespace]] = Needs()
        self._operators_found: dict[Namespace, Needs[Declaration]] = defaultdict(Needs)
        self._found_by_arguments: Needs[Declaration] = Needs()
        self._sees_operators: Needs[Scope] = Needs()
        # For each method's name, these are the classes that are named in `Class::name`. None stands for any class.
        self._in_class: dict[str, Needs[Declaration | None]] = defaultdict(Needs)
        # These namespaces have a kept class, and argument-dependent lookup searches those that are associated with
        # them.
        self._with_classes: Needs[Namespace] = Needs()
        self._associated: Needs[Namespace] = Needs()
        self._has_new_namespace = False
        # The compiler rejects these lookups if they find nothing. Each has the position by which it must find
        # something.
        self._must_find: dict[tuple[str, frozenset[Namespace]], int] = {}
        # Each of these using-declarations, given with the namespaces that it searches, goes if none of its targets
        # stays.
        self._usings: dict[Declaration, frozenset[Namespace]] = {}
        self._sought_in_at: set[str] = set()
        self._of_system = self.everywhere.members_of(("std",)) | {()}
        for namespace in self._of_system:
            self._associated.add(namespace, USED)
        self.read(_IMPLICIT, self.everywhere, SYSTEM._replace(horizon=EVERYTHING - 1))

    def sought_in_at(self) -> set[str]:
        """Return the names that a lookup could have found in the namespace of torch's operators."""
        return self._sought_in_at.union(self._calls.names if _AT in self._associated else ())

    def note_class(self, namespace: Namespace, level: Level) -> None:
        """Record that a class of the namespace is kept, which opens that namespace to argument-dependent lookup."""
        if self._with_classes.add(namespace, level):
            for associated in self._table.namespaces.associated(namespace):
                self._has_new_namespace |= self._associated.add(associated, level)

    def note_virtual(self, name: str, level: Level) -> None:
        """Record that a kept class has a virtual method, which a method of that name in any class may override."""
        if self._in_class[name].add(None, level):
            self.methods.new.add(name)

    def may_call(self, name: str) -> bool:
        """Return whether kept code may call any method of that name."""
        return name in self._in_class or name in self.methods.names

    def method_level(self, method: Declaration, owner: Declaration, top: Declaration) -> Level:
        """Return the level at which kept code needs a method of the class `owner`, which stands in `top`."""
        name = method.head.name
        level = self.methods.level(name, self._table.placements[top].position, top.namespace)
        if in_class := self._in_class.get(name):
            overriding = in_class.level(None) if method.body else min(in_class.level(None), DECLARED)
            return max(level, in_class.level(owner), overriding)
        return level

    def read_opaque(self, headers: Declaration) -> None:
        """Request what opaque headers may use.

        Any of their words may name a declaration before them, or be a call on a class that their templates are given.
        """
        called = headers.called_words
        self.methods.add(called, SYSTEM)
        # The standard library qualifies its calls, apart from these, and from the mathematics of its numeric classes.
        unqualified = {name for name in called if name in _CUSTOMIZED or name.startswith("__")}
        self._calls.add((called if _NUMERIC_CLASSES & called else unqualified) | _OPERATORS, SYSTEM)
        end = self._table.placements[headers].position
        for name in headers.words & self._table.names:
            for declaration in self._table.find(name, self._of_system):
                if self._table.placements[declaration].position < end:
                    self._want(declaration, USED, 0)

    def read_head(
        self, declaration: Declaration, top: Declaration, caller: Caller, horizon: int, hidden: Hidden
    ) -> None:
        """Request what a declaration's head names. `horizon` is that of the need for the declaration."""
        found, kind = declaration.head_mentions, declaration.head.kind
        scope = self._table.scope(top, found)
        if kind is _USING and declaration is top:
            self._read_using(declaration, scope, caller, horizon)
            return
        if kind is _CLASS and _is_qualified_friend(declaration):
            self._must_find[declaration.head.name, scope.members_of(declaration.head.qualifier)] = caller.horizon
            if not declaration.head.arguments and scope.members_of(declaration.head.qualifier):
                name = (*declaration.head.qualifier, declaration.head.name)
                found = found._replace(qualified=found.qualified - {name})  # A friend need only have been declared.
        if kind is _FUNCTION and caller.horizon != EVERYTHING:
            found = self._without_locals(found, declaration)
            if "friend" not in declaration.head.before:
                found = Mentions(found.bare, found.called - {declaration.head.name}, *found[2:])
        elif kind is _CLASS and caller.horizon != EVERYTHING and not declaration.head.is_attached:
            found = Mentions(found.bare - {declaration.head.name}, *found[1:])
        self.read(found, scope, caller, horizon, hidden)
        if caller.horizon == EVERYTHING or _HAS_EXPRESSION.search(
            declaration.source.code, declaration.start, declaration.head_end
        ):
            self._use_operators(scope, caller)

    def read_demand(self, found: Mentions, scope: Scope, caller: Caller) -> None:
        """Request what is named by code that comes after the unit. See `pch/demand.py`."""
        self.read(found, scope, caller)
        self._use_operators(scope, caller)

    @property
    def called(self) -> AbstractSet[str]:
        """Return the names that kept code may find by argument-dependent lookup."""
        return self._calls.names

    def read_body(self, function: Declaration, top: Declaration, caller: Caller, hidden: Hidden) -> None:
        """Request what a function's body names, and the operators that it can see."""
        found = function.body_mentions
        scope = self._table.scope(top, found)
        if caller.horizon != EVERYTHING:
            found = self._without_locals(found, function)
        self.read(found, scope, caller, 0, hidden)
        self._use_operators(scope, caller)

    def _without_locals(self, found: Mentions, function: Declaration) -> Mentions:
        """Drop the mentions of a library function's own variables, where only functions have the same name."""
        doubtful = found.bare & self._table.names
        if doubtful and (own := set(filter(self._table.is_only_function, doubtful & function.local_names))):
            return Mentions(found.bare - own, *found[1:])
        return found

    def _read_using(self, using: Declaration, scope: Scope, caller: Caller, horizon: int) -> None:
        """Request what a using-declaration at namespace scope names.

        A library's using-declaration can go if nothing that it names stays. The project's own must find something, and
        so must any that names the system's namespaces.
        """
        name, homes = declared_names(using)[0], scope.members_of(using.head.qualifier)
        self._look_up(using.head.qualifier[-1], scope.visible, caller.level, caller.horizon, horizon)
        self._look_up(name, homes, caller.level, caller.horizon, horizon)
        if caller.horizon == EVERYTHING and name != OPERATOR:
            self._must_find[name, homes] = EVERYTHING
        elif homes and homes.isdisjoint(_OF_SYSTEM):
            self._usings[using] = homes
        else:
            self._must_find[name, homes] = self._table.placements[using].position

    def read(self, found: Mentions, scope: Scope, caller: Caller, horizon: int = 0, hidden: Hidden = _NOTHING) -> None:
        """Record the calls among some mentions, and request what each name finds from `scope`."""
        level, first_by = caller.level, caller.horizon
        horizon = max(horizon, first_by)
        before = self._read_before[scope, caller, horizon]
        bare, called = found.bare, found.called
        if found.given_arguments:
            self._note_arguments(found)
        if called:
            self._calls.add(called - hidden.methods, caller)
            if "using" in bare:  # After `using std::abs;`, a method of that name no longer hides the others.
                self._calls.add(called.intersection(names[-1] for names in found.qualified), caller)
        methods = called | found.methods
        if hidden.methods:
            methods |= bare & hidden.methods
        if methods:
            self.methods.add(methods, caller)
        for name in (bare | called).difference(before, hidden.methods, hidden.types):
            before.add(name)
            self._look_up(name, scope.visible, level, first_by, horizon)
            if name in found.given_arguments:  # Before C++20, only a template that is found makes its `<` a bracket.
                self._must_find.setdefault((name, scope.visible), first_by)
            if name in _COROUTINE_KEYWORDS:
                self.read(_COROUTINE, self.everywhere, PROJECT)
            elif name.startswith(_BUILTIN):  # The library's declaration of the function can change how it is called.
                self._look_up(name.removeprefix(_BUILTIN), self.everywhere.visible, DECLARED, EVERYTHING, 0)
        for names in found.qualified - before if found.qualified else ():
            if names[0] in hidden.types:
                self.methods.add({names[-1]}, caller)
            else:
                before.add(names)
                self._read_qualified(names, scope, caller, horizon)

    def _read_qualified(self, names: Chain, scope: Scope, caller: Caller, horizon: int) -> None:
        """Look up each part of a qualified name. Unless the qualifier is a namespace, the last part counts as a method."""
        level, first_by = caller.level, caller.horizon
        self._look_up(names[0], scope.visible, level, first_by, horizon)
        # In `return ::f()` or `const ::a::b`, the first word is no part of the name.
        for start in (names, ("", *names[1:])) if names[0] and not scope.members_of(names[:1]) else (names,):
            for length in range(1, len(start)):
                self._look_up(start[length], scope.members_of(start[:length]), level, first_by, horizon)
        if homes := scope.members_of(names[:-1]):
            self._must_find[names[-1], homes] = min(first_by, self._must_find.get((names[-1], homes), EVERYTHING))
        if names[0] and homes:
            return
        classes = self._table.find(names[-2], scope.members_of(names[:-2])) if len(names) > 2 else []
        is_exact = all(item.head.kind is _CLASS and not item.head.templates for item in classes)
        if is_exact and first_by != EVERYTHING and any(names[-1] in item.method_names for item in classes):
            for item in classes:
                self._in_class[names[-1]].add(item, level)
            self.methods.new.add(names[-1])
        else:  # The `::size` of `Box<T>::size` comes here too, as a chain with an empty first part.
            self.methods.add({names[-1]}, caller)

    def _look_up(self, name: str, namespaces: frozenset[Namespace], level: Level, first_by: int, horizon: int) -> None:
        """Request the declarations of a name in each of the namespaces that has declared it by `visible_until`.

        A class of torch's stays incomplete if it is defined beyond `horizon`.
        """
        if _AT in namespaces:
            self._sought_in_at.add(name)
        placements = self._table.placements
        for home, declarations in self._table.homes(name).items():
            if home not in namespaces:
                continue
            if name == OPERATOR:
                self._look_up_operators(declarations, home, level, first_by)
                continue
            # C may have declared a structure in passing, before its definition.
            is_in_sight = placements[declarations[0]].position <= first_by or declarations[0].head.kind is _CLASS
            if is_in_sight and self._found.add((name, home), level, horizon):
                for declaration in declarations:
                    if (
                        declaration.head.kind is not _CLASS
                        or placements[declaration].position <= horizon
                        or not is_torch(home)
                    ):
                        self._want(declaration, level, horizon)

    def _look_up_operators(self, operators: list[Declaration], home: Namespace, level: Level, first_by: int) -> None:
        """Request those of a namespace's operators that are declared by `visible_until`."""
        if self._found.add((OPERATOR, home), level, first_by):
            found = self._operators_found[home]
            for operator in operators:
                if self._table.placements[operator].position <= first_by and found.add(operator, level):
                    self._want(operator, level, 0)

    def _use_operators(self, scope: Scope, caller: Caller) -> None:
        """Record that the caller may use any operator, whether it is visible from `scope` or found by its arguments."""
        self._calls.add(_OPERATORS, caller)
        if self._sees_operators.add(scope, caller.level, caller.horizon):
            self._look_up(OPERATOR, scope.visible, caller.level, caller.horizon, 0)

    def look_up_by_arguments(self) -> None:
        """Request the functions that argument-dependent lookup may find for the calls that are recorded so far."""
        names = sorted(self._calls.names if self._has_new_namespace else self._calls.new)
        self._has_new_namespace = False
        self._calls.new.clear()
        placements = self._table.placements
        for name in names:
            horizon = EVERYTHING if name != OPERATOR and name in self._calls.by_project else 0
            for home, declarations in self._table.homes(name).items():
                most = self._associated.level(home)
                for declaration in declarations if most else ():
                    if declaration.head.kind is _FUNCTION or declaration.head.kind is _USING:
                        level = min(most, self._calls.level(name, placements[declaration].position, home))
                        if level and self._found_by_arguments.add(declaration, level, horizon):
                            self._want(declaration, level, horizon)

    def unmet(self, kept: Container[Declaration]) -> list[Declaration]:
        """Return one declaration for each name that must find something, but whose declarations were all ruled out."""
        must_find, self._must_find = self._must_find, {}
        firsts = []
        for (name, homes), position in must_find.items():
            found = [
                item for item in self._table.find(name, homes) if self._table.placements[item].position <= position
            ]
            is_met = any(item in kept and item.head.kind is not _USING for item in found)
            if not is_met and not (name in self._table.opaque_words and not homes.isdisjoint(_OF_SYSTEM)):
                firsts += self._targets(found)[:1]
        return firsts

    def _targets(self, declarations: list[Declaration]) -> list[Declaration]:
        """Return the functions and classes among the declarations, with each using-declaration replaced by its own."""
        found = []
        for item in declarations:
            if item in self._usings:
                found += self._targets([target for target in self._named_by(item) if target is not item])
            elif item.head.kind is _FUNCTION or item.head.kind is _CLASS:
                found.append(item)
        return found

    def _named_by(self, using: Declaration) -> list[Declaration]:
        """Return the earlier declarations that a using-declaration brings in."""
        position = self._table.placements[using].position
        found = self._table.find(declared_names(using)[0], self._usings[using])
        return [
            item
            for item in found
            if item.head.name == using.head.name and self._table.placements[item].position < position
        ]

    def empty_usings(self, kept: Container[Declaration]) -> Iterator[Declaration]:
        """Yield the using-declarations of which no target has been kept.

        The caller must remove each from `kept` before it takes the next, since one may be the target of another.
        """
        for using in sorted(self._usings, key=self._table.placements.__getitem__):
            named = self._named_by(using)
            if named and using in kept and not any(item in kept for item in named):
                yield using
