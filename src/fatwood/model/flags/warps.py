"""Defines the flag and the header by which a repair asks for warp shuffles and votes without `_sync`."""

# nvcc takes this as a macro that nothing reads. The dialects see it, and run nvcc through `compilers.pascal_nvcc`.
PASCAL_FLAG = "-DFATWOOD_PASCAL_WARPS"
SHUFFLES_HEADER = "fatwood_shuffles.cuh"
