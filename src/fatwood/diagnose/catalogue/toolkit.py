"""Faults of the CUDA toolkit: absent, partial, or of the wrong version."""

from __future__ import annotations

from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Fault, Rank, says
from fatwood.diagnose.wordings import in_file, missing_header, on_linux, on_windows, package_from

_CHOOSES = "finds or installs a toolkit that fits."
_CUDA_HEADERS = {
    r"(thrust|cub|nv|cuda/std)/.*": "cuda-cccl",
    r"crt/.*": "cuda-nvcc",
    r"cublas\w*\.h": "libcublas-dev",
    r"cusparse\w*\.h": "libcusparse-dev",
    r"cusolver\w*\.h": "libcusolver-dev",
    r"curand\w*\.h": "libcurand-dev",
    r"cufft\w*\.h": "libcufft-dev",
    r"cudnn(_v\d|_version)?\.h": "cudnn",
    r"nccl\.h": "nccl",
    r"nvrtc\.h": "cuda-nvrtc-dev",
    r"nvml\.h": "cuda-nvml-dev",
    r"nvToolsExt\w*\.h|nvtx3/.*": "cuda-nvtx-dev",
    r"cuda_[pP]rofiler\w*\.h": "cuda-profiler-api",
    r"(cuda(_(runtime|runtime_api|fp\d+|bf16|pipeline))?|cuComplex|cooperative_groups|device_launch_parameters"
    r"|driver_types|vector_types|builtin_types|library_types)\.h": "cuda-cudart-dev",
}


def _toolkit_path_is_a_list(clue: Clue) -> bool:
    return not clue.windows and clue.follows(r"-(i|isystem|l)(:usr|[\w.-]{0,60}cuda[\d.-]{0,6}:[a-z])", 4000)


def _is_setuptools_error(clue: Clue) -> bool:
    """setuptools prints a bare `error:` where Python would name the exception."""
    return clue.scene.log.text[clue.scene.log.offset(clue.match.start)] == "e"


def _is_a_failure(clue: Clue) -> bool:
    """DeepSpeed prints the same words as a warning when it is told to skip its check."""
    return not clue.precedes("detecteddsskipcudacheck|butsincetheapisarecompatible", 120)


FAULTS = (
    Fault(
        "cuda-toolkit-not-found",
        signs=[
            says("CUDA_HOME environment variable is not set", "CUDA_HOME does not exist, unable to compile CUDA"),
            says("Error: ...was requested, but nvcc was not found", "Error: ...Cannot find CUDA_HOME"),
            says("Error: The nvcc binary could not be located", "No CUDA toolkit found"),
            says("CUDA was not found on the system, please set the CUDA_HOME"),
            says("NameError", when=lambda clue: clue.mentions("was requested, but nvcc was not found")),
            says(
                "unsupported operand type(s) for +: NoneType and str",
                when=lambda clue: clue.follows(r"binnvcc|cudahome", 300),
            ),
            says(
                "nvcc: <command not found|not found|No such file>", "No such file or directory: nvcc", last_resort=True
            ),
        ],
        cause="No CUDA toolkit was found. torch's wheels and conda's `cudatoolkit` hold the run-time libraries but no "
        "nvcc. A CPU-only torch gives the same message.",
        fix="Install the CUDA toolkit {torch_cuda|of the version in `torch.version.cuda`} and set CUDA_HOME to the "
        "folder that holds bin/nvcc. If `torch.version.cuda` is None, install a CUDA build of torch first.",
        avoid="Setting CUDA_HOME to /usr/local/cuda when nothing is there.",
        automatic=_CHOOSES,
    ),
    Fault(
        "cuda-home-wrong",
        signs=[
            says("No such file or directory: {nvcc:path}", when=lambda clue: clue.like("nvcc", ".+/nvcc")),
            says(
                "bin/nvcc{nvcc:before}<: No such file|: not found|: command not found|failed: No such file>",
                "<unable to execute|nvcc not found at> {nvcc:path}",
                when=lambda clue: on_linux(clue) and clue.like("nvcc", ".+/nvcc"),
            ),
            missing_header(r"cu\w+\.h", _toolkit_path_is_a_list),
            says("cannot find -lcudart", when=_toolkit_path_is_a_list),
        ],
        explains=["cuda-headers-missing", "link-cudart-not-found", "cuda-toolkit-not-found"],
        cause="CUDA_HOME doesn't name one folder that holds a toolkit[[: the build tried to run {nvcc}]]. It is a "
        "single path, and can't be added to as PATH can.",
        fix="Find nvcc with `which -a nvcc` or `ls /usr/local/cuda*/bin/nvcc`, and set CUDA_HOME to the folder above "
        "its bin, alone. If there is none, install the toolkit.",
        avoid="`export CUDA_HOME=$CUDA_HOME:/usr/local/cuda`.",
        automatic=_CHOOSES,
    ),
    Fault(
        "nvcc-not-found",
        signs=[
            says(
                "error: [WinError 2]",
                when=lambda clue: (
                    (clue.follows("buildext|checkcudaversion|nvcc", 2500) or _is_setuptools_error(clue))
                    and not clue.follows(r"\[(where|cl|ninja|git|cmake)\b|ninjaavailab", 900)
                ),
            ),
            says("CreateProcess failed", when=lambda clue: clue.follows(r"failed:(?:(?!\[\d).)*binnvcc", 6000)),
            says("nvcc not found at", when=on_windows),
            says("nvcc<.exe|> <failed: None|failed: No such file|is not recognized as an internal>", when=on_windows),
        ],
        cause="Windows could not start a program that the build needs. At this point that is nvcc, which torch looks "
        "for in `%CUDA_HOME%\\bin`.",
        fix="Check `where nvcc`, and set CUDA_HOME to the one folder of a full toolkit, with no quotes or semicolons. "
        "Install the toolkit[[ {torch_cuda}]] if there is none.",
        avoid="Taking it for the warning about cl, which has the same error number.",
        automatic=_CHOOSES,
    ),
    Fault(
        "cuda-version-mismatch",
        signs=[
            says(
                "detected CUDA version ({cuda:number}) mismatches the version that was used to compile "
                "PyTorch ({torch_cuda:number})",
                "mismatches the version that was used to compile...{cuda:number}, {torch_cuda:number})",
                "Installed CUDA version {cuda:number} does not match the version torch was compiled with "
                "{torch_cuda:number}",
                when=_is_a_failure,
            ),
            says(
                "does not match the version used to compile Pytorch binaries. Pytorch binaries were compiled with "
                "Cuda {torch_cuda:number}",
                "mismatches the version that was used to compile",
                last_resort=True,
            ),
        ],
        cause="The nvcc in use is CUDA {cuda|of one version}, but torch[[ {torch}]] was built for CUDA "
        "{torch_cuda|of another}.",
        fix="Point CUDA_HOME at a toolkit of CUDA {torch_cuda|in torch's version}, or install a torch built for CUDA "
        "{cuda|of nvcc's version}. With pip, add `--no-build-isolation` so that the build sees your torch.",
        avoid="Deleting the check. Going by nvidia-smi, which shows the driver's CUDA version and not the toolkit's.",
        automatic=_CHOOSES,
    ),
    Fault(
        "cuda-headers-missing",
        signs=[missing_header("|".join(_CUDA_HEADERS))],
        derive=package_from(_CUDA_HEADERS),
        cause="The CUDA[[ {cuda}]] installation is partial: {header|one of its headers} is not on the include path.",
        fix="Install {package|the development package} at the toolkit's version, or the whole `cuda-toolkit`. If the "
        "header is under conda's targets/x86_64-linux/include, add that folder to CPATH.",
        avoid="Copying headers in one at a time.",
        automatic="takes the headers from torch's own NVIDIA wheels, or installs them.",
    ),
    Fault(
        "nvcc-too-old-for-flags",
        signs=[
            says("Value {option} is not defined for option std"),
            says(
                "nvcc fatal: Unknown option {option:word}",
                when=lambda clue: clue.like(
                    "option",
                    r"-*(std|generate-dependencies\S*|dependency-output|threads|t\d*|M?MD|allow-unsup\S*|"
                    r"extended-lambda|forward-unknown\S*|static-global\S*|list-gpu\S*|diag-suppress\S*|compress-mode\S*)",
                ),
            ),
        ],
        cause="{nvcc|The nvcc in use}[[ (CUDA {cuda})]] is too old to know {option|a flag} that the build passes. A "
        "distribution's old /usr/bin/nvcc often hides a newer one.",
        fix="Run `nvcc -V`, and point CUDA_HOME at a toolkit of torch's CUDA version[[, {torch_cuda}]].",
        avoid="Taking `torch.version.cuda` for the compiler's version.",
        automatic=_CHOOSES,
    ),
    Fault(
        "glibc-too-new-for-nvcc",
        signs=[
            says(
                "exception specification is incompatible with that of previous function {name:word}",
                when=lambda clue: clue.like("name", "(sinpi|cospi|rsqrt)f?") or in_file("mathcalls.*")(clue),
            )
        ],
        rank=Rank.SWEEPING,
        cause="This system's glibc declares {name|sinpi, cospi or rsqrt} in a way that clashes with the headers of "
        "CUDA[[ {cuda}]]. glibc 2.41 added sinpi and cospi, and 2.42 added rsqrt.",
        fix="Use a newer toolkit, or compile against an older glibc: conda-forge's `gxx_linux-64` with "
        "`sysroot_linux-64=2.17`, selected by CC and CXX.",
        avoid="Trying other gcc versions from the system, which all use the same glibc.",
        automatic="picks a toolkit and compiler that fit this glibc.",
    ),
    Fault(
        "no-toolchain",
        cause="No compiler and toolkit here fit this torch[[: {problem}]].",
        fix="Run `fatwood doctor` to see each candidate and why it was passed over.",
    ),
)
