"""Faults that the linker reports."""

from __future__ import annotations

from fatwood.binary.symbols import library_of, named_in_link_error
from fatwood.diagnose.catalogue.msvc_sources import takes_long
from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Fault, Rank, says
from fatwood.diagnose.finding import Remedy
from fatwood.diagnose.wordings import UNRESOLVED, missing_library

_STUB_FLAG = "-static-global-template-stub=false"


def _is_template_stub(clue: Clue) -> bool:
    template = clue.like("symbol", r"Z.*I.+E.*")
    cuda = clue.version("cuda")
    return clue.mentions("static-global-template-stub") or (template and (not cuda or cuda >= (13,)))


def _lacking_in_torch(clue: Clue) -> bool:
    """A library that the link line leaves out gives the same error, so the line must name torch's."""
    symbol = named_in_link_error(clue.fact("symbol"))
    return library_of(symbol) == "torch" and not takes_long(clue) and clue.mentions("<c10.lib|torch_cpu.lib>")


FAULTS = (
    Fault(
        "link-cudart-not-found",
        signs=[
            missing_library(r"(cudart|cudadevrt|curand|cublas|cusparse|cusolver|cufft|nvrtc|nvToolsExt)\w*(\.lib)?"),
        ],
        cause="The linker can't find the CUDA library {library|cudart}. torch looks in CUDA_HOME/lib64, while conda "
        "and NVIDIA's wheels use lib; and only the development package has the name without a version.",
        fix="Find it with `find $CUDA_HOME -name 'lib{library|cudart}.so*'` and add its folder to LIBRARY_PATH (on "
        "Windows, LIB). If only versioned files exist, install the development package.",
        avoid="Installing the run-time package again.",
        automatic="finds the library wherever the toolkit keeps it.",
    ),
    Fault(
        "link-libcuda-not-found",
        signs=[missing_library(r"cuda|nvidia-ml")],
        cause="The linker can't find the driver's library, lib{library|cuda}.so. It is in the toolkit's stubs folder, "
        "or under WSL in /usr/lib/wsl/lib.",
        fix="For the build only, run `export LIBRARY_PATH=$CUDA_HOME/lib64/stubs:/usr/lib/wsl/lib:$LIBRARY_PATH`.",
        avoid="Putting the stubs on LD_LIBRARY_PATH, where they hide the real driver.",
        automatic="adds the stubs at link time.",
    ),
    Fault(
        "python-lib-not-found",
        signs=[missing_library(r"(?i)python3\d*t?\.lib")],
        cause="The linker can't find {library|Python's import library}. Older torch looks for it beside a venv's "
        "python.exe, and the embeddable Python has none.",
        fix="Copy the `libs` folder of the base Python[[ {python}]] next to the python.exe in use, or add that folder "
        "to LIB.",
        avoid="Blaming drive letters or the Python installer's options.",
        automatic="links against the base installation's library.",
    ),
    Fault(
        "cuda13-template-stub-linkage",
        signs=[
            says("hidden symbol {symbol} isn't defined", when=_is_template_stub),
            says(
                "<undefined reference to|against undefined hidden symbol|error LNK2001|error LNK2019|undefined "
                "symbol:>",
                when=lambda clue: clue.mentions("#20280-D"),
            ),
            says("against undefined hidden symbol {symbol:word}", when=_is_template_stub),
        ],
        explains=["own-symbol-undefined"],
        remedy=lambda places: Remedy(f"{_STUB_FLAG} added, as before CUDA 13", nvcc_flags=(_STUB_FLAG,)),
        cause="A `__global__` template is launched in one file and instantiated in another. From CUDA 13, its host "
        "stub is private to the file that defines it.",
        fix=f"Add `{_STUB_FLAG}` to the nvcc flags.",
        automatic="adds the flag.",
    ),
    Fault(
        "pyinit-missing",
        signs=[
            says("<error LNK2001|error LNK2019|lld-link: error>: ...{entry:word}PyInit_"),
            says("does not define <module export|init> function ({entry})"),
        ],
        cause="The library has no entry point {entry|PyInit_NAME}. Either it only registers operators and defines no "
        "Python module, or its PYBIND11_MODULE has another name.",
        fix="Add `PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}` to one .cpp file, or use that name in the existing one. "
        "A library of operators is loaded with `torch.ops.load_library`.",
        automatic="links a library of operators without asking for one.",
    ),
    Fault(
        "undefined-symbol-torch-abi/object",
        signs=[says(*UNRESOLVED, when=_lacking_in_torch)],
        rank=Rank.INFERRED,
        derive=lambda facts: {"name": named_in_link_error(facts("symbol"))},
        cause="An object file needs {name|a function}, which the libraries of this torch[[ {torch}]] don't have. Most "
        "likely the object was left in the build folder by another torch version.",
        fix="Delete the build folder (for `load()`, the extension's folder under torch_extensions) and build again. If "
        "the error stays, this torch doesn't export that function on Windows.",
        avoid="Adding .lib files to the link.",
        automatic="never reuses an object made for another torch.",
    ),
)
