"""Chooses the headers that a source needs whole: each one that declares something which a name in it could mean."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from fatwood.plan.slim.abridge import does_without
from fatwood.plan.slim.catalogue import OPERATOR_FILE, Catalogue, is_umbrella
from fatwood.plan.slim.index import is_signature, members_in
from fatwood.plan.slim.methods import TENSOR
from fatwood.plan.slim.tables import (
    ALWAYS,
    COMPANIONS,
    COSTLY,
    LISTS,
    MADE_BY_MACRO,
    MEMBER_TYPES,
    OPERATORS,
    REMOTE_TYPES,
    TYPES,
)
from fatwood.source.closure import Closure
from fatwood.source.declarations import TEMPLATE_PARAMETER, Declaration
from fatwood.source.file import WORD, SourceFile
from fatwood.source.mentions import Mention, Scope, mentions, scope_of, words_in
from fatwood.source.statements import without_directives

_OPERATOR_VARIANT = re.compile(r"(?:_symint)?(?:_outf?)?_?$")
_OPERATOR_HOMES = [Declaration(("at", *inner), "", "function") for inner in ((), ("cpu",), ("cuda",), ("symint",))]
_FOR_DEVICE = re.compile(r"__device__|__global__|DEVICE\b|\bconstexpr\b|\bstruct\b|\bclass\b(?!.*operator)")
_IN_C10 = Declaration(("c10",), "", "value")
_FACTORY_HOME = Declaration(("torch",), "", "function")


@functools.lru_cache(maxsize=4096)
def _used_in(file: SourceFile) -> tuple[set[str], set[Mention]]:
    """A macro's body is left for when the macro is used."""
    code = without_directives(file, conditions=True)
    return words_in(code), mentions(code)


class Selection:
    def __init__(self, catalogue: Catalogue, closure: Closure, command_line: str, device_only: bool) -> None:
        """`command_line` is the text of the macros that the flags define. `device_only` code calls no host function."""
        self.needed: set[str] = set()
        self.functions: set[str] = set()  # wanted from the lists
        self.members: set[str] = set()  # that the needed headers, functions and macros name
        self.scope = scope_of((file.code for file in closure.files.values()), closure.words)
        self._catalogue = catalogue
        self.device_only = device_only
        self._own_macros = closure.macro_bodies
        self._unused = dict(COSTLY)
        self._waiting: list[tuple[Mention, Scope, bool]] = []  # with whether the project wrote it, or torch
        self._seen: set[tuple[Mention, frozenset[str], bool]] = set()
        self._out_of_reach = {
            name for name, ways in REMOTE_TYPES.items() if not any(map(ways.fullmatch, closure.words))
        }
        # Needed once the types in their signatures are there.
        self._conditional = {item for item in catalogue.attached if self._may_attach(item.declaration)}
        self._choices: set[tuple[str, ...]] = set()  # one header of each is needed

        self._use_libraries((), closure.outside)
        for file in closure.files.values():
            words, found = _used_in(file)
            self._use_libraries(words)
            self._waiting += [(mention, self.scope, True) for mention in found]
            for member, (namespace, type_name) in MEMBER_TYPES.items():
                if not device_only and re.search(rf"(?:\.|->)\s*{member}", file.code):
                    self._waiting.append((Mention(type_name, namespace), self.scope, True))
        self._read(command_line, self.scope, by_project=True)
        for name, header in catalogue.headers.items():
            for_host = name in (TYPES, *LISTS) or (name.startswith(OPERATORS) and name in closure.outside)
            if name in ALWAYS or not header.readable or (for_host and not device_only):
                self._need(name)
        while self._look_up() or self._meet_conditions() or self._choose():
            pass

    def _may_attach(self, declaration: Declaration) -> bool:
        """Of those that name none of torch's types, only operators count: they print std's containers."""
        if declaration.origin and declaration.origin not in self.scope.words:
            return False  # a member that the project doesn't name; if torch's own code calls it, the link will tell
        words = declaration.signature.split()
        if not self._out_of_reach.isdisjoint(words):
            return False
        for_std = "operator" in words and "using" not in words and not self.device_only
        return self._is_callable(declaration) and (for_std or bool(self._catalogue.definers(declaration)))

    def _is_callable(self, declaration: Declaration) -> bool:
        return not self.device_only or bool(_FOR_DEVICE.search(declaration.signature))

    def keeps_foreign(self, include: str) -> bool:
        """Whether a skeleton still includes this header of another library."""
        return not any(header.fullmatch(include) for header in self._unused)

    def _use_libraries(self, words: Iterable[str], includes: Iterable[str] = ()) -> None:
        for header, names in list(self._unused.items()):
            if any(map(names.fullmatch, words)) or any(map(header.fullmatch, includes)):
                del self._unused[header]

    def _need(self, first: str) -> None:
        catalogue = self._catalogue
        waiting = [first]
        while waiting:
            name = waiting.pop()
            if name in self.needed:
                continue
            self.needed.add(name)
            if is_signature(name):
                continue
            header = catalogue.index[name]
            # It gets what it includes in any case, which is all there is to a library of one header.
            self._use_libraries((), [include for include in header.foreign_includes if "/" in include])
            self.members.update(header.members.split() if name not in (*LISTS, TENSOR) else ())
            waiting += catalogue.wholes.get(name, ())
            waiting += [other for other in COMPANIONS.get(name, ()) if other in catalogue.headers]
            if name in LISTS and self.device_only:
                self.needed.remove(name)
                continue
            if name in LISTS:
                self._read_within(name, catalogue.lists[name].always_kept)
                continue
            includes = (other for other in header.includes if not does_without(name, other, self.device_only))
            waiting += [other for other in includes if not is_umbrella(name) or other.startswith(OPERATORS)]
            if header.stamp and (name in catalogue.loose or is_umbrella(name)):
                self._read_within(name, without_directives(catalogue.index.source(name)))
            if match := OPERATOR_FILE.fullmatch(name):
                self._want(match[1])
                self._want(match[1] + "_symint")

    def _want(self, function: str) -> None:
        if function not in self.functions:
            self.functions.add(function)
            for name, function_list in self._catalogue.lists.items():
                if function in function_list:
                    self._read_within(name, function_list.code_of(function))

    def _read(self, code: str, scope: Scope, by_project: bool) -> None:
        self._use_libraries(words_in(code))
        self.members |= members_in(code)
        self._waiting += [(mention, scope, by_project) for mention in mentions(code)]

    def _read_within(self, header: str, code: str) -> None:
        entered = {name for item in self._catalogue.index[header].declarations for name in item.namespace}
        scope = scope_of([code, f"namespace {'::'.join(entered or ['at'])};"], frozenset(WORD.findall(code)))
        parameters = set(TEMPLATE_PARAMETER.findall(code))
        self._read(WORD.sub(lambda word: "0" if word[0] in parameters else word[0], code), scope, by_project=False)

    def _look_up(self) -> bool:
        busy = bool(self._waiting)
        while self._waiting:
            mention, scope, by_project = self._waiting.pop()
            if (mention, scope.opened, by_project) in self._seen:
                continue
            self._seen.add((mention, scope.opened, by_project))
            if mention.name in self._catalogue.macros:
                self._read(self._catalogue.macros[mention.name], scope, by_project=False)
            if by_project and mention.name in self._own_macros:
                self._read(self._own_macros[mention.name], scope, by_project=True)
            for names, header in MADE_BY_MACRO.items():
                if (
                    names.fullmatch(mention.name)
                    and header in self._catalogue.headers
                    and scope.may_mean(mention, _IN_C10)
                ):
                    self._need(header)
            if not self.device_only:
                self._look_up_operator(mention, scope)
            # In torch's own text, a bare word in lower case is a member or a local nearly every time.
            if by_project or mention.qualifier or not mention.name[0].islower():
                self._look_up_declared(mention, scope, by_project)
        return busy

    def _look_up_declared(self, mention: Mention, scope: Scope, by_project: bool) -> None:
        by_namespace: dict[tuple[str, ...], list[str]] = defaultdict(list)
        only_torch_has_it = mention.qualifier not in ("", "std")
        for item in self._catalogue.providers.get(mention.name, ()):
            if not scope.may_mean(mention, item.declaration):
                continue
            functions = self._catalogue.functions_behind(item)
            if not functions:
                if item.declaration.kind == "alias":  # what it stands for may only have been declared forward
                    self._choices.update(map(tuple, self._catalogue.definers(item.declaration)))
            elif by_project and not (functions := [item for item in functions if self._is_callable(item.declaration)]):
                continue
            elif only_torch_has_it and by_project:
                self._need(item.header)
            else:
                # An overload that is left out lets the call bind to another. But none is called with types unknown.
                self._conditional.update(functions if by_project or only_torch_has_it else ())
                adds_to_others = item.declaration.origin or mention.qualifier == "std"
                if adds_to_others or not (only_torch_has_it or (by_project and scope.sees(item.declaration))):
                    continue
            by_namespace[item.declaration.namespace if by_project else ()].append(item.header)
        self._choices.update(map(tuple, by_namespace.values()))

    def _look_up_operator(self, mention: Mention, scope: Scope) -> None:
        if not (mention.follows or mention.qualifier):
            return  # a variable named `tensor` or `index`
        in_native = mention.qualifier == "native" or "native" in scope.opened
        if in_native or any(scope.may_mean(mention, home) for home in (*_OPERATOR_HOMES, _FACTORY_HOME)):
            name = mention.name
            self._want(name)
            for operator in (name, _OPERATOR_VARIANT.sub("", name, count=1), name.strip("_") * name.endswith("__")):
                for header, kind in self._catalogue.operators.get(operator, {}).items():
                    if kind != "native" or in_native:
                        self._need(header)

    def _meet_conditions(self) -> bool:
        count = len(self.needed)
        self._conditional = {item for item in self._conditional if item.header not in self.needed}
        for header in sorted({item.header for item in self._conditional if self._can_be_used(item.declaration)}):
            self._need(header)
        return len(self.needed) > count

    def _can_be_used(self, declaration: Declaration) -> bool:
        if any(self.needed.isdisjoint(headers) for headers in self._catalogue.definers(declaration)):
            return False
        words = [*declaration.signature.split(), *declaration.namespace]
        return not any(names.fullmatch(word) for names in self._unused.values() for word in words)

    def _choose(self) -> bool:
        """Where several headers declare the same thing, one is enough: the lightest."""
        count = len(self.needed)
        choices, self._choices = self._choices, set()
        for headers in sorted(choices, key=lambda headers: (len(set(headers)), headers)):
            if self.needed.isdisjoint(headers):
                self._need(headers[0] if len(set(headers)) == 1 else min(headers, key=self._weight))
        return len(self.needed) > count

    def _weight(self, header: str) -> tuple[int, str]:
        return len(self._catalogue.index.reachable([header]).keys() - self.needed), header
