"""Describes this Python, its torch and its GPUs, in the form that `fatwood.model.target` reads."""

from __future__ import annotations

import ctypes
import os
import sys
import sysconfig
from typing import Any


def target_facts(with_gpus: bool = True) -> dict[str, Any]:
    import torch

    gpus, driver = _gpus(torch) if with_gpus and torch.version.cuda else ([], None)
    return {"python": python_facts(), "torch": _torch_facts(torch), "gpus": sorted(set(gpus)), "driver": driver}


def python_facts() -> dict[str, Any]:
    # An isolated build's environment is temporary. The extension is built for the environment that lends it torch.
    lender = next(filter(None, (getattr(finder, "fatwood_lender", None) for finder in sys.meta_path)), None)
    return {
        "executable": lender["python"] if lender else sys.executable,
        "version": list(sys.version_info[:3]),
        "prefix": lender["prefix"] if lender else sys.prefix,
        "base_prefix": sys.base_prefix,
        "include_dir": sysconfig.get_path("include", "nt" if os.name == "nt" else "posix_prefix"),
        "abi": sysconfig.get_config_var("EXT_SUFFIX"),
        "platform": sysconfig.get_platform(),
        "libstdcxx": _loaded_libstdcxx(),
    }


def _torch_facts(torch: Any) -> dict[str, Any]:
    # torch.cuda.get_arch_list() is empty without a GPU.
    archs = getattr(torch._C, "_cuda_getArchFlags", lambda: None)() or ""
    return {
        "version": str(torch.__version__),
        "git_version": torch.version.git_version,
        "root": os.path.dirname(os.path.abspath(torch.__file__)),
        "cuda": torch.version.cuda,
        "rocm": bool(torch.version.hip),
        "cxx11_abi": bool(torch._C._GLIBCXX_USE_CXX11_ABI),
        "archs": archs.split(),
    }


def _loaded_libstdcxx() -> str | None:
    try:
        with open("/proc/self/maps", "rb") as maps:
            line = next(line for line in maps if b"/libstdc++.so" in line)
    except (OSError, StopIteration):
        return None
    return os.fsdecode(line[line.index(b"/") :].rstrip())


def _gpus(torch: Any) -> tuple[list[tuple[int, int]], tuple[int, int] | None]:
    """Return the compute capabilities of the visible GPUs, and the driver's CUDA version.

    Asking torch initializes CUDA, which takes a good part of a second and forbids a later fork. NVML does neither, so
    it is asked unless CUDA is initialized already.
    """
    gpus, driver = _ask_nvml()
    driver = driver or _ask_driver_library()
    if gpus and not torch.cuda.is_initialized():
        return (gpus if torch.cuda.device_count() else []), driver
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [tuple(torch.cuda.get_device_capability(index)) for index in range(count)], driver


def _ask_nvml() -> tuple[list[tuple[int, int]], tuple[int, int] | None]:
    try:
        nvml = ctypes.CDLL("nvml.dll" if os.name == "nt" else "libnvidia-ml.so.1")
    except OSError:
        return [], None
    if nvml.nvmlInit_v2() != 0:
        return [], None
    count, version, major, minor = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    handle = ctypes.c_void_p()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    nvml.nvmlSystemGetCudaDriverVersion(ctypes.byref(version))
    gpus = [
        (major.value, minor.value)
        for index in range(count.value)
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)) == 0
        and nvml.nvmlDeviceGetCudaComputeCapability(handle, ctypes.byref(major), ctypes.byref(minor)) == 0
    ]
    return gpus, _cuda_version(version.value)


def _ask_driver_library() -> tuple[int, int] | None:
    """Return the driver's CUDA version where there is no NVML, as on a Jetson. The call doesn't initialize CUDA."""
    version = ctypes.c_int()
    try:
        status = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuDriverGetVersion(
            ctypes.byref(version)
        )
    except (AttributeError, OSError):
        return None
    return _cuda_version(version.value) if status == 0 else None


def _cuda_version(number: int) -> tuple[int, int] | None:
    return (number // 1000, number % 1000 // 10) if number else None
