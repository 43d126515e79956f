"""Why a built module won't import or run: the gaps that the loader would meet, in the catalogue's words."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from fatwood.binary import fatbin
from fatwood.binary.library import read_library
from fatwood.binary.model import Library, Symbol
from fatwood.binary.symbols import demangle, library_of, uses_new_strings
from fatwood.commands.inspect.host import Host, host_of
from fatwood.commands.inspect.loader import TORCH_LIBRARY, Gaps, find_gaps
from fatwood.diagnose.catalogue import finding
from fatwood.diagnose.catalogue.loading import CUDA_LIBRARIES
from fatwood.diagnose.finding import Evidence, Finding
from fatwood.model.target import Target, parse_version, show_version

_PLATFORM_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "win32": "i686"}
_FAULT_OF_SYMBOL = {
    "torch": "undefined-symbol-torch-abi",
    "cuda runtime": "built-for-other-cuda-runtime",
    "libstdc++": "libstdcxx-too-old",
    "python": "built-for-other-python",
    "": "own-symbol-undefined",
}
# What sources say in the branch that is compiled when their CUDA part is left out.
_CUDA_LEFT_OUT = re.compile(rb"ompiled with(?:out)? (?:GPU|CUDA)")
_MOST_EVIDENCE = 3


@dataclass(frozen=True)
class Inspection:
    module: Library
    host: Host  # as far as it could be compared with
    device_code: tuple[str, ...]
    runs_on: tuple[str, ...]
    gaps: Gaps
    findings: list[Finding]


def inspect_file(path: str | os.PathLike[str], target: Target | None) -> list[Finding]:
    """Root cause first. Raises UsageError for a file that is no library."""
    return inspect(path, host_of(target)).findings


def inspect(path: str | os.PathLike[str], host: Host) -> Inspection:
    module = read_library(path)
    # A file from another system is one that the user brought here to look at: this Python says nothing about it.
    if host.python and host.python.windows != (module.format == "PE"):
        host = replace(host, python=None)
    if host.torch and host.torch.format != module.format:
        host = replace(host, torch=None)
    images, gaps = fatbin.read_images(path), find_gaps(module, host)
    facts = {"binary": module.path.name, "module": module.path.name}
    if host.torch:
        facts |= {"torch": host.torch.version, "torch_cuda": host.torch.cuda}
    if host.python:
        facts["python"] = show_version(host.python.version[:2])
    found = list(_wrong_machine(module, host, facts)) or [
        *_wrong_python(module, host, facts),
        *_missing_libraries(module, host, gaps, facts),
        *_missing_versions(gaps, facts),
        *_missing_symbols(module, host, gaps, facts),
        *_wrong_entry_point(module),
        *_wrong_device_code(module, host, images, facts),
    ]
    first_of_each = {one.id: one for one in reversed(found)}
    found = [one for one in found if first_of_each[one.id] is one]
    return Inspection(module, host, fatbin.arch_names(images), fatbin.supported_gpus(images), gaps, found)


def built_for_python(module: Library) -> str:
    """From the file's tag or the DLL that it imports; empty where neither says."""
    tags = (re.search(r"(?:\.cpython-|\.cp|^python)3(\d+)", name) for name in (module.path.name, *module.needed))
    return next((f"3.{tag[1]}" for tag in tags if tag), "")


def _seen(*texts: str) -> list[Evidence]:
    more = [f"and {len(texts) - _MOST_EVIDENCE} more"] if len(texts) > _MOST_EVIDENCE else []
    return [Evidence(0, text[:300]) for text in (*texts[:_MOST_EVIDENCE], *more)]


def _wrong_machine(module: Library, host: Host, facts: dict[str, str]) -> Iterator[Finding]:
    if host.python:
        machine = host.python.platform.rpartition("-")[2]
        machine = _PLATFORM_MACHINES.get(machine, machine)
        if machine != module.machine:
            seen = _seen(f"{module.format} for {module.machine}")
            yield finding("built-for-other-machine", seen, built=module.machine, machine=machine, **facts)


def _wrong_python(module: Library, host: Host, facts: dict[str, str]) -> Iterator[Finding]:
    built = built_for_python(module)
    if host.python and built and built != facts["python"]:
        yield finding("built-for-other-python", _seen(f"built for Python {built}"), built=built, **facts)


def _missing_libraries(module: Library, host: Host, gaps: Gaps, facts: dict[str, str]) -> Iterator[Finding]:
    if host.python and not host.torch and (needed := list(filter(TORCH_LIBRARY.fullmatch, gaps.unchecked))):
        yield finding("torch-missing", _seen(f"needs {', '.join(needed)}"), python=host.python.executable)
    by_fault: dict[str, list[str]] = {}
    for name in gaps.libraries:
        by_fault.setdefault(_fault_of_library(name, module, host), []).append(name)
    for key, names in by_fault.items():
        yield finding(key, _seen(*(f"{name} is not found" for name in names)), library=names[0], **facts)


def _fault_of_library(name: str, module: Library, host: Host) -> str:
    for_cuda = bool(re.match(r"(?i)(lib)?(cu|nv)|.*_cuda", name))
    if for_cuda and TORCH_LIBRARY.fullmatch(name) and host.torch and not host.torch.cuda:
        return "cpu-only-torch"
    if module.format == "PE":
        return (
            "dll-wrong-torch/library" if for_cuda or TORCH_LIBRARY.fullmatch(name) else "dll-dependency-not-found/named"
        )
    if re.fullmatch(CUDA_LIBRARIES, re.sub(r"-[0-9a-f]{8}", "", name)) or TORCH_LIBRARY.fullmatch(name):
        return "built-for-other-cuda-runtime"
    return "built-for-other-python" if name.startswith("libpython") else "library-missing"


def _missing_versions(gaps: Gaps, facts: dict[str, str]) -> Iterator[Finding]:
    def number(version: str) -> tuple[int, ...]:
        return parse_version(version.rpartition("_")[2])

    for version, library in sorted(gaps.versions, key=lambda gap: number(gap[0]), reverse=True):
        family = version.partition("_")[0]
        newest = max((one for one in library.versions_defined if one.startswith(f"{family}_")), key=number, default="")
        seen = _seen(f"needs {version}; {library.path} has {f'up to {newest}' if newest else 'other versions'}")
        if family == "GLIBC":
            needs, has = (show_version(number(one)) for one in (version, newest))
            yield finding("wheel-needs-newer-glibc", seen, version=needs, glibc=has, **facts)
        elif family in ("GLIBCXX", "CXXABI", "GCC", "GOMP"):
            yield finding("libstdcxx-too-old", seen, version=version, library=str(library.path), **facts)
        else:
            key = "built-for-other-cuda-runtime" if version.startswith(("libcu", "libnv")) else "library-missing"
            yield finding(key, seen, library=f"{library.path.name} with version {version}", **facts)


def _missing_symbols(module: Library, host: Host, gaps: Gaps, facts: dict[str, str]) -> Iterator[Finding]:
    by_fault: dict[str, list[str]] = {}
    for symbol in gaps.symbols:
        if module.format == "PE":
            key = "dll-wrong-torch" if TORCH_LIBRARY.fullmatch(symbol.library) else "dll-dependency-not-found/named"
        else:
            key = _FAULT_OF_SYMBOL[library_of(symbol.name)]
        if key != "own-symbol-undefined" or not gaps.versions:  # a newer glibc's functions are missing too
            by_fault.setdefault(key, []).append(symbol.name)
    for key, names in sorted(by_fault.items(), key=lambda pair: pair[0] == "own-symbol-undefined"):
        names.sort(key=len)
        abi = _abi_difference(module, host) if key == "undefined-symbol-torch-abi" else ""
        source = next(symbol.library for symbol in gaps.symbols if symbol.name == names[0])
        seen = _seen(*(f"missing: {demangle(name)}" for name in names))
        yield finding(key, seen, symbol=names[0], abi=abi, library=source, **facts)


def _abi_difference(module: Library, host: Host) -> str:
    assert host.torch  # or no symbol of torch's would have been judged
    ours, theirs = _string_abi(module.imports), _string_abi(read_library(host.torch.lib / "libc10.so").exports)
    if ours is None or theirs is None or ours == theirs:
        return "It is the torch version that differs, not the C++ ABI."
    return f"Their C++ ABIs differ: _GLIBCXX_USE_CXX11_ABI is {int(ours)} in the module and {int(theirs)} in torch."


def _string_abi(symbols: Iterable[Symbol]) -> bool | None:
    """From torch's symbols only: a library may carry pieces of libstdc++ in both ABIs."""
    seen = {uses_new_strings(symbol.name) for symbol in symbols if library_of(symbol.name) == "torch"}
    return True if True in seen else False if False in seen else None


def _wrong_entry_point(module: Library) -> Iterator[Finding]:
    """Having none is no fault: libraries of operators are loaded by their path."""
    name = re.sub(r"_v\d+$", "", module.path.name.partition(".")[0])
    entries = [symbol.name for symbol in module.exports if symbol.name.startswith("PyInit_")]
    tagged = re.search(r"\.(cpython-|cp3|abi3)", module.path.name)
    if tagged and entries and not any(entry.startswith(f"PyInit_{name}") for entry in entries):
        yield finding("pyinit-missing", _seen(*(f"exports {entry}" for entry in entries)), entry=f"PyInit_{name}")


def _wrong_device_code(
    module: Library, host: Host, images: set[fatbin.Image], facts: dict[str, str]
) -> Iterator[Finding]:
    if not images:
        with open(module.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            left_out = bool(_CUDA_LEFT_OUT.search(data))
        if left_out and not (host.torch and not host.torch.cuda):
            seen = _seen("no device code, and a message that it was not compiled with GPU support")
            yield finding("built-without-cuda", seen, **facts)
        return
    archs = ", ".join(fatbin.arch_names(images))
    for gpu in host.gpus:
        usable = [image for image in images if image.arch.runs_on(gpu)]
        seen, arch = _seen(f"has code for {archs}"), show_version(gpu)
        if not usable:
            yield finding("no-kernel-image", seen, arch=arch, archs=archs, **facts)
        elif host.driver and all(image.cuda > host.driver for image in usable):
            cuda, driver = show_version(min(image.cuda for image in usable)), show_version(host.driver)
            yield finding("ptx-newer-than-driver", seen, arch=arch, cuda=cuda, driver=driver)
