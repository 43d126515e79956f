"""The fragments, by family."""

from generator.families import kernels, lookalikes, macros, overloads, specializations, statics, torch_types

FAMILIES = {
    module.__name__.rpartition(".")[2]: module.FRAGMENTS
    for module in (specializations, overloads, macros, statics, kernels, torch_types, lookalikes)
}
