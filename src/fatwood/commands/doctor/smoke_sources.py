"""The sources of the smoke test. They include none of torch's headers, which would take minutes to compile."""

# Each of these exported functions returns null if all is well, and otherwise a message.
HOST_CHECK, GPU_CHECK = "check_host", "check_gpu"

_EXPORT = """
#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C"
#endif
"""
# Streams and exceptions are what tie an extension to the libstdc++ of its compiler. Windows has no such tie.
HOST_SOURCE = f"""#include <Python.h>
#include <cstdint>
{_EXPORT}
#ifdef _MSC_VER
EXPORT const char* {HOST_CHECK}() {{ return nullptr; }}
#else
#include <iostream>
#include <sstream>
#include <stdexcept>

EXPORT const char* {HOST_CHECK}() {{
  try {{
    std::ostringstream text;
    text << 6 * 7;
    throw std::runtime_error(text.str());
  }} catch (const std::exception& error) {{
    return std::string(error.what()) == "42" ? nullptr : "the C++ library gave a wrong result";
  }}
}}
#endif
"""
CUDA_SOURCE = f"""#include <cuda_runtime.h>
#include <cstdio>
#ifndef _MSC_VER
#include <cuda_fp16.h>
#include <functional>  // Some releases of nvcc can't parse gcc's version of this header.
#endif
{_EXPORT}
__global__ void count(int* total) {{ atomicAdd(total, static_cast<int>(threadIdx.x)); }}

EXPORT const char* {GPU_CHECK}() {{
  int *total = nullptr, result = 0;
  cudaError_t status = cudaMalloc(&total, sizeof(int));
  if (!status) status = cudaMemset(total, 0, sizeof(int));
  if (!status) {{
    count<<<1, 32>>>(total);
    status = cudaGetLastError();
  }}
  if (!status) status = cudaMemcpy(&result, total, sizeof(int), cudaMemcpyDeviceToHost);
  static char problem[256];
  snprintf(problem, sizeof problem, "CUDA error: %s", cudaGetErrorString(status));
  return status ? problem : result == 31 * 32 / 2 ? nullptr : "the kernel gave a wrong result";
}}
"""
