"""Lists the names and headers that Linux provides and MSVC doesn't, with the text that supplies each."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fatwood.cxx.source_file import SourceFile
from fatwood.model.flags.options import Flags
from fatwood.repair.language.standard import asked_standard

# cuda.h and most of glibc's headers include <stdint.h>. Microsoft's don't.
FIXED_WIDTH = re.compile(r"u?int(?:8|16|32|64|ptr|max)_t|U?INT(?:8|16|32|64)_(?:MAX|MIN|C)")
MATH_CONSTANT = re.compile(r"M_(?:E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)")

OPERATORS = ("and", "or", "not", "xor", "bitand", "bitor", "compl", "and_eq", "or_eq", "xor_eq", "not_eq")
_TIME = """#include <time.h>
static __inline struct tm *{0}_r(const time_t *t, struct tm *r) {{ return _{0}64_s(r, t) ? 0 : r; }}"""
SUPPLIED = {
    "uint": "typedef unsigned int uint;",
    "ushort": "typedef unsigned short ushort;",
    "ulong": "typedef unsigned long long ulong;",
    "u_char": "typedef unsigned char u_char;",
    "u_short": "typedef unsigned short u_short;",
    "u_int": "typedef unsigned int u_int;",
    **{f"u_int{bits}_t": f"typedef unsigned __int{bits} u_int{bits}_t;" for bits in (8, 16, 32, 64)},
    "ssize_t": "typedef long long ssize_t;",
    "localtime_r": _TIME.format("localtime"),
    "gmtime_r": _TIME.format("gmtime"),
    "strcasecmp": "#include <string.h>\n#define strcasecmp _stricmp",
    "strncasecmp": "#include <string.h>\n#define strncasecmp _strnicmp",
    "strtok_r": "#include <string.h>\n#define strtok_r strtok_s",
    "popen": "#include <stdio.h>\n#define popen _popen",
    "pclose": "#include <stdio.h>\n#define pclose _pclose",
    "alloca": "#include <malloc.h>",
    "__PRETTY_FUNCTION__": "#ifndef __CUDACC__\n#define __PRETTY_FUNCTION__ __FUNCSIG__\n#endif",
    "__restrict__": "#ifndef __CUDACC__\n#define __restrict__ __restrict\n#endif",
    "__builtin_expect": "#ifndef __CUDACC__\n#define __builtin_expect(value, likely) (value)\n#endif",
    **dict.fromkeys(OPERATORS, "#include <iso646.h>"),
}

# These headers declare only what Windows has an equivalent of. A file that needs more fails at the missing name.
HEADERS = {
    "unistd.h": "#include <direct.h>\n#include <io.h>\n#include <process.h>\n",
    "strings.h": "#include <string.h>\n",
    "alloca.h": "#include <malloc.h>\n",
    "sys/time.h": """#include <sys/timeb.h>
#include <time.h>
#ifndef _WINSOCKAPI_
#define _WINSOCKAPI_ /* keeps a later <windows.h> from defining timeval again */
struct timeval { long tv_sec, tv_usec; };
#endif
static __inline int gettimeofday(struct timeval *now, void *zone) {
  struct __timeb64 clock;
  _ftime64(&clock);
  now->tv_sec = (long)clock.time;
  now->tv_usec = clock.millitm * 1000L;
  return 0;
}
""",
}

BRINGS_WINDOWS = re.compile(
    r"win(?:dows|sock2?)\.h|(?:GL|glad|GLFW)/.*|cuda_(?:gl|d3d\d+)_interop\.h|nvtx3/.*", re.IGNORECASE
)
# <windows.h> defines these as macros, and other code uses them as names of its own.
_TAKEN_BY_WINDOWS = ("near", "far", "small", "hyper", "pascal", "cdecl")


def is_from_linux(word: str) -> bool:
    return word in SUPPLIED or bool(FIXED_WIDTH.fullmatch(word) or MATH_CONSTANT.fullmatch(word))


def has_operators(flags: Flags) -> bool:
    """Return whether `and`, `or` and the like are keywords, as they are under C++20 or `/permissive-`."""
    return asked_standard(flags) >= 20 or any(flag[1:] == "permissive-" for flag in flags)


def taken_by_windows(files: Sequence[SourceFile]) -> list[str]:
    """Return the macros of <windows.h> that the project uses as names of its own.

    `min` and `max` count only if every call is qualified, since a bare call may mean the macro.
    """
    code = "\n".join(file.code for file in files)
    taken = [name for name in _TAKEN_BY_WINDOWS if re.search(rf"\b{name}\s*[=,;)\[]", code)]
    if re.search(r"(?:::|\.|->)\s*(?:min|max)\s*\(", code) and not re.search(r"(?<![\w:.>])(?:min|max)\s*\(", code):
        taken += ["min", "max"]
    return taken


def windows_header(taken: Sequence[str]) -> str:
    """Return the text of a <windows.h> that includes the real one and undefines those macros.

    MSVC has no `#include_next`, so the real header is reached through the name of its folder.
    """
    lines = ["#include <../um/windows.h>", *(f"#undef {name}" for name in taken)]
    # The SDK's other headers say NEAR and FAR, which stand for the two that may now be gone.
    return "\n".join([*lines, "#undef NEAR", "#define NEAR", "#undef FAR", "#define FAR", ""])
