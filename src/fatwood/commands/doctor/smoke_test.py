"""A tiny library, built with the chosen toolchain. It has none of torch's headers, which would cost minutes."""

from __future__ import annotations

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Target
from fatwood.toolchain import Compiler, Toolchain, probe_cache, windows
from fatwood.toolchain.assemble.views import digest
from fatwood.util import files

HOST_CHECK, GPU_CHECK = "check_host", "check_gpu"

_EXPORT = """
#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C"
#endif
"""
# Streams and exceptions are what tie an extension to the libstdc++ of its compiler. Windows has no such tie.
_HOST_SOURCE = f"""#include <Python.h>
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
_CUDA_SOURCE = f"""#include <cuda_runtime.h>
#include <cstdio>
#ifndef _MSC_VER
#include <cuda_fp16.h>
#include <functional>  // some releases of nvcc can't parse gcc's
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
_TIME_OUT = 300


@dataclass(frozen=True)
class Built:
    library: Path | None
    log: str = ""  # of the step that failed


def build(toolchain: Toolchain, target: Target, scratch: Path) -> Built:
    """A library that was built before, by these very programs, is used again."""
    name = "proof.dll" if target.python.windows else "proof.so"
    steps = _steps(toolchain, target, name)
    parts = (toolchain.host, toolchain.cuda_host, toolchain.cuda)
    watched = [path for part in parts if part for path in (*part.programs, *part.include_dirs)]
    key = digest(
        (steps, _HOST_SOURCE, _CUDA_SOURCE, list(map(probe_cache.stamp, watched)), probe_cache.environment_key())
    )
    kept = probe_cache.root() / "proofs" / f"{key}-{name}"
    if kept.is_file():
        return Built(kept)
    (scratch / "host.cpp").write_text(_HOST_SOURCE)
    (scratch / "kernel.cu").write_text(_CUDA_SOURCE)
    for step in steps:
        if failure := _run(step, toolchain.host, scratch):
            return Built(None, f"FAILED: {name}\n{subprocess.list2cmdline(step)}\n{failure}")
    try:
        files.publish(kept, (scratch / name).read_bytes())
    except OSError:
        return Built(scratch / name)
    return Built(kept)


def forget(library: Path) -> None:
    """One that failed to load may have been damaged in the store, so it is not trusted again."""
    with contextlib.suppress(OSError):
        library.unlink()


def _run(step: list[str], host: Compiler, folder: Path) -> str | None:
    environment = {**os.environ, "TMPDIR": str(folder)}
    if host.family == "msvc":
        environment = windows.variables(host, environment)
    try:
        done = subprocess.run(
            step,
            cwd=windows.ascii_path(str(folder)) if host.family == "msvc" else folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_TIME_OUT,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"error: {error}"
    return done.stdout or f"exit status {done.returncode}" if done.returncode else None


def _steps(toolchain: Toolchain, target: Target, name: str) -> list[list[str]]:
    host, toolkit, python, standard = toolchain.host, toolchain.cuda, target.python, target.torch.standard
    driver = [*host.launcher, host.cxx, *host.flags]
    libraries = [*(toolkit.library_dirs if toolkit else ()), *toolchain.library_dirs]
    if python.windows:
        includes = [f"/I{folder}" for folder in (python.include_dir, *toolchain.include_dirs)]
        for_nvcc = ["--use-local-env", "-Xcompiler", "/MD,/EHsc,/Zc:preprocessor"]
        link = [*driver, "/nologo", "/LD", "/MD", "/EHsc", f"/std:c++{standard}", *includes, "host.cpp"]
        link += [*(["kernel.obj", "cudart.lib"] if toolkit else []), f"/Fe{name}", "/link"]
        link += [f"/LIBPATH:{folder}" for folder in (*libraries, os.path.join(python.base_prefix, "libs"))]
    else:
        last = [f"-idirafter{folder}" for folder in toolchain.include_dirs]
        for_nvcc = [word for flag in ("-fPIC", *last) for word in ("-Xcompiler", flag)]
        link = [*driver, "-shared", "-fPIC", f"-std=c++{standard}", f"-I{python.include_dir}", *last, "host.cpp"]
        link += ["-o", name, *(f"-L{folder}" for folder in libraries)]
        if toolkit:
            link += ["kernel.o", "-lcudart"]
            link += [word for folder in toolkit.runtime_dirs for word in ("-Xlinker", f"-rpath={folder}")]
    if toolkit is None:
        return [link]
    # For each GPU the newest architecture that it can run, and PTX of the same for one that the toolkit predates.
    runnable = ([arch for arch in toolkit.archs if arch <= major * 10 + minor] for major, minor in target.gpus)
    archs = sorted({max(known, default=toolkit.archs[0]) for known in runnable})
    spelled = windows.ascii_path if python.windows else str  # nvcc.exe loses the letters that its code page lacks
    nvcc = [*toolkit.launcher, spelled(toolkit.nvcc), "-ccbin", spelled((toolchain.cuda_host or host).cxx)]
    nvcc += [f"-std=c++{standard}", *toolchain.nvcc_flags, *for_nvcc]
    nvcc += [f"-I{spelled(folder)}" for folder in toolkit.include_dirs]
    nvcc += [f"-gencode=arch=compute_{arch},code=[sm_{arch},compute_{arch}]" for arch in archs]
    return [[*nvcc, "-c", "kernel.cu"], link]
