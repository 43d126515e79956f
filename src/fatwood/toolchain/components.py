"""The parts of CUDA that a toolkit may come without, and where each is to be had."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fatwood.model.target import Version
from fatwood.toolchain.model import Requirements


@dataclass(frozen=True)
class Component:
    name: str
    header: str  # one that proves it present
    headers: str  # a pattern for all of its own
    libraries: str  # likewise, as they follow -l
    conda: str  # its development package
    wheel: str  # NVIDIA's, less the suffix "-cu11" or "-cu12"
    megabytes: int = 1  # of that wheel, roughly

    def wheel_for(self, release: Version) -> str:
        return self.wheel if release >= (13,) else f"{self.wheel}-cu{release[0]}"


COMPONENTS = {
    component.name: component
    for component in (
        Component("cudart", "cuda_runtime.h", "", "cudart", "cuda-cudart-dev", "nvidia-cuda-runtime"),
        Component("cccl", "thrust/complex.h", "", "", "cuda-cccl", "nvidia-cuda-cccl", 2),
        Component("driver", "", "", "cuda", "cuda-driver-dev", ""),
        Component("cublas", "cublas_v2.h", r"cublas\w*\.h", "cublas|cublasLt", "libcublas-dev", "nvidia-cublas", 420),
        Component(
            "cusparse", "cusparse.h", r"cusparse(_v2)?\.h", "cusparse", "libcusparse-dev", "nvidia-cusparse", 200
        ),
        Component("cusolver", "cusolverDn.h", r"cusolver\w*\.h", "cusolver", "libcusolver-dev", "nvidia-cusolver", 130),
        Component("curand", "curand_kernel.h", r"curand\w*\.h", "curand", "libcurand-dev", "nvidia-curand", 60),
        Component("cufft", "cufft.h", r"cufft\w*\.h", "cufftw?", "libcufft-dev", "nvidia-cufft", 170),
        Component("nvrtc", "nvrtc.h", r"nvrtc\.h", "nvrtc", "cuda-nvrtc-dev", "nvidia-cuda-nvrtc", 25),
        Component("nvjitlink", "nvJitLink.h", r"nvJitLink\.h", "nvJitLink", "libnvjitlink-dev", "nvidia-nvjitlink", 40),
        Component("npp", "npp.h", r"npp\w*\.h", r"npp[a-z]+", "libnpp-dev", "nvidia-npp", 150),
        Component("nvjpeg", "nvjpeg.h", r"nvjpeg\.h", "nvjpeg", "libnvjpeg-dev", "nvidia-nvjpeg", 5),
        Component("nvml", "nvml.h", r"nvml\.h", "nvidia-ml", "cuda-nvml-dev", "nvidia-nvml-dev"),
        Component("nvtx", "nvtx3/nvToolsExt.h", r"nvtx3/.*|nvToolsExt\w*\.h", "", "cuda-nvtx-dev", "nvidia-nvtx"),
        Component(
            "profiler",
            "cuda_profiler_api.h",
            r"cuda_profiler_api\.h|cudaProfiler\.h",
            "",
            "cuda-profiler-api",
            "nvidia-cuda-profiler-api",
        ),
    )
}
ESSENTIAL = ("cudart", "cccl")  # no file with torch's headers compiles without them
_BEHIND_TORCH = ("cublas", "cusparse", "cusolver")  # ATen/cuda/CUDAContext.h includes theirs
_TORCH_CUDA_HEADER = re.compile(r"THC|(ATen|torch/csrc|caffe2)/.*(cuda|cudnn|nccl)", re.IGNORECASE)


def wanted(needs: Requirements, release: Version) -> list[Component]:
    """Where the sources are unknown, the headers behind torch's are taken if small: before CUDA 12 they are 750 MB."""
    unknown = not needs.cuda_headers and release >= (12,)
    behind_torch = unknown or any(_TORCH_CUDA_HEADER.match(name) for name in needs.cuda_headers)
    return [
        component
        for component in COMPONENTS.values()
        if component.name in ESSENTIAL
        or (behind_torch and component.name in _BEHIND_TORCH)
        or any(re.fullmatch(component.headers, name) for name in needs.cuda_headers if name)
        or linked(component, needs)
    ]


def linked(component: Component, needs: Requirements) -> list[str]:
    return [name for name in needs.libraries if name and re.fullmatch(component.libraries, name)]
