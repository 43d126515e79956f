"""CUDA's `atomicAdd` for vectors traps on shared memory, so no call may reach it in place of the project's."""

import re

import pytest

SOURCE = """
    typedef float4 Color;
    __device__ float2 atomicAdd(float2* to, float2 x);
    #define ADD atomicAdd
    template <class T> __device__ void add_to(T* to, T x) { ADD(to, x); }
    __device__ float2 atomicAdd(float2* to, float2 x) { return {atomicAdd(&to->x, x.x), atomicAdd(&to->y, x.y)}; }
    inline __device__ void atomicAdd(Color* to, Color x) { atomicAdd((float2*)to, {x.x, x.y}); }
    __device__ void atomicAdd(float2* to, float x) { atomicAdd(&to->x, x); }
    __device__ double atomicAdd(double* to, double x) { return *to += x; }
    __global__ void add(float2* x, Color* color, double* total) {
      __shared__ float2 sums[1];
      extern __shared__ Color colors[];
      float2* __restrict__ alias = sums;
      add_to(sums, *x);
      ::atomicAdd(alias, *x);
      atomicAdd(sums, 1.f);
      atomicAdd(colors + threadIdx.x, *color);
      atomicAdd(total, 1);
      *x = *sums, *color = *colors;
    }
"""
SCRIPT = """
load("vectors", ["k.cu"], extra_cuda_cflags=["-gencode=arch=compute_90,code=compute_90", "--no-compress"],
     is_python_module=False, build_directory="built")
print(open("built/vectors.so", "rb").read().decode("ascii", "ignore"))
"""


@pytest.mark.compiler
def test_every_addition_to_a_vector_stays_the_projects(project):
    library = project.write({"k.cu": SOURCE}).run(SCRIPT).stdout
    additions = re.findall(r"\b(?:atom|red)\.[\w.]+", library)
    assert sorted(additions) == ["atom.global.add.f64", *["atom.shared.add.f32"] * 7]


@pytest.mark.compiler
def test_an_addition_in_a_namespace_stops_the_build(project):
    source = """
        namespace { __device__ void atomicAdd(float2* to, float2 x) { to->x += x.x; } }
        __global__ void add(float2* x) { atomicAdd(x, x[1]); }
    """
    script = """
        try:
            load("hidden", ["k.cu"], extra_cuda_cflags=["-arch=sm_90"], is_python_module=False)
        except RuntimeError as error:
            print(error)
    """
    assert "give `atomicAdd` another name" in project.write({"k.cu": source}).run(script).stdout
