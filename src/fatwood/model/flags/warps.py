"""The names by which a remedy asks for shuffles and votes without `_sync`."""

# nvcc takes this as a macro that nothing reads. The dialects see it, and run nvcc through `compilers.pascal_nvcc`.
PASCAL_FLAG = "-DFATWOOD_PASCAL_WARPS"
SHUFFLES_HEADER = "fatwood_shuffles.cuh"
