"""Faults that show when the built module is imported or first used. `fatwood inspect` finds the same ones."""

from __future__ import annotations

import re

from fatwood.binary.symbols import demangle, describe_string_abi, library_of
from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Facts, Fault, Rank, says
from fatwood.diagnose.wordings import missing_at_load, missing_module, undefined_symbol

_REBUILD = (
    "delete the project's build folder and old binaries, then reinstall it with "
    "`pip install --no-cache-dir --no-build-isolation --force-reinstall --no-deps`"
)
_REBUILDS = "rebuilds it for this environment, when you install it again."
_DLL_FAILED = ("DLL load failed while importing {module}:", "DLL load failed:")
# Windows error 127 has no number in Python's message, only the system's language.
_PROCEDURE = re.compile(
    r"proc\S{1,3}ure|program|Prozedur|procedimiento|procedimento|procedura|procedury|yordam"
    r"|程序|プロシージャ|프로시저|процедур",
    re.IGNORECASE,
)
CUDA_LIBRARIES = (
    r"lib(cudart|cublas|cublasLt|cusparse|cusolver|cufft|curand|cudnn|nvrtc|nvToolsExt|nvJitLink|cupti|nccl|npp\w*)\.so.*"
    r"|libtorch_cuda_(cu|cpp)\.so|lib(caffe2\w*|ATen)\.so.*"
)
_COMPILED = r"(\w+\.)*(_C(_\w+)?|_ext|_backend|\w+_(C|cuda|CUDA|ext|cpp|gpu|kernels?)|\w+DeformableAttention)"


def _names_a_procedure(clue: Clue) -> bool:
    return bool(_PROCEDURE.search(re.sub(r"\s", "", clue.scene.log.after(clue.match.end, 70))[:45]))


def _is_bad_image(clue: Clue) -> bool:
    return clue.precedes(r"^.{0,40}win32", 50)


def _is_compiled(clue: Clue) -> bool:
    """By the names that such modules are given. Here the underscores matter: "context" is no "cont_ext"."""
    module = clue.fact("module")
    return bool(re.fullmatch(_COMPILED, module)) and not module.startswith("torch.")


def _imports_an_extension(clue: Clue) -> bool:
    statement = re.findall(r"(?:from|import) ([\w.]+)", clue.scene.log.before(clue.match.start, 250))[-2:]
    return clue.follows("importmodulefromlibrary", 600) or any(re.fullmatch(_COMPILED, name) for name in statement)


def _about_symbol(facts: Facts) -> dict[str, str]:
    symbol = facts("symbol")
    return {"name": demangle(symbol), "abi": facts("abi") or describe_string_abi(symbol)}


def _belongs_to(clue: Clue) -> str:
    return library_of(clue.fact("symbol"))


FAULTS = (
    Fault(
        "undefined-symbol-torch-abi",
        signs=[undefined_symbol(".+", lambda clue: _belongs_to(clue) == "torch")],
        derive=_about_symbol,
        cause="{binary|The module} was built for another torch: it needs {name|a function}, which the installed "
        "torch[[ {torch}]] doesn't have.[[ {abi}]]",
        fix=f"With this torch, {_REBUILD}. Or take the wheel made for exactly this torch version and C++ ABI. Import "
        f"torch before the module.",
        avoid="Changing the Python version or the driver. Rebuilding while the old binary stays in place.",
        automatic=_REBUILDS,
    ),
    Fault(
        "dll-wrong-torch",
        signs=[
            says(*_DLL_FAILED, when=_names_a_procedure),
            says("OSError: [WinError 127]", "The procedure entry point ... could not be located"),
        ],
        derive=_about_symbol,
        cause="{module|The .pyd} was built for another torch: a function that it imports[[, {name},]] is not in the "
        "DLLs of the installed one[[ ({torch})]].",
        fix=f"Install the wheel made for exactly this torch and CUDA version. Or {_REBUILD}.",
        avoid="Installing the CUDA toolkit or the Visual C++ redistributable.",
        automatic=_REBUILDS,
    ),
    Fault(
        "dll-wrong-torch/library",
        cause="{module|The .pyd} needs {library|a DLL}, which this torch[[ ({torch})]] doesn't have: it was built for "
        "another CUDA version or another build of torch.",
        fix=f"Install the wheel made for exactly this torch and CUDA version. Or {_REBUILD}.",
        avoid="Copying that DLL from elsewhere.",
        automatic=_REBUILDS,
    ),
    Fault(
        "dll-dependency-not-found",
        signs=[
            says(*_DLL_FAILED, when=lambda clue: not _names_a_procedure(clue) and not _is_bad_image(clue)),
            says("OSError: [WinError 126]", "Could not find module ... (or one of its dependencies)"),
        ],
        rank=Rank.FOLLOW_ON,
        cause="Windows can't find {library|a DLL} that {module|the .pyd} needs. Usually torch was not imported first, "
        "or the module was built for another CUDA version than torch's.",
        fix="Put `import torch` before the import. For other DLLs, call `os.add_dll_directory(folder)`. "
        "`fatwood inspect {module|MODULE}` names the missing one.",
        avoid="Copying DLLs around. Adding to PATH, which Python 3.8 and later ignore for this.",
        automatic="adds the folders of torch and the toolkit when it loads a module.",
    ),
    Fault(
        "dll-dependency-not-found/named",
        cause="{module|The .pyd} needs {library|a DLL}, which is neither beside it nor in torch's or Python's folders"
        "[[ in a version that has {symbol}]].",
        fix="Install the software that has it, and call `os.add_dll_directory(folder)` before the import.",
        avoid="Adding to PATH, which Python 3.8 and later ignore for this.",
    ),
    Fault(
        "torch-not-imported-first",
        signs=[missing_at_load(r"lib(c10|torch|torch_cpu|torch_python|shm)\.so(\.1)?")],
        cause="The module needs {library|torch's libraries}, and has no path to it: it is found only once torch has "
        "been imported.",
        fix="Put `import torch` before the module's import.",
        avoid="Reinstalling.",
    ),
    Fault(
        "built-for-other-cuda-runtime",
        signs=[
            missing_at_load(f"{CUDA_LIBRARIES}|lib(c10|torch)_cuda\\.so"),
            undefined_symbol(".+", lambda clue: _belongs_to(clue) == "cuda runtime"),
            says("version {library:word}libcu...not <found|defined>"),
            says("Detected that PyTorch and {binary} were compiled with different CUDA"),
        ],
        derive=lambda facts: {"library": facts("library") or facts("symbol")},
        cause="{binary|The module} needs {library|a CUDA library}, which this environment doesn't have: it was built "
        "for another CUDA version or another build of torch than the installed one[[ ({torch})]].",
        fix=f"Install the build that matches `torch.version.cuda`[[, {{torch_cuda}}]]. Or {_REBUILD}.",
        avoid="Installing the old CUDA just for that file. Linking one major version's name to another's.",
        automatic=_REBUILDS,
    ),
    Fault(
        "libstdcxx-too-old",
        signs=[
            says("{library:before}: version {version:word}<GLIBCXX|CXXABI>_...not found"),
            undefined_symbol(".+", lambda clue: _belongs_to(clue) == "libstdc++"),
        ],
        derive=lambda facts: {"version": facts("version") or demangle(facts("symbol"))},
        cause="The module was built by a newer g++ and needs {version|a newer libstdc++}, but Python loads an older "
        "libstdc++[[: {library}]].",
        fix="In a conda environment, run `conda install -c conda-forge libstdcxx-ng`. Otherwise build again with an "
        "older g++, or put the newer libstdc++.so.6 in LD_PRELOAD.",
        avoid="Deleting library files by hand. Reinstalling the driver.",
        automatic="builds with a g++ no newer than that library.",
    ),
    Fault(
        "wheel-needs-newer-glibc",
        signs=[says("version GLIBC_{version:number} not found")],
        cause="{binary|The module} is a prebuilt binary from a newer Linux: it needs glibc {version|of a later version}"
        "[[, and this system has {glibc}]]. Some setup.py files download one in place of compiling.",
        fix="Compile it on this machine: `pip install --no-binary :all: --no-build-isolation --no-cache-dir "
        "--no-deps`, with the project's switch for a real build, such as `FLASH_ATTENTION_FORCE_BUILD=TRUE`.",
        avoid="Upgrading the system's glibc in place.",
    ),
    Fault(
        "built-for-other-python",
        signs=[
            undefined_symbol(".+", lambda clue: _belongs_to(clue) == "python"),
            missing_at_load(r"libpython3.*"),
            says("module was compiled for Python {built:number}, but the interpreter version is"),
            says("Module use of python3...dll conflicts with this version of Python"),
        ],
        cause="{binary|The module} was built for another Python[[ ({built})]] than the one that imports it"
        "[[ ({python})]].[[ It needs {symbol}.]]",
        fix=f"With this Python, {_REBUILD}.",
        avoid="Renaming the file to this Python's suffix.",
        automatic=_REBUILDS,
    ),
    Fault(
        "built-for-other-machine",
        signs=[says("<invalid ELF header|wrong ELF class>"), says(*_DLL_FAILED, when=_is_bad_image)],
        cause="{binary|The module} is not a library for this system and processor[[: it is for {built}, and this "
        "Python is for {machine}]].",
        fix=f"On this machine, {_REBUILD}.",
    ),
    Fault(
        "own-symbol-undefined",
        signs=[undefined_symbol(".+", lambda clue: clue.like("binary", "(?!lib).+"), last_resort=True)],
        derive=_about_symbol,
        cause="{binary|The module} uses {name|a function}, which is neither torch's nor in any library that it links. "
        "A source file or a library was left out of the build, or a declaration differs from its definition.",
        fix="Check that the file that defines it is in `sources`, that a .cpp and a .cu file don't share a base name, "
        "and that its library is in `libraries`. If it is CUDA code, see that the build found CUDA.",
        avoid="Changing the torch version.",
    ),
    Fault(
        "built-without-cuda",
        signs=[
            says(
                "<Not compiled with|not compiled with> <GPU|CUDA> support",
                "Error: ...compiled without <CUDA|GPU> support",
            ),
            says("Error: ...is not compiled with <GPU|CUDA>", "implementation for device cuda:... not found"),
            says(
                "Error: Could not run {operator} with arguments from the CUDA backend",
                when=lambda clue: not clue.fact("operator").startswith(("aten:", "quantized:")),
            ),
        ],
        cause="{binary|The extension} was built without its CUDA code. Many setup.py files skip it silently unless "
        "they see both a GPU and a toolkit, which they don't in `docker build` or on a login node.",
        fix="Export CUDA_HOME, `FORCE_CUDA=1` and TORCH_CUDA_ARCH_LIST (in a Dockerfile, with ENV). Then delete the "
        "build folder and reinstall with `--no-cache-dir --no-build-isolation`.",
        avoid="Setting CUDA_HOME without building again.",
        automatic="builds the CUDA part even with no GPU in sight, when you install it again.",
    ),
    Fault(
        "built-without-cuda/swallowed",
        signs=[says("Error: name <_C|MSDA> is not defined")],
        rank=Rank.FOLLOW_ON,
        cause="The package failed to import its compiled module and carried on without it. Most often the install saw "
        "no CUDA toolkit and built none.",
        fix="Import the package's `_C` module directly to see the real error. If there is no such module, export "
        "CUDA_HOME and reinstall with `--no-cache-dir --no-build-isolation`.",
        avoid="Setting CUDA_HOME without building again.",
        automatic="builds the CUDA part even with no GPU in sight, when you install it again.",
    ),
    Fault(
        "jit-so-missing-after-failure",
        signs=[
            missing_at_load(r".*/(\w+)/\1(_v\d+)?\.so"),
            says("torch_extensions...so{library:before}: cannot open shared object file"),
            says(
                "ImportError: No module named {library:word}", when=lambda c: c.follows("importmodulefromlibrary", 500)
            ),
        ],
        rank=Rank.FOLLOW_ON,
        cause="`load()` tried to import {library|a library} that was never made: its build failed earlier, or in "
        "another process. That first error is not in this part of the log.",
        fix="Find the first error in the full output, or run `ninja` in that folder to see it again.",
        avoid="Changing LD_LIBRARY_PATH.",
        automatic="shows the build's own error in every process.",
    ),
    Fault(
        "extension-not-built",
        signs=[
            says("Error: cannot import name {module:word}", when=_is_compiled),
            missing_module(".+", _is_compiled, last_resort=True),
        ],
        rank=Rank.FOLLOW_ON,
        cause="Python finds no compiled module {module|in the package} for this Python[[ {python}]]. It was never "
        "built here, or a source checkout in the current folder hides the installed copy.",
        fix="In the checkout, run `pip install --no-build-isolation -e .` or `python setup.py build_ext --inplace`. If "
        "it is installed already, run from another folder.",
        avoid="Installing packages named `build` or `develop`.",
    ),
    Fault(
        "library-missing",
        signs=[missing_at_load(r"lib[\w+-]+\.so[\d.]*", _imports_an_extension, last_resort=True)],
        rank=Rank.FOLLOW_ON,
        cause="{binary|The module} needs {library|a library}, which is not on the loader's search path.",
        fix="Install the package that has it, or add its folder to LD_LIBRARY_PATH.",
    ),
)
