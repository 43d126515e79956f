"""Code that only resembles a fault gets no repair."""

import pytest

TORCH = "#include <torch/extension.h>\n"
LOOKALIKES = {
    "names in comments and strings": TORCH + '// THCudaCheck(x); __shfl(a, 1)\nauto s = "THCCeilDiv(1, 2) cub::Sum";',
    "a ported project's macro": TORCH + "#define THCudaCheck(x) (x)\nvoid f() { THCudaCheck(0); }",
    "a ported project's function": "template <class T> T THCCeilDiv(T a, T b) { return a; }\nint x = THCCeilDiv(1, 2);",
    "a header that is asked for first": "#if __has_include(<THC/THC.h>)\n#include <THC/THC.h>\n#endif",
    "a branch for old torch": TORCH + "#if TORCH_VERSION_MAJOR < 2\n#include <THC/THC.h>\nTHCState* s;\n#endif",
    "a branch that no flag turns on": "#ifdef OLD_STYLE\nvoid f() { THCudaTensor_data(s, t); }\n#endif",
    "a macro that is never expanded": TORCH + "#define GUARD(t) at::cuda::CUDAGuard guard(t.device())",
    "lazyInitCUDA as a statement": TORCH + "void f() { at::globalContext().lazyInitCUDA(); }",
    "glog's checks": TORCH + "#include <glog/logging.h>\nvoid f() { CHECK_EQ(1, 1); }",
    "a solve of its own": TORCH + "int solve(int x) { return x; }\nint y = solve(1);",
    "a factory with its type last": TORCH + "auto f(at::Tensor x) { return at::zeros({1, 2}, x.type()); }",
    "toType given a scalar type": TORCH + "auto f(at::Tensor x) { return x.toType(x.type().scalarType()); }",
    "a guard given a device": TORCH + "void f(at::Tensor d) {}\nvoid g(at::Device d) { at::DeviceGuard guard(d); }",
    "jit operators in a list": TORCH + "torch::jit::RegisterOperators registry({first, second});",
    "the type of the jit": TORCH + "void f(const at::Type& type);",
    "a byte mask that is returned": TORCH
    + "auto f(at::Tensor x) { auto m = at::zeros({1}, at::kByte); x.masked_fill_(m, 0); return m; }",
    "a Sum of its own": "#include <cub/cub.cuh>\nusing namespace cub;\nstruct Sum {};\nauto s = Sum();",
    "a branch for old CUB": "#include <cub/cub.cuh>\n#if CUB_VERSION >= 200800\n#else\nauto s = cub::Sum();\n#endif",
    "its own stand-in for CUB's": "namespace cub { struct Max {}; }\nauto m = cub::Max();",
    "a clockRate of its own": "struct Cpu { int clockRate; };\ncudaDeviceProp p;\nint f(Cpu c) { return c.clockRate; }",
    "shuffles for old CUDA": "#if __CUDACC_VER_MAJOR__ < 9\n__device__ int f(int x) { return __shfl(x, 0); }\n#endif",
    "shuffles for ROCm": "#ifndef USE_ROCM\n#else\n__device__ int f(int x) { return __any(x); }\n#endif",
    "its own shuffle macro": "#define __shfl(x, l) __shfl_sync(~0u, x, l)\n__device__ int f() { return __shfl(1, 0); }",
    "a guarded atomicAdd": "#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 600\n#else\n"
    "__device__ double atomicAdd(double* a, double b) { return b; }\n#endif",
    "an atomicAdd for other types": "__device__ void atomicAdd(float3* a, float3 b) {}",
    "an atomicAdd that meets none of torch's": "__device__ void atomicAdd(int64_t* a, int64_t b) {}",
    "an atomicAdd in a namespace": "namespace own { __device__ double atomicAdd(double* a, double b) { return b; } }",
    "a lerp for other types": "float3 lerp(float3 a, float3 b, float t) { return a; }",
    "a clamp with no std in sight": "template <class T> T clamp(T a, T b, T c) { return a; }\nint x = clamp(1, 2, 3);",
    "an operator's name with other parameters": TORCH
    + "at::Tensor mish(at::Tensor x, int n) { return mish(x); }\nauto y = mish({}, 2);",
    "a kernel template defined later": "template <int N> __global__ void k();\nvoid f() { k<1><<<1, 1>>>(); }\n"
    "template <int N> __global__ void k() {}",
    "includes that come along": "#include <ATen/cuda/CUDAContext.h>\n#include <thrust/device_vector.h>\n"
    "auto s = at::cuda::getCurrentCUDAStream();\nthrust::device_ptr<int> p;",
    "a return in a macro": "#define DONE return 1\nint f() { DONE; }\nint g() { throw 1; }\nint main() {}",
    "argsort given stable": TORCH + "auto f(at::Tensor x) { return x.argsort(true, 0); }",
    "a default beside another constructor": "struct P { P() = default; P(int, int); };\nP p{1, 2};",
    "a texture class of its own": "template <class T> struct texture {};\ntexture<float> image;",
    "a throw statement": "void f(int x) { if (x) throw (x); }",
    "a temporary and a base": "template <class T> struct B : A<T> { B() : A<T>() {}"
    " B f() { g(); B<T>(); return *this; } };",
    "C++20's keywords": "template <class T> concept C = requires(T t) { t; };",
    "an int that shares a bool's name": "void f() { bool n = true; }\nvoid g() { int n = 0; n++; }",
    "a register variable of gcc's": 'void f() { register long r asm("r10"); }',
    "the string ABI with no torch": "#include <string>",
}


@pytest.mark.parametrize("case", LOOKALIKES)
def test_it_is_left_alone(repair, case):
    flags = ("-std=c++20", "-arch=sm_90", *["-D_GLIBCXX_USE_CXX11_ABI=0"] * ("ABI" in case))
    assert repair(LOOKALIKES[case], flags=flags)[0] == []


def test_an_old_standard_keeps_what_it_allows(repair):
    assert repair("int concept = 1;\nvoid f() throw(int);", flags=("-std=c++14",))[0] == []


def test_a_torch_that_still_has_a_name_is_not_given_it(repair):
    headers = {
        "THC/THC.h": "#include <THC/THCGeneral.h>",
        "THC/THCGeneral.h": "struct THCState;\n#define THCudaCheck(x) x",
        "c10/cuda/CUDAStream.h": "",
    }
    source = "#include <THC/THC.h>\nextern THCState* state;\nvoid f() { THCudaCheck(g(state)); }\n"
    assert repair(source, headers=headers)[0] == []
    unit = repair(source + "auto stream = THCState_getCurrentStream(state);", headers=headers)[2]
    assert "THCState_getCurrentStream" in "".join(unit.prelude)
    assert "THCudaCheck" not in "".join(unit.prelude)
    assert not unit.headers
