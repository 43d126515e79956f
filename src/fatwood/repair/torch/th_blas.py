"""Defines shims for the BLAS calls of TH and THC.

Their matrices are in column-major order, and `t` or `n` says whether one is transposed.
"""

from __future__ import annotations

from fatwood.repair.shims import Shim
from fatwood.repair.torch.th_names import STATE

_KINDS = (("Float", "S", "float"), ("Double", "D", "double"))
_GEMM = "char ta, char tb, int64_t m, int64_t n, int64_t k, {T} alpha, {A} a, int64_t lda{sa}, {A} b, int64_t ldb{sb}, {T} beta, {C} c, int64_t ldc"  # noqa: E501
_GEMV = (
    "char t, int64_t m, int64_t n, {T} alpha, {A} a, int64_t lda, {A} x, int64_t incx, {T} beta, {C} y, int64_t incy"
)
_GER = "int64_t m, int64_t n, {T} alpha, {A} x, int64_t incx, {A} y, int64_t incy, {C} a, int64_t lda"
_DOT = "int64_t n, {A} x, int64_t incx, {A} y, int64_t incy"

_ON_CPU = """
#include <ATen/ATen.h>
namespace th_compat {
template <typename T> at::Tensor strided(const T* data, at::IntArrayRef sizes, at::IntArrayRef strides) {
  return at::from_blob(const_cast<T*>(data), sizes, strides, at::TensorOptions(c10::CppTypeToScalarType<T>::value));
}
template <typename T> at::Tensor matrix(char t, const T* data, int64_t rows, int64_t columns, int64_t ld) {
  return t == 'n' || t == 'N' ? strided(data, {rows, columns}, {1, ld}) : strided(data, {rows, columns}, {ld, 1});
}
}"""
_CPU_CALLS = {
    "gemm": (
        _GEMM,
        "matrix('n', c, m, n, ldc).addmm_(matrix(ta, a, m, k, lda), matrix(tb, b, k, n, ldb), beta, alpha)",
    ),
    "gemv": (
        _GEMV,
        "if (t != 'n' && t != 'N') std::swap(m, n);\n"
        "  strided(y, {m}, {incy}).addmv_(matrix(t, a, m, n, lda), strided(x, {n}, {incx}), beta, alpha)",
    ),
    "ger": (_GER, "matrix('n', a, m, n, lda).addr_(strided(x, {m}, {incx}), strided(y, {n}, {incy}), 1, alpha)"),
    "dot": (_DOT, "return strided(x, {n}, {incx}).dot(strided(y, {n}, {incy})).item().toDouble()"),
    "axpy": (
        "int64_t n, {T} alpha, {A} x, int64_t incx, {C} y, int64_t incy",
        "strided(y, {n}, {incy}).add_(strided(x, {n}, {incx}), alpha)",
    ),
    "scal": ("int64_t n, {T} alpha, {C} x, int64_t incx", "strided(x, {n}, {incx}).mul_(alpha)"),
}

# THC took any leading dimension for a matrix of one column, where cuBLAS checks it. cuBLAS itself comes with torch.
_ON_GPU = """
#include <ATen/cuda/CUDAContext.h>
#include <climits>
#ifdef _MSC_VER
#pragma comment(lib, "cublas.lib")
#endif
namespace th_compat {
inline cublasOperation_t op(char t) { return t == 'n' || t == 'N' ? CUBLAS_OP_N : CUBLAS_OP_T; }
inline int narrow(int64_t size) {
  TORCH_CHECK(size <= INT_MAX, "cuBLAS takes no size above ", INT_MAX);
  return static_cast<int>(size);
}
inline int leading(char t, int64_t rows, int64_t columns, int64_t ld) {
  if (op(t) != CUBLAS_OP_N) std::swap(rows, columns);
  return narrow(columns > 1 ? ld : rows > 1 ? rows : 1);
}
}"""
_PRODUCT = (
    "op(ta), op(tb), narrow(m), narrow(n), narrow(k), &alpha, a, leading(ta, m, k, lda){sa},\n"
    "      b, leading(tb, k, n, ldb){sb}, &beta, c, leading('n', m, n, ldc)"
)
_GPU_CALLS = {
    "gemm": (_GEMM, _PRODUCT),
    "gemmBatched": (_GEMM + ", int64_t count", _PRODUCT + ", narrow(count)"),
    "gemmStridedBatched": (_GEMM + ", int64_t sc, int64_t count", _PRODUCT + ", sc, narrow(count)"),
    "gemv": (_GEMV, "op(t), narrow(m), narrow(n), &alpha, a, leading('n', m, n, lda), x, incx, &beta, y, incy"),
    "ger": (_GER, "narrow(m), narrow(n), &alpha, x, incx, y, incy, a, leading('n', m, n, lda)"),
    "dot": (_DOT, "narrow(n), x, incx, y, incy, &result"),
}


def _function(name: str, parameters: str, scalar: str, body: str) -> str:
    pointer = "**" if name.endswith("mBatched") else "*"
    strides = {key: f", int64_t {key}" if "Strided" in name else "" for key in ("sa", "sb")}
    listed = parameters.format(T=scalar, A=f"const {scalar}{pointer}", C=scalar + pointer, **strides)
    result = scalar if name.endswith("dot") else "void"
    return f"inline {result} {name}({listed}) {{\n  using namespace th_compat;\n  {body};\n}}"


def _on_cpu(kind: str, scalar: str, call: str) -> Shim:
    name, (parameters, body) = f"TH{kind}Blas_{call}", _CPU_CALLS[call]
    return Shim(name, "TH/generic/THBlas.h", (_ON_CPU, _function(name, parameters, scalar, body)), call)


def _on_gpu(letter: str, scalar: str, call: str) -> Shim:
    name, (parameters, arguments) = f"THCudaBlas_{letter}{call}", _GPU_CALLS[call]
    arguments = arguments.format(**{key: f", {key}" if "Strided" in call else "" for key in ("sa", "sb")})
    body = f"TORCH_CUDABLAS_CHECK(cublas{letter}{call}(at::cuda::getCurrentCUDABlasHandle(),\n      {arguments}))"
    if call == "dot":
        body = f"{scalar} result;\n  {body};\n  return result"
    return Shim(name, "THC/THCBlas.h", (STATE, _ON_GPU, _function(name, "THCState*, " + parameters, scalar, body)))


SHIMS = (
    *(_on_cpu(kind, scalar, call) for kind, _, scalar in _KINDS for call in _CPU_CALLS),
    *(_on_gpu(letter, scalar, call) for _, letter, scalar in _KINDS for call in _GPU_CALLS),
)
