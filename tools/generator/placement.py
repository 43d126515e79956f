"""Puts a fragment into a namespace, a macro or a header, and gives it one of several forms of kernel."""

from __future__ import annotations

import random

# Each pair is a kernel that stores `VALUE` in `*out`, and its launch.
KERNELS = (
    ("__global__ void $run(double* out) { *out = VALUE; }", "$run<<<1, 1>>>(out);"),
    ("static __global__ void $run(double* out) { *out = VALUE; }", "$run<<<1, 1>>>(out);"),
    ('extern "C" __global__ void $run(double* out) { *out = VALUE; }', "$run<<<dim3(1), 1, 0, 0>>>(out);"),
    ("namespace { __global__ void $run(double* out, int) { *out = VALUE; } }", "$run<<<1, 1>>>(out, 0);"),
    ("template <class T> __global__ void $run(T* out) { *out = VALUE; }", "$run<<<1, 1>>>(out);"),
    ("template <int n> __global__ void $run(double* out) { out[n] = VALUE; }", "auto k = $run<1>; k<<<1, 1>>>(out);"),
    (
        "__device__ __noinline__ double $compute() { return VALUE; }\n"
        "__global__ void __launch_bounds__(32) $run(double* out) { *out = $compute(); }",
        "$run<<<1, 1>>>(out);",
    ),
    (
        "struct $Functor { __device__ double operator()() const { return VALUE; } };\n"
        "template <class F> __global__ void $run(F f, double* out) { *out = f(); }",
        "$run<<<1, 1>>>($Functor{}, out);",
    ),
)


def choose_namespace(rng: random.Random, tag: str) -> str:
    """Return the qualified name of a random namespace, or "" for the global one."""
    return rng.choice(("", "", f"ops_{tag}", f"ops_{tag}", f"project_{tag}::detail"))


def in_namespace(code: str, namespace: str) -> str:
    return f"namespace {namespace} {{\n{code}\n}}" if namespace else code


def in_macro(rng: random.Random, code: str, tag: str) -> str:
    """Wrap the code at random in a condition, a linkage block, a macro or nothing.

    Code that has directives of its own is never put into a macro.
    """
    name, form = f"WRAP_{tag.upper()}", rng.randrange(8)
    if form == 0:
        return f"#define {name}(x) (x > 1)\n#if {name}(2)\n{code}\n#else\n#error not taken }}\n#endif"
    if form == 1:
        return f'extern "C++" {{\n{code}\n}}'
    if "#" in code or "_Pragma" in code or form > 3:
        return code
    if form == 2:
        return f"#define {name}(...) __VA_ARGS__\n{name}(\n{code}\n)"
    return f"#define {name} \\\n" + code.replace("\n", " \\\n") + f"\n{name}"


def in_header(rng: random.Random, code: str, tag: str) -> tuple[str, dict[str, str]]:
    """Move the code into a header at random. Return what then stands in the source, and the headers by name."""
    name, form = f"part_{tag}.{rng.choice(('h', 'cuh', 'inl'))}", rng.randrange(7)
    if form == 0:
        return f'#include "{name}"', {name: f"#pragma once\n{code}\n"}
    if form == 1:
        macro = f"HEADER_{tag.upper()}"
        return f'#define {macro} "{name}"\n#include {macro}', {name: f"{code}\n"}
    if form == 2:
        guard, outer = f"GUARD_{tag.upper()}", f"nested/outer_{tag}.h"
        headers = {name: f"#ifndef {guard}\n#define {guard}\n{code}\n#endif\n", outer: f'#include "../{name}"\n'}
        return f'#include "{outer}"\n#include "{name}"', headers
    return code, {}
