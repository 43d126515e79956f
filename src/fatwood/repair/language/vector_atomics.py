"""Keeps a project's `atomicAdd` for `float2` or `float4` in use. CUDA's works only on global memory."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.program import Function
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.model import Repair, RuleContext, edit_repairs, is_within
from fatwood.repair.renaming import refusal, renamed

_NAME, _OWN, _ROUTED = "atomicAdd", "compat_own_atomicAdd", "compat_atomicAdd"
# A call's address keeps its type unless it is a vector's, so every other call finds the overload that it found before.
# A vector's address finds the project's function, or converts back to a pointer if no such function takes the call.
_ROUTING = f"""template <class T> struct compat_address {{
  typedef T value;
  T* pointer;
  __host__ __device__ operator T*() const {{ return pointer; }}
}};
template <class T> __host__ __device__ T&& compat_address_of(T&& other) {{ return static_cast<T&&>(other); }}
__host__ __device__ inline compat_address<float2> compat_address_of(float2* pointer) {{ return {{pointer}}; }}
__host__ __device__ inline compat_address<float4> compat_address_of(float4* pointer) {{ return {{pointer}}; }}
template <class T> __device__ auto atomicAdd(compat_address<T> to, typename compat_address<T>::value x)
    -> decltype({_OWN}(to.pointer, x)) {{
  return {_OWN}(to.pointer, x);
}}
#define {_ROUTED}(to, ...) atomicAdd(compat_address_of(to), __VA_ARGS__)"""


def _functions(context: RuleContext) -> list[Function]:
    """Return the project's functions that add a vector to a vector, under any of the type's names."""
    program, types = context.program, ["float2", "float4"]
    for name in types:
        aliases = program.find(name, rf"\btypedef\s+{name}\s+(\w+)\s*;|\busing\s+(\w+)\s*=\s*{name}\s*;")
        types += sorted({match[1] or match[2] for _, match in aliases}.difference(types))
    vector = rf"\b(?:{'|'.join(types)})\b"
    parameters = re.compile(rf"\([^,]*{vector}\s*\*[^,]*,[^,]*{vector}[^,]*\)")
    functions = (function for function in program.functions(_NAME) if not function.is_template)
    return [function for function in functions if parameters.fullmatch(function.declaration.head.parameters)]


def declarations(context: RuleContext) -> list[Occurrence]:
    """Return the name, as it is written, in each declaration of an `atomicAdd` of a vector to a vector."""
    spans = [span for function in _functions(context) for span in context.error_spans.spans_at(function.location)]
    return [mention for mention in _mentions(context) if is_within(mention, spans) and _is_declaration(mention)]


def keep_own(context: RuleContext, own: list[Occurrence]) -> Iterator[Repair]:
    """Rename those declarations, and send every call through an overload that finds them."""
    for function in _functions(context):
        if not function.is_global or function.is_in_unnamed_namespace:
            raise refusal(str(function.location), _NAME, "its calls would then miss this overload in a namespace")
    renamed_places = {(file.path, match.start()) for file, match in own}
    kept = {
        (mention.file.path, mention.match.start())
        for mention in _mentions(context)
        if _is_declaration(mention)
        or re.search(r"\busing\s[\w\s:]*\Z", syntax.before(mention.file, mention.match.start()))
    }
    edits: list[Edit] = [
        edit._replace(text=_OWN) if (edit.path, edit.start) in renamed_places else edit
        for edit in renamed(context, _NAME, _ROUTED, members=False)
        if (edit.path, edit.start) not in kept - renamed_places
    ]
    yield from edit_repairs("its atomicAdd for vectors is kept, since CUDA's fails on shared memory", edits, _ROUTING)


def _mentions(context: RuleContext) -> Iterator[Occurrence]:
    return context.written.find(_NAME, rf"\b{_NAME}\b")


def _is_declaration(mention: Occurrence) -> bool:
    file, match = mention
    is_called = syntax.after(file, match.end()).startswith("(")
    return is_called and syntax.is_declared_at(file, *match.span())
