"""What slim headers must know about torch's headers beyond what can be read from them."""

from __future__ import annotations

import re

OWN_FOLDERS = ("ATen/", "c10/", "caffe2/", "torch/", "TH/", "THC/")
API = "torch/csrc/api/include/"  # the second of torch's two include folders, within the first
OPERATORS = "ATen/ops/"  # one header for each operator, from torch 1.11

FACTORIES = "torch/csrc/autograd/generated/variable_factories.h"
# Lists of unrelated functions, of which a file gets those that it names. `torch::zeros` must always come with
# `at::zeros`: without it the call finds the other through `using namespace at`, and loses `requires_grad`.
LISTS = ("ATen/Functions.h", "ATen/NativeFunctions.h", FACTORIES)
# What a list's operators lead to, and nothing else may. It stays within reach when they are left out.
BEHIND_OPERATORS = {"ATen/NativeFunctions.h": "ATen/TensorIterator.h"}

# Headers that include far more than they use. Needing one doesn't mean needing what it includes; instead the names
# in it, and in each needed header that leads to it, are looked up like the project's own.
UMBRELLAS = frozenset(
    (
        *LISTS,
        "ATen/ATen.h",
        "ATen/cuda/CUDAContext.h",
        "torch/extension.h",
        "torch/script.h",
        *(f"{API}torch/{name}.h" for name in ("all", "torch", "types")),
    )
)

# They hold the using-directives that join the namespaces torch, at and c10.
ALWAYS = ("c10/macros/Macros.h", "torch/headeronly/macros/Macros.h")
TYPES = f"{API}torch/types.h"

# Needed with another header, though by no name: Tensor's arithmetic operators are made by a macro.
COMPANIONS = {"ATen/core/TensorBody.h": ("ATen/TensorOperators.h",)}

# Names that a macro declares, so that no index of declarations has them.
MADE_BY_MACRO = {
    re.compile(
        r"k(?:Byte|Char|Short|Long|Half|Double|Bool|B?Float\d*\w*|Complex\w+|Q?U?Int\d*\w*|Bits\d\w*)"
    ): "c10/core/ScalarType.h"
}

# Calls of Tensor's members whose argument or result is of a type that the caller never has to name.
MEMBER_TYPES = {
    r"index(?:_put_)?\s*\((?!\s*\))": ("indexing", "TensorIndex"),  # a device's `index()` takes nothing
    r"grad_fn\s*\(": ("autograd", "Node"),
}

# Types that come with Tensor's headers, though no tensor leads to a value of one: each with the names that do. Only
# then are its operators needed.
REMOTE_TYPES = {"Type": re.compile(r"Type|\w*TypePtr|IValue|FunctionSchema|jit")}

# Costly headers of other libraries, and the names that call for them. Any other is always kept: the C headers above
# all, since they decide which overload `abs` or `pow` means. pybind11 comes whole, for its casters show their absence
# only when a function is called.
COSTLY = {
    re.compile(header): re.compile(names)
    for header, names in {
        r"pybind11/.*": r"py|pybind11|PYBIND11_\w+",
        r"fmt/.*": r"fmt|FMT_\w+",
        r"nlohmann/.*": r"nlohmann",
        r"x86intrin\.h": r"_\w*(?:mm|MM|m64|m128|m256|m512|rdtsc|bit_scan|bswap|popcnt|rot[lr]|_u(?:16|32|64))\w*",
        r"regex": r"\w*regex\w*|w?[sc](sub_)?match",
        r"filesystem": r"filesystem",
        r"fstream": r"\w*fstream|\w*filebuf",
        r"future": r"(?:shared_)?future(?:_status|_error|_errc)?|promise|async|packaged_task",
        r"random": r"\w+_(distribution|engine|canonical)|(mt19937|minstd_|ranlux|knuth_)\w*|random_device|seed_seq",
    }.items()
}
# The C header that a costly one leads to, which stays in its place.
LEFT_BY = {"x86intrin.h": "stdlib.h"}
