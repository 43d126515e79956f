"""Faults of the architecture list: a GPU that torch, nvcc, the binary or the driver doesn't cover."""

from __future__ import annotations

from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Facts, Fault, says
from fatwood.model.target import parse_version

_UNSUPPORTED = (
    "Unsupported gpu architecture <compute|sm>_{arch:number}",
    "Value <compute|sm>_{arch:number}<a|f|> is not defined for option gpu",
)
_FIRST_CUDA = {
    60: "8.0",
    61: "8.0",
    70: "9.0",
    72: "9.2",
    75: "10.0",
    80: "11.0",
    86: "11.1",
    87: "11.4",
    89: "11.8",
    90: "11.8",
}
_FIRST_CUDA |= {100: "12.8", 101: "12.8", 120: "12.8", 103: "12.9", 121: "12.9", 88: "13.0", 110: "13.0"}
_LISTS = "builds for the GPU at hand, with an nvcc that knows it."


def _dropped_in(arch: int) -> int | None:
    """The first CUDA major version without this architecture."""
    return 9 if arch < 30 else 11 if arch < 35 else 12 if arch < 50 else 13 if arch < 75 or arch == 101 else None


def _is_dropped(clue: Clue) -> bool:
    """nvcc has the same words for too old and too new, and what CUDA 13 dropped can be either."""
    arch, cuda = parse_version(clue.fact("arch"))[0], clue.version("cuda") or clue.version("cuda_in_prose")
    dropped = _dropped_in(arch)
    if dropped != 13:
        return dropped is not None
    if cuda:
        return cuda >= (13,)
    # Every torch for CUDA 13 is 2.9 or later and needs Python 3.10, whose distutils says "exit code".
    python, torch = clue.version("python") or (3, 10), clue.version("torch") or (2, 9)
    return arch != 101 and python >= (3, 10) and torch >= (2, 9) and not clue.mentions("nvcc failed with exit status")


def _about_arch(facts: Facts) -> dict[str, str]:
    arch = (parse_version(facts("arch")) or (0,))[0]
    if not arch:
        return {}
    return {"sm": f"sm_{arch}", "first": _FIRST_CUDA.get(arch, ""), "dropped": str(_dropped_in(arch) or "")}


FAULTS = (
    Fault(
        "arch-too-new-for-nvcc",
        signs=[says(*_UNSUPPORTED, when=lambda clue: not _is_dropped(clue))],
        derive=_about_arch,
        cause="{nvcc|The nvcc in use}[[ (CUDA {cuda})]] is too old to know {sm|this GPU architecture}"
        "[[, which came with CUDA {first}]].",
        fix="Point CUDA_HOME at a newer toolkit[[, {first} or later,]] of torch's major version. Or build for an older "
        "architecture that this nvcc knows, with PTX: for example `TORCH_CUDA_ARCH_LIST=7.5+PTX`.",
        avoid="Updating the driver. Lowering the architecture without `+PTX`, which builds and then can't run.",
        automatic=_LISTS,
    ),
    Fault(
        "arch-dropped-by-nvcc",
        signs=[says(*_UNSUPPORTED, when=_is_dropped)],
        derive=_about_arch,
        cause="The build asks for {sm|an old GPU architecture}, which nvcc dropped[[ in CUDA {dropped}]]"
        "[[; this is CUDA {cuda}]]. Such lists are usually written into setup.py.",
        fix="Take {sm|it} out of the project's `-gencode` flags or its TORCH_CUDA_ARCH_LIST. If it is your own GPU's, "
        "use an older toolkit and torch.",
        avoid="A newer toolkit. Exporting TORCH_CUDA_ARCH_LIST when setup.py overwrites it.",
        automatic="drops the architectures that nvcc can't build.",
    ),
    Fault(
        "arch-unknown-to-torch",
        signs=[says("Unknown CUDA arch ({arch}) or GPU not supported")],
        cause="This torch[[ {torch}]] doesn't know the architecture {arch|asked for}, which came from the GPU or from "
        "TORCH_CUDA_ARCH_LIST. nvcc has not run yet.",
        fix="Set TORCH_CUDA_ARCH_LIST to architectures that this torch lists, ending in `+PTX` (such as `8.6+PTX`), or "
        "install a newer torch.",
        avoid="Upgrading only the toolkit. Copying a newer cpp_extension.py over torch's.",
        automatic=_LISTS,
    ),
    Fault(
        "empty-arch-list",
        signs=[
            says(
                "IndexError: list index out of range",
                when=lambda clue: clue.follows(r"archlist\[-1\]|getcudaarchflags", 400),
            ),
            says(
                "Error: <Found no NVIDIA driver|No CUDA GPUs are available>",
                when=lambda clue: clue.follows("getcudaarchflags", 1500),
            ),
        ],
        cause="No GPU is visible to the build, as in `docker build` or on a login node, and TORCH_CUDA_ARCH_LIST is "
        "not set, so torch has no architecture to build for.",
        fix='Name the GPUs that will run it, for example `export TORCH_CUDA_ARCH_LIST="8.0;8.6;9.0+PTX"` (ENV in a '
        "Dockerfile).",
        avoid="Reinstalling CUDA.",
        automatic="builds for torch's own architectures when it sees no GPU.",
    ),
    Fault(
        "atomicadd-arch-too-low",
        signs=[says("no instance of overloaded function atomicAdd matches the argument list")],
        cause="{place|The source} calls atomicAdd on a type that one of the target architectures lacks: double and "
        "half2 need 6.0, half needs 7.0, and bfloat16 needs 8.0. No architecture has it for c10::Half.",
        fix="Leave the old architectures out of TORCH_CUDA_ARCH_LIST or the `-gencode` flags. For c10::Half, call "
        "`gpuAtomicAdd` from ATen/cuda/Atomic.cuh.",
        avoid="Pasting in your own atomicAdd with no `__CUDA_ARCH__` guard, which clashes on newer GPUs.",
    ),
    Fault(
        "no-kernel-image",
        signs=[
            says("no kernel image is available", "cudaErrorNoKernelImageForDevice"),
            says("<error|error in|failed|cuda>...: invalid device function"),
        ],
        cause="The binary has no code for this GPU[[ ({arch})]][[: it was built for {archs}]]. Some projects only "
        "print this and go on, with wrong results.",
        fix="Delete the project's build folder, and build again with `TORCH_CUDA_ARCH_LIST={arch|<your GPU's>}`. If "
        "plain torch operations fail too, it is torch that lacks this GPU: install a build that has it.",
        avoid="Building again without deleting the old objects.",
        automatic="builds for the GPU at hand.",
    ),
    Fault(
        "ptx-newer-than-driver",
        signs=[
            says("the provided PTX was compiled with an unsupported toolchain"),
            says("<cudaErrorUnsupportedPtxVersion|CUDA_ERROR_UNSUPPORTED_PTX_VERSION>"),
        ],
        cause="The binary has no machine code for this GPU[[ ({arch})]], and its PTX comes from a newer CUDA[[ "
        "({cuda})]] than the driver[[ ({driver})]] can compile.",
        fix="Build again with the GPU's own architecture in TORCH_CUDA_ARCH_LIST, or update the driver.",
        avoid="A still newer toolkit.",
        automatic="builds machine code for the GPU at hand.",
    ),
    Fault(
        "driver-too-old",
        cause="The driver runs CUDA up to {driver|some version}, and torch was built for {torch_cuda|a later one}.",
        fix="Update the NVIDIA driver, or install a torch built for the driver's CUDA version.",
        avoid="Installing another toolkit: the driver is not part of it.",
    ),
    Fault(
        "torch-lacks-gpu",
        cause="torch itself has no code for this GPU[[ ({arch})]][[: it was built for {archs}]].",
        fix="Install a build of torch that lists this GPU in `torch.cuda.get_arch_list()`.",
        avoid="Rebuilding the extension, which doesn't change torch's own kernels.",
    ),
)
