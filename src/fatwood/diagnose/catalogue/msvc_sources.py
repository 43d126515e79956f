"""Code that builds on Linux and not on Windows."""

from __future__ import annotations

import re

from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Fault, Rank, says
from fatwood.diagnose.finding import Remedy
from fatwood.diagnose.wordings import UNRESOLVED, in_file, missing_header, on_windows, undeclared

FIXED_WIDTH = r"(std::)?u?int(8|16|32|64|ptr)_t"
_POSIX_NAMES = (
    r"u_?(int|short|long|char)|ssize_t|M_(PI|E|LOG2E|LOG10E|LN2|LN10|SQRT2|SQRT1_2|PI_[24]|[12]_PI|2_SQRTPI)f?"
    r"|(local|gm)time_r|gettimeofday|clock_gettime|usleep|[dl]rand48|posix_memalign|str?n?casecmp|__builtin_\w+"
    r"|__attribute__|__PRETTY_FUNCTION__|__u?int128(_t)?|and|or|not"
)
_POSIX_HEADERS = r"(unistd|pthread|dlfcn|dirent|getopt|strings|cpuid|x86intrin|cxxabi|execinfo)\.h|(sys|bits|arpa)/.*"
_CHINESE_OR_JAPANESE = re.compile("[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3\ufffd]{2}")
# In mangled names J is long and K is unsigned long, while int64_t is _J.
_LONG_ACCESSOR = re.compile(
    r"(?:data|ptr|item)@\$?\$?(?:CB)?[JK]@|(?<!long )(?<!\w)long(?: const)? ?\*? ?_*cdecl_* at::Tensor", re.IGNORECASE
)


def takes_long(clue: Clue) -> bool:
    return bool(_LONG_ACCESSOR.search(clue.fact("symbol")[:300].partition("LNK")[0].replace("\\", "")))


def _lost_a_line(clue: Clue) -> bool:
    """A function's first line is gone, so its body stands at file scope; and the machine's code page is multi-byte."""
    if not (clue.windows and clue.is_error and not clue.in_library and clue.trusted):
        return False
    if clue.mentions("warning C4819"):
        return clue.leads
    multi_byte = _CHINESE_OR_JAPANESE.search(clue.scene.log.text) or clue.mentions(
        "<cp|code page:|code page|chcp><932|936|949|950>"
    )
    return bool(multi_byte) and len(clue.step_errors) > 1


def _guard_was_off(clue: Clue) -> bool:
    return clue.windows and clue.leads and clue.like("file", r".*\.cu") and not clue.in_library


FAULTS = (
    Fault(
        "long-is-32-bit",
        signs=[says(*UNRESOLVED, when=takes_long)],
        cause="The project uses `long` as a tensor's element type, as in `data_ptr<long>()`. On Windows `long` is 32 "
        "bits, not 64, and torch has no accessor for it.",
        fix="Change `long` to `int64_t` in those calls, and in every pointer and kernel parameter that receives the "
        "result.",
        avoid="Casting the pointer back to `long*`, which links and reads wrong data. Looking for a missing .lib.",
        automatic="makes that change in a copy of the sources.",
    ),
    Fault(
        "missing-stdint",
        signs=[undeclared(FIXED_WIDTH, lambda clue: clue.windows and clue.trusted)],
        remedy=lambda places: Remedy("<cstdint> included, for the fixed-width integer types", ("cstdint", "stdint.h")),
        cause="{place|The source} uses {name|fixed-width integer types} without including <cstdint>. On Linux other "
        "headers bring it in; with MSVC they don't.",
        fix="Add `#include <cstdint>` at the top of {file|that file}.",
        automatic="includes the header.",
    ),
    Fault(
        "posix-only-name",
        signs=[
            undeclared(_POSIX_NAMES, lambda clue: clue.windows and clue.trusted),
            missing_header(_POSIX_HEADERS, on_windows),
            says("C2146: {name:second}", when=lambda clue: clue.like("name", "and|or|not")),
            says("C2146: {name:quoted}", when=lambda clue: clue.like("name", "and|or|not")),
        ],
        derive=lambda facts: {"name": facts("name") or facts("header")},
        cause="{place|The source} uses {name|a name}, which gcc and glibc provide and MSVC doesn't.",
        fix="Use the standard form: `unsigned int` for `uint`, `&&` for `and`, `localtime_s` for `localtime_r`. For "
        "M_PI and its kin, pass `-D_USE_MATH_DEFINES`.",
        avoid="Defining the constant yourself with a semicolon at its end.",
        automatic="supplies the common names.",
    ),
    Fault(
        "nvcc-pybind-tuple",
        signs=[says("too few arguments for template template parameter Tuple")],
        cause="A bug in nvcc {cuda|11.4 to 11.6} on Windows rejects pybind11, which {source|a .cu file} includes "
        "through torch/extension.h.",
        fix="In the .cu files, include `torch/types.h` or `ATen/ATen.h` in place of `torch/extension.h`, and keep the "
        "bindings in a .cpp file. Or use CUDA 11.7 or later.",
        avoid="Changing the Visual Studio or torch version.",
        automatic="keeps pybind11 away from nvcc.",
    ),
    Fault(
        "std-ambiguous",
        signs=[
            says("C2872: std", when=lambda clue: clue.in_library or not clue.file),
            says("error: std is ambiguous", when=in_file(r"compiled_autograd\.h")),
        ],
        remedy=lambda places: Remedy(
            "USE_CUDA defined, which turns off a block of torch's", nvcc_flags=("-DUSE_CUDA",)
        ),
        cause="A block in compiled_autograd.h of torch[[ {torch}]] doesn't compile under nvcc with MSVC. torch skips "
        "it only when USE_CUDA is defined, which extension builds don't do.",
        fix="Add `-DUSE_CUDA` to the nvcc flags, or include torch/types.h in place of torch/extension.h in the .cu "
        "files.",
        avoid="Changing the MSVC version.",
        automatic="keeps that block away from nvcc.",
    ),
    Fault(
        "windows-h-macro",
        signs=[
            says(
                "error: invalid combination of type specifiers",
                when=lambda clue: clue.windows and (clue.in_library or clue.precedes("boolchar", 200)),
            ),
            says("<C2632|C2628>: ", when=in_file(r"CUDACachingAllocator\.h")),
            says("error C2589: (", when=lambda clue: clue.leads),
        ],
        remedy=lambda places: Remedy(
            "windows.h kept from defining small, min and max", nvcc_flags=("-DWIN32_LEAN_AND_MEAN", "-DNOMINMAX")
        ),
        cause="A macro from windows.h, such as `small`, `min` or `max`, replaced a name in {place|a header}. The "
        "headers of CUDA 13 include windows.h.",
        fix="Pass `-DWIN32_LEAN_AND_MEAN -DNOMINMAX` to nvcc and cl. torch 2.12 no longer uses the name `small`.",
        automatic="adds those flags.",
    ),
    Fault(
        "brace-narrowing",
        signs=[
            says("<error C2398|error C2397>"),
            says("error: <invalid narrowing conversion|non-constant-expression cannot be narrowed>", when=on_windows),
            says(
                "C2665: <torch|at>::<empty|zeros|ones|full|from_blob>",
                when=lambda c: c.precedes("initializerlist", 4000),
            ),
        ],
        cause="{place|The source} puts a value such as a size_t into a braced list of int64_t sizes. gcc only warns "
        "about the narrowing; MSVC rejects it.",
        fix="Wrap the element that the message names in `static_cast<int64_t>(...)`.",
        avoid="Casting to unsigned, which compiles and truncates.",
        automatic="makes that change in a copy of the sources.",
    ),
    Fault(
        "const-float-in-device-code",
        signs=[
            says(
                "error: identifier {name} is undefined in device code",
                when=lambda clue: clue.windows and not clue.in_library,
            )
        ],
        cause="Device code in {place|the project} reads the host constant {name|of a floating-point type}. nvcc allows "
        "that for floating-point constants with gcc, but not with MSVC.",
        fix="Declare {name|it} `__device__ const`, or make it a macro.",
        avoid="Changing the CUDA version.",
        automatic="makes that change in a copy of the sources.",
    ),
    Fault(
        "constexpr-in-lambda",
        signs=[
            says("<error C2975|error C3493|error C2326>", when=lambda clue: not clue.in_library),
        ],
        explains=["variable-length-array"],
        cause="At {place|one place}, MSVC no longer treats a local constexpr as a constant once a dispatch lambda has "
        "captured it.",
        fix="Declare that variable `static constexpr`; it is often inside a macro such as BOOL_SWITCH.",
        avoid="Hard-coding one branch of the template.",
    ),
    Fault(
        "variable-length-array",
        signs=[
            says("error C2131", when=lambda clue: not clue.in_library),
            says(
                "error: expression must have a constant value",
                when=lambda clue: clue.windows and clue.leads and not clue.in_library,
            ),
        ],
        cause="{place|The source} needs a constant and has a run-time value, nearly always an array's size. gcc allows "
        "such arrays; MSVC doesn't.",
        fix="Use `std::vector<T> name(n);` in place of `T name[n];`.",
        avoid="A bare `new[]`, which leaks.",
    ),
    Fault(
        "source-code-page",
        signs=[
            says("error: expected a declaration", "error C2001", "error: missing closing quote", when=_lost_a_line),
            says(
                "error",
                when=lambda clue: clue.is_error and clue.mentions("warning C4819") and _lost_a_line(clue),
                last_resort=True,
            ),
        ],
        rank=Rank.INFERRED,
        explains=["user-code-error"],
        cause="The errors from {place|one line} on look as if a line of code had vanished. That happens when MSVC "
        "reads a UTF-8 file in a Chinese, Japanese or Korean code page: a comment swallows its line end and the next "
        "line.",
        fix="Compile with `/utf-8` (for nvcc, `-Xcompiler /utf-8`), or save the file with CRLF line ends. If the file "
        "has only ASCII text, the error is in the code itself.",
        avoid="Joining or moving lines by hand.",
        automatic="compiles UTF-8 sources as UTF-8.",
    ),
    Fault(
        "nvcc-defines-dropped",
        signs=[
            says("error: name must be a namespace name", when=_guard_was_off),
        ],
        rank=Rank.INFERRED,
        cause="{place|The source} uses a namespace whose header was not included. Such an include is usually guarded "
        "by WITH_CUDA, and torch's build without ninja on Windows doesn't pass the project's macros to nvcc.",
        fix="Run `pip install ninja` and build again, or add `-DWITH_CUDA` to the nvcc flags.",
        avoid="Rewriting relative includes as absolute ones.",
        automatic="passes the macros to nvcc.",
    ),
    Fault(
        "gcc-flag-or-lib",
        signs=[
            says("error D8021", "error D8016"),
            says(
                "error LNK<1181|1104>: {flag:file}",
                when=lambda clue: clue.like("flag", r"(m|dl|rt|pthread|gomp|stdc\+\+|util|GL|EGL)\.lib"),
            ),
        ],
        cause="setup.py gives MSVC a flag or a library that only gcc and Unix have[[: {message}]].",
        fix="Leave it out on Windows: remove `-W...` flags from extra_compile_args, and `m` or `pthread` from "
        "libraries.",
        avoid="Chasing the warnings D9002 and D9025, which are harmless.",
        automatic="translates or drops them.",
    ),
)
