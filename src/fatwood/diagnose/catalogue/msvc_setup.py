"""Faults of Visual Studio: absent, not in the environment, or at odds with the toolkit."""

from __future__ import annotations

from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Fault, Rank, says
from fatwood.diagnose.wordings import in_file, missing_header, missing_library, on_windows

_ENTERS = "finds Visual Studio and sets up its x64 environment."
_CHOOSES = "picks an installed toolset that this nvcc accepts."
_PROMPT = 'the "x64 Native Tools Command Prompt"'
_INSTALL = (
    "`winget install Microsoft.VisualStudio.2022.BuildTools --override "
    '"--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended"`'
)
_SDK_HEADERS = (
    r"(corecrt\w*|crtdefs|assert|stddef|errno|io|stdio|stdlib|string|math|malloc|ctype|float|time|crtdbg|new|basetsd"
    r"|[wW]indows|winsock2|winapifamily|sdkddkver|inttypes)\.h"
)
_STL_HEADERS = (
    r"c(stddef|stdint|stdlib|stdio|string|assert|math|time)|(limits|stdint|stdarg|vcruntime|yvals\w*|sal|excpt)\.h"
    r"|algorithm|array|atomic|complex|functional|iostream|memory|string|type_traits|utility|vector|exception|new"
)
_X86 = ("Host<X86|x64>/x86", "initialized for: x86 <(|[>", "for x86 Copyright", "temp.win32", "lib/x86")


def _lacks_cl(clue: Clue) -> bool:
    return clue.follows(r"failed:(?:(?!\[\d|nvcc).)*clshowincludes(?:(?!\[\d).)*$", 6000)


def _stl_of_16_10(clue: Clue) -> bool:
    in_stl = clue.like("file", r"(?i).*MSVC/14\.(29|[34]\d).*/include/+\w+")
    return in_stl and clue.version("cuda") < (11, 4)


FAULTS = (
    Fault(
        "msvc-not-installed",
        signs=[
            says("Microsoft Visual C++ 14.{minor:number} <or greater|> is required", "Unable to find vcvarsall.bat"),
            says("Unable to find a compatible Visual Studio installation"),
        ],
        cause="No Visual Studio with the C++ tools is registered on this machine.",
        fix=f'Install the Build Tools with the "Desktop development with C++" workload: {_INSTALL}',
        avoid="Looking for a product named 14.0. Installing Visual Studio without the C++ workload.",
    ),
    Fault(
        "cl-not-on-path",
        signs=[
            says("Command [where, cl] returned non-zero", "Cannot find compiler cl.exe in PATH"),
            says("<command cl.exe failed: None|command cl.exe failed: No such file|Compiler: cl is not found>"),
            says("MSVC is required to load C++ extensions"),
            says("CreateProcess failed", when=_lacks_cl),
            says("{program:before} is not recognized as an internal", when=lambda c: c.like("program", r"cl(\.exe)?")),
        ],
        cause="cl.exe is not on PATH: this shell, IDE or notebook has no Visual Studio environment, and torch's "
        "`load()` doesn't set one up.",
        fix=f"Start the program from {_PROMPT}, or run vcvars64.bat first. If there is no such prompt, install Visual "
        "Studio's C++ Build Tools.",
        avoid="Blaming a later error on the warning `Error checking compiler version for cl`, which alone is harmless.",
        automatic=_ENTERS,
    ),
    Fault(
        "project-cl-finder",
        signs=[
            says("Could not locate a supported Microsoft Visual C++ installation"),
            says("Could not find MSVC/GCC/CLANG installation"),
        ],
        cause="The project looks for cl.exe in a few fixed folders, which miss Visual Studio 2022, previews and other "
        "drives.",
        fix=f"Run it from {_PROMPT}, where cl.exe is on PATH, or add your Visual Studio folder to the project's list.",
        avoid="Reinstalling Visual Studio on C:.",
        automatic="puts cl.exe on PATH before the project looks.",
    ),
    Fault(
        "distutils-use-sdk",
        signs=[says("VC environment is activated but DISTUTILS_USE_SDK is not set")],
        cause="In a Visual Studio prompt, torch refuses to build unless setuptools is told to use that prompt's "
        "compiler. It is worded as a warning, but raised as an error.",
        fix="Run `set DISTUTILS_USE_SDK=1` (in PowerShell, `$env:DISTUTILS_USE_SDK=1`) and build again.",
        avoid="Ignoring it as a mere warning.",
        automatic=_ENTERS,
    ),
    Fault(
        "sdk-headers-missing",
        signs=[
            missing_header(_SDK_HEADERS, on_windows),
            missing_library(r"(?i)(kernel32|ucrt|uuid|user32|advapi32)\.lib"),
            says("error LNK1158: ...rc.exe"),
        ],
        rank=Rank.SWEEPING,
        cause="MSVC[[ {msvc}]] runs, but the Windows SDK[[, which has {header},]] is not installed or not on its "
        "search path.",
        fix=f"Add the Windows SDK in the Visual Studio Installer, under Individual components, and build from "
        f"{_PROMPT}.",
        avoid="Adding include folders one at a time.",
    ),
    Fault(
        "sdk-headers-missing/environment",
        signs=[
            missing_header(_STL_HEADERS, on_windows),
            missing_library(r"(?i)(msvcprt|msvcrt|libcmt|libcpmt|oldnames)\.lib"),
            says("error C1034"),
        ],
        rank=Rank.SWEEPING,
        cause="cl.exe is on PATH, but INCLUDE and LIB are not set, so it can't find its own files[[, such as "
        "{header}]].",
        fix=f"Build from {_PROMPT}, or run vcvars64.bat first.",
        avoid="Adding only cl.exe's folder to PATH.",
        automatic=_ENTERS,
    ),
    Fault(
        "x86-toolchain",
        signs=[
            says("asm operand type size(8) does not match type/size implied by constraint r", when=on_windows),
            says("<error LNK1112|first parameter of allocation function must be of type size_t>"),
            says("32 bit compilation is only supported for Microsoft Visual Studio"),
            says(
                "cudafe++ died with status 0xC0000005",
                "error LNK<2001|2019>",
                when=lambda clue: (
                    clue.mentions(*_X86[:1], "LNK4272")
                    or (clue.mentions(*_X86) and not clue.mentions("Host<X86|x64>/x64"))
                ),
            ),
        ],
        rank=Rank.SWEEPING,
        explains=["undefined-symbol-torch-abi/object", "own-symbol-undefined"],
        cause="The shell is set up for 32-bit code, as the default and x86 developer prompts are. torch and CUDA are "
        "64-bit.",
        fix=f"Delete the build folder, and build from {_PROMPT} (vcvars64.bat).",
        avoid="Running as administrator. Turning ninja off.",
        automatic=_ENTERS,
    ),
    Fault(
        "cuda-rejects-msvc",
        signs=[says("unsupported Microsoft Visual Studio version", "Host compiler targets unsupported OS")],
        rank=Rank.SWEEPING,
        cause="CUDA[[ {cuda}]] doesn't accept this MSVC toolset[[ ({msvc})]]. CUDA up to 11.5 stops at Visual Studio "
        "2019; up to 12.3 it stops at toolset 14.39, although its message names 2022; up to 13.0 it stops at 14.49.",
        fix="Install a toolset within that limit in the Visual Studio Installer and select it, as in "
        "`vcvars64.bat -vcvars_ver=14.39` with `set DISTUTILS_USE_SDK=1`. Or move to a newer CUDA, with a torch to "
        "match.",
        avoid="Editing host_config.h. `-allow-unsupported-compiler` alone, which from toolset 14.41 leads to STL1002.",
        automatic=_CHOOSES,
    ),
    Fault(
        "stl-rejects-cuda",
        signs=[says("Unexpected compiler version, expected CUDA {limit:number}")],
        rank=Rank.SWEEPING,
        cause="The standard library of this MSVC[[ ({msvc})]] needs CUDA {limit|12.4} or later[[, and nvcc is "
        "{cuda}]].",
        fix="Use CUDA {limit|12.4} or later, or an older toolset: `vcvars64.bat -vcvars_ver=14.39`. Failing that, pass "
        "nvcc both `-allow-unsupported-compiler` and `-D_ALLOW_COMPILER_AND_STL_VERSION_MISMATCH`.",
        avoid="Updating Visual Studio.",
        automatic=_CHOOSES,
    ),
    Fault(
        "stl-16-10-old-nvcc",
        signs=[says("error: expected a (", when=_stl_of_16_10)],
        rank=Rank.SWEEPING,
        cause="The standard library of Visual Studio 16.10 and later uses `if constexpr`, which nvcc {cuda|11.0 to "
        "11.2} rejects in C++14 mode.",
        fix="Pass `-std=c++17` to nvcc, use CUDA 11.4 or later, or select toolset 14.28.",
    ),
    Fault(
        "msvc-too-old",
        signs=[
            says("INTERNAL COMPILER ERROR in ...Visual Studio <14.0|12.0>"),
            says(
                "error C{code:number}",
                when=lambda clue: clue.in_library and clue.leads and clue.follows(r"visualstudio1[24]\.0vcbin", 5000),
                last_resort=True,
            ),
        ],
        rank=Rank.SWEEPING,
        cause="The compiler is that of Visual Studio 2015 or older, which can't compile torch's headers.",
        fix=f"Install newer Build Tools: {_INSTALL}",
        avoid='Reading "Visual C++ 14.0 is required" as asking for Visual Studio 2015.',
        automatic="picks a newer toolset, if one is installed.",
    ),
    Fault(
        "nvcc-vcvars-rerun",
        signs=[
            says("Could not set up the environment for Microsoft Visual Studio"),
            says("Microsoft Visual Studio configuration file ... could not be found for installation"),
        ],
        cause="nvcc ran Visual Studio's vcvars script by itself, and that failed. A space in TEMP or a very long PATH "
        "can do it.",
        fix=f"Build from {_PROMPT} and pass `--use-local-env` to nvcc, which skips that step.",
        avoid="Running vcvars again in the same prompt.",
        automatic=_ENTERS,
    ),
    Fault(
        "zc-preprocessor",
        signs=[says("MSVC/cl.exe with traditional preprocessor is used")],
        rank=Rank.SWEEPING,
        cause="The CCCL headers of CUDA {cuda|13.2 and later} need MSVC's conforming preprocessor, which torch doesn't "
        "turn on.",
        fix="Run `set CL=/Zc:preprocessor`, or pass `-Xcompiler /Zc:preprocessor` to nvcc.",
        avoid="Defining the macro that silences the check. Giving the flag to the .cpp files only.",
        automatic="adds the flag.",
    ),
    Fault(
        "embedded-python-no-headers",
        signs=[missing_header(r"(Python|pyconfig|frameobject)\.h", on_windows)],
        cause="This Python[[ {python}]] has no include folder, so no Python.h. The embeddable Python of portable apps "
        "comes without it.",
        fix="Copy the `include` and `libs` folders of a full Python {python|of the same version} into the folder of "
        "python.exe, or use a full Python.",
        automatic="installs the headers and the import library into its own store.",
    ),
    Fault(
        "msvc-math-intrinsics",
        signs=[
            says(
                "calling a __host__ function(__{name}) from a",
                when=lambda clue: clue.like("name", "(ceil|floor|round|trunc|copysign)f?") and clue.windows,
            ),
            says("identifier __<ceil|floor|round|trunc|copysign><f|> is undefined in device code"),
        ],
        explains=["const-float-in-device-code"],
        cause="Visual Studio 16.9 and later turn floor, ceil and round of a float into intrinsics that CUDA"
        "[[ {cuda}]] lacks in device code[[, first at {place}]].",
        fix="Call `floorf`, `ceilf` and `roundf` there, or use a newer CUDA.",
        avoid="Downgrading torch.",
    ),
    Fault(
        "old-torch-constexpr",
        signs=[
            says("error: member torch::jit::{name} may not be initialized"),
            says("a member with an in-class initializer must be const", when=in_file(r"torch/csrc/.*")),
        ],
        cause="nvcc on Windows can't compile the static constexpr members in the JIT headers of torch {torch|1.1 to "
        "1.7}[[ ({place})]].",
        fix="Upgrade to torch 1.8 or later, or include ATen/ATen.h in place of torch/extension.h in the .cu files.",
        avoid="Changing the kernel's own code.",
    ),
)
