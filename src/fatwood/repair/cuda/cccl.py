"""Supplies the names that CCCL 3, the CUB and Thrust of CUDA 13, has removed."""

from __future__ import annotations

from collections.abc import Iterator

from fatwood.repair.model import Repair, Rule, RuleContext
from fatwood.repair.shims import Shim, code_list, supply

_CCCL_3 = 300000


def _in(name: str, declaration: str, *headers: str) -> Shim:
    """Return a shim that declares a name in its namespace. `@` in the declaration stands for the unqualified name."""
    namespace, _, word = name.partition("::")
    text = f"namespace {namespace} {{ {declaration.replace('@', word)} }}"
    return Shim(name, "", (*(f"#include <{header}>" for header in headers), text))


def _on_device(result: str, name: str, parameters: str, body: str) -> Shim:
    return _in(f"cub::{name}", f"__device__ inline {result} @({parameters}) {{ {body}; }}")


def _register(name: str, register: str) -> Shim:
    read = f'unsigned value; asm volatile("mov.u32 %0, %%{register};" : "=r"(value)); return value'
    return _on_device("unsigned", name, "", read)


def _iterator(name: str, parameters: str, kind: str, arguments: str) -> Shim:
    alias = f"template <{parameters}> using @ = ::thrust::{kind}_iterator<{arguments}>;"
    return _in(f"cub::{name}", alias, f"thrust/iterator/{kind}_iterator.h")


def _macro(name: str, body: str) -> Shim:
    return Shim(name, "", (f"#define {name}(a, b) ({body})",))


def _extreme(name: str, comparison: str) -> Shim:
    """Return a functor that keeps its first operand on a tie or a NaN, as `cuda::minimum` and `cuda::maximum` may not."""
    call = "::cuda::std::common_type_t<A, B> operator()(const A& a, const B& b) const"
    body = f"template <class A, class B> __host__ __device__ {call} {{ return b {comparison} a ? b : a; }}"
    return _in(f"cub::{name}", f"struct @ {{ {body} }};", "cuda/std/type_traits")


_OPERATORS = {
    "Sum": "std::plus",
    "Difference": "std::minus",
    "Division": "std::divides",
    "Equality": "std::equal_to",
    "Inequality": "std::not_equal_to",
}
_LIMITS = "static __host__ __device__ T {}() {{ return ::cuda::std::numeric_limits<T>::{}(); }}"
_OFFSET = "class Offset = ::std::ptrdiff_t"
_SHIMS = (
    *(_in(f"cub::{old}", f"using @ = ::cuda::{new}<>;", "cuda/functional") for old, new in _OPERATORS.items()),
    _extreme("Max", ">"),
    _extreme("Min", "<"),
    _iterator("CountingInputIterator", f"class T, {_OFFSET}", "counting", "T"),
    _iterator("ConstantInputIterator", f"class T, {_OFFSET}", "constant", "T"),
    _iterator("TransformInputIterator", f"class T, class Op, class In, {_OFFSET}", "transform", "Op, In, T, T"),
    _iterator("DiscardOutputIterator", _OFFSET, "discard", ""),
    _in("cub::Int2Type", "template <int N> struct @ { enum { VALUE = N }; };"),
    _in(
        "cub::If",
        "template <bool C, class A, class B> struct @ { using Type = ::std::conditional_t<C, A, B>; };",
        "type_traits",
    ),
    _in(
        "cub::Equals",
        "template <class A, class B> struct @ { enum { VALUE = ::std::is_same<A, B>::value, NEGATE = !VALUE }; };",
        "type_traits",
    ),
    _in(
        "cub::FpLimits",
        f"template <class T> struct @ {{ {_LIMITS.format('Max', 'max')} {_LIMITS.format('Lowest', 'lowest')} }};",
        "cuda/std/limits",
    ),
    _on_device("void", "CTA_SYNC", "", "__syncthreads()"),
    _on_device("int", "CTA_SYNC_AND", "int p", "return __syncthreads_and(p)"),
    _on_device("int", "CTA_SYNC_OR", "int p", "return __syncthreads_or(p)"),
    _on_device("void", "WARP_SYNC", "unsigned mask", "__syncwarp(mask)"),
    *(
        _on_device("int", f"WARP_{vote.upper()}", "int p, unsigned mask", f"return __{vote}_sync(mask, p)")
        for vote in ("any", "all", "ballot")
    ),
    *(_register(name, name.lower()) for name in ("LaneId", "WarpId")),
    *(_register(f"LaneMask{order}", f"lanemask_{order.lower()}") for order in ("Lt", "Le", "Gt", "Ge")),
    _macro("CUB_MAX", "(b) > (a) ? (b) : (a)"),
    _macro("CUB_MIN", "(b) < (a) ? (b) : (a)"),
    _macro("CUB_QUOTIENT_FLOOR", "(a) / (b)"),
    _macro("CUB_QUOTIENT_CEILING", "((a) + (b) - 1) / (b)"),
    _macro("CUB_ROUND_UP_NEAREST", "((a) + (b) - 1) / (b) * (b)"),
    _macro("CUB_ROUND_DOWN_NEAREST", "(a) / (b) * (b)"),
    _in(
        "thrust::unary_function",
        "template <class A, class R> struct @ { using argument_type = A; using result_type = R; };",
    ),
    _in(
        "thrust::binary_function",
        "template <class A, class B, class R> struct @ {\n"
        "  using first_argument_type = A; using second_argument_type = B; using result_type = R;\n};",
    ),
    _in(
        "thrust::identity",
        "template <class T = void> struct @ { __host__ __device__ T operator()(const T& x) const { return x; } };\n"
        "template <> struct @<void> : ::cuda::std::identity {};",
        "cuda/functional",
    ),
    *(_in(f"thrust::{name}", "using ::cuda::std::@;", "cuda/std/optional") for name in ("optional", "nullopt")),
)


def _restore(context: RuleContext) -> Iterator[Repair]:
    mentioned = context.written.words.intersection(shim.name.partition("::")[0] for shim in _SHIMS)
    if mentioned and (context.system_headers.number("cub/version.cuh", "CUB_VERSION") or 0) >= _CCCL_3:
        for shim in _SHIMS:
            yield from supply(context, [shim], f"{shim.name} is supplied, which CCCL 3 has removed")


RULE = Rule(
    "What CCCL 3 has removed", f"With the CUB and Thrust of CUDA 13, {code_list(_SHIMS)} are supplied.", _restore
)
