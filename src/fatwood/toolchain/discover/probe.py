"""Asking a program about itself, under a time-out. A broken one gives an objection, not an exception."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from typing import TypeVar

from fatwood.toolchain import probe_cache
from fatwood.toolchain.candidate import Objection
from fatwood.toolchain.model import Compiler
from fatwood.toolchain.probe_cache import FileWatch

T = TypeVar("T")

TIME_OUT = 20.0  # a cold network file system takes seconds; a licence prompt takes for ever
# A failure is remembered too, or a broken bystander would slow every load. One that the user named may be mended soon.
_RETRY_AFTER = {"named": 30.0, "found": 3600.0}

# The newest GLIBCXX_3.4.N that the headers of each gcc release refer to. Later releases add one each.
_GLIBCXX = {4: 20, 5: 21, 6: 22, 7: 24, 8: 25, 9: 28, 10: 28, 11: 29, 12: 30, 13: 32, 14: 33, 15: 34}
_MACHINES = {"__x86_64__": "x86_64", "__aarch64__": "aarch64", "__i386__": "x86", "__powerpc64__": "ppc64le"}


class Broken(Exception):
    """Arguments: the fault's id, and the reason."""


def search_path() -> list[str]:
    """PATH, less the Windows drives that WSL appends: they hold nothing for Linux, and are slow to look at."""
    wsl = "WSL_DISTRO_NAME" in os.environ
    return [folder for folder in os.get_exec_path() if not (wsl and re.match(r"/mnt/[a-z]/", folder))]


def probed(question: object, path: str, ask: Callable[[FileWatch], T], outer: FileWatch, named: bool) -> T | Objection:
    def answer(watch: FileWatch) -> T | tuple[str, ...]:
        watch.note(path)
        try:
            return ask(watch)
        except Broken as error:
            watch.expire(_RETRY_AFTER["named" if named else "found"])
            watch.note(*search_path())  # installing the missing part puts a program there
            return error.args

    result = probe_cache.remembered((question, path, probe_cache.values_of(probe_cache.PROBE_VARIABLES)), answer, outer)
    return Objection(result[0], result[1]) if isinstance(result, tuple) else result


def ask(command: Sequence[str], fault: str, text: str = "", check: bool = True) -> str:
    """The program's standard output, then its standard error."""
    environment = {**os.environ, "LC_ALL": "C"}
    if os.name == "nt":
        from fatwood.toolchain import windows

        command = [windows.ascii_path(command[0]), *command[1:]]
        environment |= windows.temporary_folders()
    try:
        done = subprocess.run(
            command,
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIME_OUT,
            env=environment,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Broken(fault, f"it gave no answer in {TIME_OUT:g} s") from None
    except OSError as error:
        raise Broken(fault, f"it does not start: {error.strerror}") from None
    if check and done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise Broken(fault, f"it fails: {next((line for line in lines if 'error' in line), lines[-1]).strip()}")
    return f"{done.stdout}\n{done.stderr}"


def glibcxx_of_release(release: int) -> int:
    return _GLIBCXX.get(release, _GLIBCXX[max(_GLIBCXX)] + release - max(_GLIBCXX))


def glibcxx_of_library(content: bytes) -> int | None:
    return max(map(int, re.findall(rb"GLIBCXX_3\.4\.(\d+)\0", content)), default=None)


def probe_compiler(
    cxx: str, cc: str, flags: tuple[str, ...], watch: FileWatch, named: bool = False
) -> Compiler | Objection:
    return probed(("compiler", cc, flags), cxx, lambda inner: _read_compiler(cxx, cc, flags, inner), watch, named)


def _read_compiler(cxx: str, cc: str, flags: tuple[str, ...], watch: FileWatch) -> Compiler:
    fault = "host-compiler-missing"
    output = ask([cxx, *flags, "-x", "c++", "-E", "-dM", "-v", "-"], fault, "#include <cstddef>\n#include <climits>\n")
    macros = {name: int(value) for name, value in re.findall(r"^#define (\w+) (\d+)L?$", output, re.MULTILINE)}
    if "__GNUC__" not in macros or {"__INTEL_COMPILER", "__NVCOMPILER", "__NVCC__"} & macros.keys():
        raise Broken(fault, "it is neither gcc nor clang")

    def numbers(*names: str) -> tuple[int, ...]:
        return tuple(macros[name] for name in names if name in macros)

    def located(option: str) -> str | None:
        path = ask([cxx, *flags, option], fault).splitlines()[0]
        return path if os.path.isabs(path) else shutil.which(path)

    clang = numbers("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    version = clang or numbers("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    programs = [cxx]
    for name in ("ld",) if clang else ("cc1plus", "as", "ld"):
        if program := located(f"-print-prog-name={name}"):
            programs.append(os.path.realpath(program))
        elif name != "cc1plus":  # it has just run, wherever it is
            raise Broken(fault, f"it has no `{name}`: binutils is missing")
    # Behind ccache's links or a wrapper script, this is the only trace of the real driver.
    if driver := re.search(r'^COLLECT_GCC=(/.+)$|^ "(/[^"]+)" -cc1 ', output, re.MULTILINE):
        programs.append(os.path.realpath(driver[1] or driver[2]))
    watch.note(*programs)

    listed = re.search(r"<\.\.\.> search starts here:\n(.*?)^End of search", output, re.DOTALL | re.MULTILINE)
    searched = re.search(r"^libraries: =?(.*)$", ask([cxx, *flags, "-print-search-dirs"], fault), re.MULTILINE)
    release = macros.get("_GLIBCXX_RELEASE", 0 if clang else version[0])
    return Compiler(
        family="clang" if clang else "gcc",
        version=version,
        cxx=cxx,
        cc=cc,
        include_dirs=_folders(listed[1].splitlines() if listed else []),
        library_dirs=_folders(searched[1].split(":") if searched else []),
        programs=tuple(dict.fromkeys(programs)),
        flags=flags,
        machine=next((machine for macro, machine in _MACHINES.items() if macro in macros), "another processor"),
        glibc=numbers("__GLIBC__", "__GLIBC_MINOR__"),
        glibcxx=_glibcxx(release, located("-print-file-name=libstdc++.so"), watch) if release else None,
        libcxx="_LIBCPP_VERSION" in macros,
    )


def _glibcxx(release: int, library: str | None, watch: FileWatch) -> int:
    content = watch.read(library) if library else b""
    # Red Hat's toolsets have a linker script here: the system's old library, and an archive with all that is newer.
    if script := re.search(rb"INPUT \( ?(/\S+) -lstdc\+\+_nonshared", content[:1000]):
        content = watch.read(os.fsdecode(script[1]))
    return min(filter(None, (glibcxx_of_release(release), glibcxx_of_library(content))))


def _folders(paths: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.realpath(path.strip()) for path in paths if os.path.isdir(path.strip())))
