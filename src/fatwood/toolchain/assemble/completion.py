"""Completing a toolkit with the headers and libraries that it lacks: from torch's wheels, conda and the store."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace

from fatwood.toolchain import components, store
from fatwood.toolchain.assemble.relinking import self_contained_nvcc
from fatwood.toolchain.assemble.views import view
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.model import Requirements, Toolkit
from fatwood.toolchain.probe_cache import FileWatch

_DRIVER_FOLDERS = ("/usr/lib/wsl/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64")
_LIBRARY_FOLDERS = ("lib64", "lib/x64", "lib")
# A library's file name, as the wheels and torch's own folder have it: libcublas.so.12, libcudart-6d56b25a.so.11.0.
_SHARED = re.compile(r"lib([\w-]+?)(?:-[0-9a-f]{8})?\.so(?:\.\d+)*")
_CUDA_LIBRARY = re.compile(r"cu(?!rl|rses|ps)\w+|cuda|nv[\w-]+|npp\w+|nccl")
CUDA_HEADER = re.compile(r"cu(?!rl|rses|ps|serid)\w+(\.h(pp)?)?|nv\w*(\.h)?|npp\w*\.h|nccl\w*\.h|thrust|cccl")
SYSTEM_INCLUDE = "/usr/include"


@dataclass(frozen=True)
class Completion:
    toolkit: Toolkit
    missing: tuple[Package, ...]
    warnings: tuple[str, ...]


def complete(toolkit: Toolkit, needs: Requirements, watch: FileWatch) -> Completion:
    donors = _donors(toolkit, needs, watch)
    includes = [folder for folder in toolkit.include_dirs if folder != SYSTEM_INCLUDE]
    present = {name for folder in toolkit.include_dirs for name in watch.names(folder)}
    for donor in donors:
        includes += _headers_from(os.path.join(donor, "include"), present, needs, watch)

    folders = [os.path.join(donor, name) for donor in donors for name in _LIBRARY_FOLDERS]
    folders = [folder for folder in folders if any(map(is_cuda_library, watch.names(folder)))]
    folders = list(dict.fromkeys(map(os.path.normpath, [*toolkit.library_dirs, *folders])))
    runtime = tuple(folder for folder in folders if not store.holds(folder) and not folder.startswith("/usr/lib/"))
    if needs.target.python.windows:  # import libraries have no versions in their names
        libraries = {name.removesuffix(".lib"): "" for folder in folders for name in watch.names(folder)}
        library_dirs, runtime = folders, ()
    else:
        libraries = _shared_libraries([*folders, os.path.join(needs.target.torch.root, "lib")], watch)
        library_dirs = _linkable(toolkit, libraries, watch)

    missing, warnings = [], []
    searched = [*toolkit.include_dirs, *includes]
    for component in components.wanted(needs, toolkit.version):
        linked = components.linked(component, needs)
        has_header = any(watch.exists(os.path.join(folder, component.header)) for folder in searched)
        package = Package(component.name, toolkit.version[:2])
        if not has_header or not (libraries.keys() >= set(linked) or package in store.installed(watch)):
            missing.append(package)
        elif component.name not in ("cudart", "driver", "nvml") and component.wheel:
            for name in linked:
                if libraries.get(name) and store.holds(libraries[name]):
                    wheel = component.wheel_for(toolkit.version)
                    warnings.append(f"lib{name} is needed when the extension is imported: `pip install {wheel}`.")
    completed = replace(
        toolkit,
        nvcc=self_contained_nvcc(toolkit, watch),
        include_dirs=tuple(includes),
        library_dirs=tuple(library_dirs),
        runtime_dirs=runtime,
    )
    return Completion(completed, tuple(missing), tuple(warnings))


def is_cuda_library(name: str) -> bool:
    """Tells CUDA's files from the rest of a shared folder, such as a conda environment's lib."""
    return name == "stubs" or bool(_CUDA_LIBRARY.fullmatch(re.sub(r"^lib|\..*", "", name)))


def _donors(toolkit: Toolkit, needs: Requirements, watch: FileWatch) -> list[str]:
    """Folders with an include or a lib, of the toolkit's major version. torch's wheels lead: it loads those."""
    python, major = needs.target.python, toolkit.version[0]
    packages = os.path.dirname(needs.target.torch.root)
    nvidia = os.path.join(packages, "nvidia")
    # From CUDA 13 all wheels share nvidia/cu13. Before, each has a folder with no version in its name.
    wheels = [name for name in watch.names(nvidia) if not re.fullmatch(rf"cu(?!{major}$)\d+|_.*", name)]
    donors = [os.path.join(nvidia, name) for name in wheels]
    # NVIDIA's HPC SDK keeps cuBLAS and its kin beside the toolkit.
    donors.append(
        os.path.join(os.path.dirname(os.path.dirname(toolkit.home)), "math_libs", os.path.basename(toolkit.home))
    )
    if watch.exists(os.path.join(python.prefix, "conda-meta")):
        donors += _layouts(python.prefix, watch)
    for package in store.installed(watch):
        if package.name in components.COMPONENTS and package.version == toolkit.version[:2]:
            donors += _layouts(str(store.folder(package)), watch)
    return [donor for donor in donors if watch.exists(donor) and _runtime_major(donor, watch) in (None, major)]


def _layouts(prefix: str, watch: FileWatch) -> list[str]:
    targets = os.path.join(prefix, "targets")
    return [*(os.path.join(targets, name) for name in watch.names(targets)), os.path.join(prefix, "Library"), prefix]


def _runtime_major(donor: str, watch: FileWatch) -> int | None:
    stated = re.search(rb"define CUDART_VERSION\s+(\d+)", watch.read(f"{donor}/include/cuda_runtime_api.h"))
    names = (re.fullmatch(r"libcudart\.so\.(\d+).*", name) for name in watch.names(f"{donor}/lib"))
    return int(stated[1]) // 1000 if stated else next((int(name[1]) for name in names if name), None)


def _headers_from(folder: str, present: set[str], needs: Requirements, watch: FileWatch) -> list[str]:
    """The folder itself if all of it is new, else a private copy of what is.

    A header finds its neighbours before it looks at the include path, so the cublas_v2.h of a wheel would bring in
    that wheel's driver_types.h in place of the toolkit's. Links won't do: gcc resolves those of system headers.
    """
    names = [name for name in watch.names(folder) if not name.startswith("__")]
    shared = os.path.dirname(folder) in (
        needs.target.python.prefix,
        os.path.join(needs.target.python.prefix, "Library"),
    )
    new = [name for name in names if name not in present and (not shared or CUDA_HEADER.fullmatch(name))]
    present.update(new)
    if not new:
        return []
    if new != names:
        folder = view("headers", {name: os.path.join(folder, name) for name in new}, watch, copy=True) or folder
    return [folder, os.path.join(folder, "cccl")] if "cccl" in new else [folder]


def _shared_libraries(folders: list[str], watch: FileWatch) -> dict[str, str]:
    """Each name that may follow -l, and its file. A stub links as well as the real one and leaves no trace."""
    libraries: dict[str, str] = {}
    for folder in [*folders, *(os.path.join(folder, "stubs") for folder in folders)]:
        for name in watch.names(folder):
            match = _SHARED.fullmatch(name)
            if match and _CUDA_LIBRARY.fullmatch(match[1]) and os.path.exists(path := os.path.join(folder, name)):
                libraries.setdefault(match[1], path)
    for name in ("cuda", "nvidia-ml"):
        drivers = (os.path.join(folder, f"lib{name}.so.1") for folder in _DRIVER_FOLDERS)
        if name not in libraries and (driver := next(filter(watch.exists, drivers), None)):
            libraries[name] = driver
    return libraries


def _linkable(toolkit: Toolkit, libraries: dict[str, str], watch: FileWatch) -> list[str]:
    """The toolkit's own folder, and one of ours with each name that -l would not find there."""
    # The system's folder, given with -L, would hand its libc to a compiler that brings its own.
    own = [folder for folder in toolkit.library_dirs if not folder.startswith("/usr/lib/")]
    links = {f"lib{name}.so": path for name, path in libraries.items()}
    links = {
        name: path for name, path in links.items() if os.path.split(path) not in ((folder, name) for folder in own)
    }
    for folder in set(toolkit.library_dirs) - set(own):
        archives = (name for name in watch.names(folder) if re.fullmatch(rf"lib({_CUDA_LIBRARY.pattern})\.a", name))
        links.update({name: os.path.join(folder, name) for name in archives})
    private = view("libraries", links, watch) if links else None
    return [*own, *([private] if private else [])]
