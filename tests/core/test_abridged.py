"""Headers that lose a part, and includes that are dropped: what is saved, and that a file which needs it still gets it."""

import platform
import re

import pytest
from support import light_module

ACCESSING = """
    #include <ATen/ATen.h>
    #include <c10/cuda/CUDAGuard.h>
    __global__ void twice(at::PackedTensorAccessor32<float, 2> x) { x[blockIdx.x][0] = 2 * x[0][x.size(1) - 1]; }
    void launch(at::Tensor x) {
      c10::cuda::OptionalCUDAGuard guard(device_of(x));
      twice<<<x.size(0), 1>>>(x.packed_accessor32<float, 2>());
    }
"""
COMPLEX = """
    #include <c10/util/complex.h>
    __global__ void root(c10::complex<float>* x) { *x = std::sqrt(*x); }
    void launch(c10::complex<float>* x) { root<<<1, 1>>>(x); }
"""
STRIDED = """
    #include <ATen/ATen.h>
    #include <ATen/cuda/detail/IndexUtils.cuh>
    #include <ATen/cuda/detail/TensorInfo.cuh>
    using namespace at::cuda::detail;
    __global__ void clear(TensorInfo<float, int> x) { x.data[IndexToOffset<float, int, -1>::get(threadIdx.x, x)] = 0; }
    void clear_all(at::Tensor x) {
      auto info = getTensorInfo<float, int>(x);
      info.collapseDims();
      clear<<<1, x.numel()>>>(info);
    }
"""
CLOCK = """
    #include <c10/util/ApproximateClock.h>
    #ifdef _X86INTRIN_H_INCLUDED
    #define SEEN 1
    #else
    #define SEEN 0
    #endif
"""


def line_of(name, stderr):
    return re.search(rf"^  (?:split|slim|plain) +{re.escape(name)}: .*", stderr, re.MULTILINE)[0].strip()


def test_kernels_with_accessors_strides_or_complex_numbers_are_split_and_the_same(project):
    kernels = {"accessing.cu": ACCESSING + STRIDED, "numbers.cu": COMPLEX}
    project.write({"m.cpp": light_module("0"), **kernels})
    done = project.run("load('abridged', ['m.cpp', 'accessing.cu', 'numbers.cu'], verbose=True)", FATWOOD_CHECK=1)
    assert all(line_of(name, done.stderr).startswith("split") for name in kernels), done.stderr
    assert "don't differ" in done.stderr


@pytest.mark.parametrize(
    ("expression", "way"),
    [
        ("at::cat({at::ones({1}), at::ones({2})}).numel()", "slim"),
        ("2 + at::device_of(at::ones({1}))->is_cpu()", "slim"),
        ("2 + at::device_of(std::vector<at::Tensor>{at::ones({1})})->is_cpu()", "slim"),
    ],
)
def test_lists_of_tensors_come_where_they_are_used(project, expression, way):
    project.write({"m.cpp": light_module(expression, "#include <ATen/ATen.h>")})
    done = project.run("print(load('listed', ['m.cpp'], verbose=True).value())")
    assert done.stdout == "3\n"
    assert line_of("m.cpp", done.stderr).startswith(way)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="for x86 only")
@pytest.mark.parametrize(("own", "seen"), [("0", 1), ("(_mm_pause(), 0)", 1)])
def test_the_clock_brings_no_intrinsics_that_the_project_does_not_name(project, own, seen):
    expression = f"10 * (c10::getApproximateTime() > 0) + SEEN + {own}"
    project.write({"m.cpp": light_module(expression, CLOCK)})
    done = project.run("print(load('clock', ['m.cpp'], verbose=True).value())")
    assert done.stdout == f"{10 + seen}\n"


@pytest.mark.parametrize(("expression", "way"), [("3", "split"), ("cuda::std::pair<int, int>{3, 0}.first", "split")])
def test_a_whole_file_loses_an_unused_library_unless_it_then_fails(project, expression, way):
    source = f"#include <thrust/pair.h>\n__global__ void k() {{}}\nint three() {{ return {expression}; }}"
    project.write({"m.cpp": light_module("three()", "int three();"), "k.cu": source})
    done = project.run("print(load('trimmed', ['m.cpp', 'k.cu'], verbose=True).value())")
    assert done.stdout == "3\n"
    assert line_of("k.cu", done.stderr).startswith(way)


@pytest.mark.parametrize(
    ("expression", "way"),
    [
        ("at::ones({2}).cumsum(0).add_(at::ones({2})).max().item<int>()", "slim"),
        ("(at::ones({1}, at::kInt) |= at::full({1}, 2, at::kInt)).item<int>()", "slim"),
        ("1 + at::ones({2}).PASTED(cum, sum)(0)[1].item<int>()", "slim"),
    ],
)
def test_a_tensor_has_the_methods_that_are_used(project, expression, way):
    project.write({"m.cpp": light_module(expression, "#include <ATen/ATen.h>\n#define PASTED(a, b) a##b")})
    own_cache = project.folder / "cache"  # a precompiled Tensor has all its methods
    done = project.run("print(load('methods', ['m.cpp'], verbose=True).value())", FATWOOD_CACHE_DIR=own_cache)
    assert done.stdout == "3\n"
    assert line_of("m.cpp", done.stderr).startswith(way)
