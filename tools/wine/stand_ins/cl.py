"""cl.exe, over clang-cl. It takes the options that Microsoft documents, and treats the rest as cl.exe does.

BENCH_LANGUAGE=zh makes it an installation without English. BENCH_CL=fails makes it fail without a word, and
BENCH_CL=hangs makes it write its process id to the file BENCH_PID and wait.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

from stand_ins.code_page import in_code_page
from stand_ins.common import arguments, run_zig
from stand_ins.link import link

_PASSED_ON = re.compile(
    r"[DUI].*|F[Ioi].*|T[pcPC].*|[cEPJwX]|EP|EH[sac]+|M[DT]d?|O[12dxits]|Ob\d|W[0-4X]|Wall|w[de]\d+|Z[7is]|G[RSyw]-?"
    r"|std:c(\+\+(14|17|20|latest)|11|17)|fp:\w+|arch:(SSE2|AVX|AVX2|AVX512)|utf-8|bigobj|nologo|permissive-"
    r"|Zc:(__cplusplus|inline)"
)
# clang has no use for these, and the bench has no library for /GL or /openmp.
_ACCEPTED = re.compile(r"Zc:\w+-?|permissive|GL-?|FS|FC|MP\d*|openmp(:\w+)?|diagnostics:\w+|d[12]\w+")
_WITH_VALUE = ("D", "U", "I", "FI", "Tp", "Tc", "sourceDependencies")
_SINCE = {"sourceDependencies": "14.27", "Zc:preprocessor": "14.25", "std:c++20": "14.29.301"}
# nvcc reads what cl.exe preprocessed, and its headers take another road when they see clang.
_CLANGS_MACROS = (
    *(
        "__clang__",
        "__llvm__",
        "__clang_major__",
        "__clang_minor__",
        "__clang_version__",
        "__SIZEOF_INT128__",
        "__is_identifier",
    ),
    *(f"__has_{what}" for what in ("attribute", "builtin", "extension", "feature", "warning")),
)
_CLANGS_NOTE = b"Note: including file:"
_ESCAPED_LINE_MARK = re.compile(rb"^#line .*\\[23][0-7][0-7].*", re.MULTILINE)
_CHINESE_NOTE = "注意: 包含文件: ".encode("gbk")


def main() -> int:
    program = Path(sys.argv[0]).absolute()
    toolset, target = program.parents[3].name, program.parent.name
    given = arguments("CL", _WITH_VALUE)
    cut = next((index for index, word in enumerate(given) if word in ("/link", "-link")), len(given))
    options, files = _sort(given[:cut])
    sources = [file for file in files if not file.lower().endswith((".obj", ".lib"))]
    if "nologo" not in options:
        print(f"Microsoft (R) C/C++ Optimizing Compiler Version 19{toolset[2:]} for {target}\n", file=sys.stderr)
    if not given:
        print("usage: cl [ option... ] filename... [ /link linkoption... ]")
        return 0
    if behaviour := os.environ.get("BENCH_CL"):
        if behaviour == "hangs":
            Path(os.environ["BENCH_PID"]).write_text(str(os.getpid()))
            time.sleep(600)
        return 2
    links = {"c", "E", "P", "EP", "Zs"}.isdisjoint(options)
    for_compiler = [option for option in options if not option.startswith(("LD", "Fe"))]
    status = _compile([*for_compiler, "c"] if links else for_compiler, sources, toolset, target)
    if status or not links:
        return status
    inputs = [f"{Path(file).stem}.obj" if file in sources else file for file in files]
    output = [f"/OUT:{option[2:]}" for option in options if option.startswith("Fe")]
    kind = ["/DLL"] if "LD" in options else []
    return link([*kind, *inputs, *output, *given[cut + 1 :]])


def _compile(options: list[str], sources: list[str], toolset: str, target: str) -> int:
    triple = "x86_64" if target == "x64" else "i686"
    words = [
        f"--target={triple}-pc-windows-msvc",
        f"-fms-compatibility-version=19{toolset[2:]}",
        "/GS-",
        "/showIncludes",
    ]
    words += ["-nobuiltininc", "-Wno-everything", "-Werror=c++11-narrowing", "-Werror=vla", "-ferror-limit=100"]
    words.append("/D_InterlockedCompareExchange128=wine_exchange_128")  # Wine 8's winnt.h defines clang's built-in
    report = None
    for option in options:
        if any(option.startswith(name) and toolset < since for name, since in _SINCE.items()):
            print(f"cl : Command line warning D9002 : ignoring unknown option '/{option}'", file=sys.stderr)
        elif option.startswith("sourceDependencies"):
            report = Path(option.removeprefix("sourceDependencies"))
        elif _PASSED_ON.fullmatch(option):
            words.append(f"/{option}")
        elif option.startswith("W"):
            print(f"cl : Command line error D8021 : invalid numeric argument '/{option}'", file=sys.stderr)
            return 2
        elif option != "showIncludes" and not _ACCEPTED.fullmatch(option):
            print(f"cl : Command line warning D9002 : ignoring unknown option '/{option}'", file=sys.stderr)
    preprocessing = not {"E", "P", "EP"}.isdisjoint(options)
    if preprocessing:
        words += ["/clang:-fuse-line-directives", *(f"/U{name}" for name in _CLANGS_MACROS)]
    words.append(f"/D_MSVC_TRADITIONAL={int('Zc:preprocessor' not in options)}")

    words += sources
    sources += [option[2:] for option in options if option.startswith(("Tp", "Tc")) and option[2:]]
    done = run_zig(["clang", "--driver-mode=cl"], words)
    if not preprocessing and "utf-8" not in options:
        notes = (line for line in (done.stdout + done.stderr).splitlines() if line.startswith(_CLANGS_NOTE))
        with in_code_page([*sources, *(note.removeprefix(_CLANGS_NOTE).strip().decode() for note in notes)]) as overlay:
            done = run_zig(["clang", "--driver-mode=cl"], [*overlay, *words]) if overlay else done
    messages = sys.stderr.buffer if preprocessing else sys.stdout.buffer
    messages.write(b"".join(os.fsencode(os.path.basename(source)) + b"\r\n" for source in sources))
    if preprocessing:
        sys.stdout.buffer.write(_ESCAPED_LINE_MARK.sub(_unescape, done.stdout))
    headers = []
    for line in (done.stderr if preprocessing else done.stdout + done.stderr).splitlines(keepends=True):
        if line.startswith(_CLANGS_NOTE):
            headers.append(os.path.abspath(line.removeprefix(_CLANGS_NOTE).strip().decode()))
            if "showIncludes" in options:
                note = _CHINESE_NOTE if os.environ.get("BENCH_LANGUAGE") == "zh" else _CLANGS_NOTE
                messages.write(note + line.removeprefix(_CLANGS_NOTE).decode().encode("mbcs", "replace"))
        else:
            messages.write(line.decode(errors="replace").encode("oem", "replace"))
    if report:
        # cl.exe writes these paths in lower case.
        data = {"Source": os.path.abspath(sources[0]).lower(), "Includes": [path.lower() for path in headers]}
        report.write_text(json.dumps({"Version": "1.2", "Data": data}, ensure_ascii=False), encoding="utf-8")
    return 2 if done.returncode else 0


def _unescape(mark: re.Match[bytes]) -> bytes:
    """clang writes a file name's other letters as octal escapes, and cl.exe as they are."""
    return re.sub(rb"\\\\|\\([0-7]{3})", lambda each: bytes([int(each[1], 8)]) if each[1] else each[0], mark[0])


def _sort(words: list[str]) -> tuple[list[str], list[str]]:
    """Options without their / or -, each joined to its value, and the source files."""
    options, sources = [], []
    rest = iter(words)
    for word in rest:
        if not word.startswith(("/", "-")):
            sources.append(word)
        else:
            options.append(word[1:] + (next(rest, "") if word[1:] in _WITH_VALUE else ""))
    return options, sources
