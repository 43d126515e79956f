"""The components of CUDA that a toolkit may lack, and the packages that provide them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fatwood.model.target import Version
from fatwood.toolchain.model import Requirements


@dataclass(frozen=True)
class Component:
    """A library or a set of headers that NVIDIA packages separately from nvcc."""

    name: str
    header: str  # The component is present if this header is.
    headers: str  # A pattern that matches each of its headers.
    libraries: str  # A pattern that matches each of its libraries, as named after -l.
    conda: str  # The name of its development package on conda-forge.
    wheel: str  # The name of NVIDIA's wheel, without the suffix "-cu11" or "-cu12".
    megabytes: int = 1  # The approximate size of that wheel.

    def archive_for(self, release: Version) -> str:
        """Return the name under which NVIDIA's manifest of redistributable archives lists the component."""
        if self.name == "profiler" and release < (11, 8):
            return "cuda_nvprof"
        # conda-forge names its packages after the archives, from which it makes them.
        usual = self.conda.removesuffix("-dev").replace("-", "_")
        return {"driver": "cuda_cudart", "nvml": "cuda_nvml_dev"}.get(self.name, usual)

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
# These folders of a prefix hold CUDA's headers. conda-forge's packages for Windows keep Thrust and CUB in the second.
INCLUDE_FOLDERS = (("include",), ("include", "targets", "x64"))
ESSENTIAL = ("cudart", "cccl")  # No file that includes torch's headers compiles without these.
_INCLUDED_BY_TORCH = ("cublas", "cusparse", "cusolver")  # ATen/cuda/CUDAContext.h includes their headers.
_TORCH_CUDA_HEADER = re.compile(r"THC|(ATen|torch/csrc|caffe2)/.*(cuda|cudnn|nccl)", re.IGNORECASE)


def required_components(requirements: Requirements, release: Version) -> list[Component]:
    """Return the components that a build requires.

    If its includes are unknown, the libraries that torch's headers include count only from CUDA 12 on. Before that,
    they are a download of 750 MB.
    """
    is_assumed = not requirements.cuda_headers and release >= (12,)
    includes_torch_cuda = is_assumed or any(_TORCH_CUDA_HEADER.match(name) for name in requirements.cuda_headers)
    return [
        component
        for component in COMPONENTS.values()
        if component.name in ESSENTIAL
        or (includes_torch_cuda and component.name in _INCLUDED_BY_TORCH)
        or any(re.fullmatch(component.headers, name) for name in requirements.cuda_headers if name)
        or linked_libraries(component, requirements)
    ]


def linked_libraries(component: Component, requirements: Requirements) -> list[str]:
    """Return the libraries of the component that the build links."""
    return [name for name in requirements.libraries if name and re.fullmatch(component.libraries, name)]
