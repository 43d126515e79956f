"""Completes a toolkit with the headers and libraries that it lacks, from torch's wheels, conda and the store."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace

from fatwood.toolchain import components, store
from fatwood.toolchain.assemble.programs import self_contained_nvcc
from fatwood.toolchain.assemble.views import view
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.model import Requirements, Toolkit
from fatwood.toolchain.probe_cache import FileWatch

_DRIVER_FOLDERS = ("/usr/lib/wsl/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64")
_LIBRARY_FOLDERS = ("lib64", "lib/x64", "lib")
# This matches a library's name in the wheels and in torch's folder: libcublas.so.12 or libcudart-6d56b25a.so.11.0.
_SHARED_LIBRARY = re.compile(r"lib([\w-]+?)(?:-[0-9a-f]{8})?\.so(?:\.\d+)*")
_CUDA_LIBRARY = re.compile(r"cu(?!rl|rses|ps)\w+|cuda|nv[\w-]+|npp\w+|nccl")
CUDA_HEADER = re.compile(r"cu(?!rl|rses|ps|serid)\w+(\.h(pp)?)?|nv\w*(\.h)?|npp\w*\.h|nccl\w*\.h|thrust|cccl")
SYSTEM_INCLUDE = "/usr/include"


@dataclass(frozen=True)
class Completion:
    """A toolkit with the added folders, and the packages for the components that it still lacks."""

    toolkit: Toolkit
    missing: tuple[Package, ...]
    warnings: tuple[str, ...]


def complete(toolkit: Toolkit, requirements: Requirements, tracker: FileWatch) -> Completion:
    prefixes = _supplying_prefixes(toolkit, requirements, tracker)
    includes = [folder for folder in toolkit.include_dirs if folder != SYSTEM_INCLUDE]
    present = {name for folder in toolkit.include_dirs for name in tracker.names(folder)}
    for prefix in prefixes:
        for parts in components.INCLUDE_FOLDERS:
            includes += _headers_from(os.path.join(prefix, *parts), present, requirements, tracker)

    folders = [os.path.join(prefix, name) for prefix in prefixes for name in _LIBRARY_FOLDERS]
    folders = [folder for folder in folders if any(map(is_cuda_library, tracker.names(folder)))]
    folders = list(dict.fromkeys(map(os.path.normpath, [*toolkit.library_dirs, *folders])))
    runtime = tuple(folder for folder in folders if not store.holds(folder) and not folder.startswith("/usr/lib/"))
    if requirements.target.python.windows:  # Import libraries have no versions in their names.
        libraries = {name.removesuffix(".lib"): "" for folder in folders for name in tracker.names(folder)}
        library_dirs, runtime = folders, ()
    else:
        bundled = os.path.join(requirements.target.torch.root, "lib")
        libraries = _shared_libraries([*folders, bundled], tracker)
        # What is built has no path into the store, so it must ask for a library by the name under which torch loads
        # it. A torch that bundles CUDA's libraries has renamed them, as in libcudart-e409450e.so.11.0.
        for name, path in _shared_libraries([bundled], tracker).items():
            if os.path.dirname(path) == bundled and store.holds(libraries[name]):
                libraries[name] = path
        library_dirs = _link_folders(toolkit, libraries, tracker)

    missing, warnings = [], []
    searched = [*toolkit.include_dirs, *includes]
    for component in components.required_components(requirements, toolkit.version):
        linked = components.linked_libraries(component, requirements)
        has_header = any(tracker.exists(os.path.join(folder, component.header)) for folder in searched)
        package = Package(component.name, toolkit.version[:2])
        if not (has_header and (libraries.keys() >= set(linked) or package in store.installed(tracker))):
            missing.append(package)
        elif component.name not in ("cudart", "driver", "nvml") and component.wheel:
            for name in linked:
                if libraries.get(name) and store.holds(libraries[name]):
                    wheel = component.wheel_for(toolkit.version)
                    warnings.append(f"lib{name} is needed when the extension is imported: `pip install {wheel}`.")
    completed = replace(
        toolkit,
        nvcc=self_contained_nvcc(toolkit, tracker),
        include_dirs=tuple(includes),
        library_dirs=tuple(library_dirs),
        runtime_dirs=runtime,
    )
    return Completion(completed, tuple(missing), tuple(warnings))


def is_cuda_library(name: str) -> bool:
    """Return whether a file in a shared folder, such as a conda environment's lib, belongs to CUDA."""
    return name == "stubs" or bool(_CUDA_LIBRARY.fullmatch(re.sub(r"^lib|\..*", "", name)))


def _supplying_prefixes(toolkit: Toolkit, requirements: Requirements, tracker: FileWatch) -> list[str]:
    """Return the folders whose include or lib may hold components of the toolkit's major version.

    torch's wheels come first, since torch loads their libraries.
    """
    python, major = requirements.target.python, toolkit.version[0]
    site_packages = os.path.dirname(requirements.target.torch.root)
    nvidia = os.path.join(site_packages, "nvidia")
    # From CUDA 13 all wheels share nvidia/cu13. Before, each has a folder with no version in its name.
    wheels = [name for name in tracker.names(nvidia) if not re.fullmatch(rf"cu(?!{major}$)\d+|_.*", name)]
    prefixes = [os.path.join(nvidia, name) for name in wheels]
    # NVIDIA's HPC SDK keeps cuBLAS and the other math libraries beside the toolkit.
    prefixes.append(
        os.path.join(os.path.dirname(os.path.dirname(toolkit.home)), "math_libs", os.path.basename(toolkit.home))
    )
    if tracker.exists(os.path.join(python.prefix, "conda-meta")):
        prefixes += _layouts(python.prefix, tracker)
    for package in store.installed(tracker):
        if package.name in components.COMPONENTS and package.version == toolkit.version[:2]:
            prefixes += _layouts(str(store.folder(package)), tracker)
    return [
        prefix for prefix in prefixes if tracker.exists(prefix) and _runtime_major(prefix, tracker) in (None, major)
    ]


def _layouts(prefix: str, tracker: FileWatch) -> list[str]:
    """Return each folder of a conda prefix that may hold CUDA's include and lib."""
    targets = os.path.join(prefix, "targets")
    return [*(os.path.join(targets, name) for name in tracker.names(targets)), os.path.join(prefix, "Library"), prefix]


def _runtime_major(prefix: str, tracker: FileWatch) -> int | None:
    """Return the major version of the CUDA runtime in a prefix, or None if the prefix has no runtime."""
    stated = re.search(rb"define CUDART_VERSION\s+(\d+)", tracker.read(f"{prefix}/include/cuda_runtime_api.h"))
    names = (re.fullmatch(r"libcudart\.so\.(\d+).*", name) for name in tracker.names(f"{prefix}/lib"))
    return int(stated[1]) // 1000 if stated else next((int(name[1]) for name in names if name), None)


def _headers_from(folder: str, present: set[str], requirements: Requirements, tracker: FileWatch) -> list[str]:
    """Return the include folders that supply the headers of `folder` which aren't `present` yet.

    That is the folder itself if all of its headers are new, and otherwise a copy of the new ones. A header finds its
    neighbours before it looks at the include path, so the cublas_v2.h of a wheel would bring in that wheel's
    driver_types.h in place of the toolkit's. Links won't do, since gcc resolves the links of system headers.
    """
    names = [name for name in tracker.names(folder) if not name.startswith("__")]
    prefix = requirements.target.python.prefix
    is_shared = os.path.dirname(folder) in (prefix, os.path.join(prefix, "Library"))
    new = [name for name in names if name not in present and (not is_shared or CUDA_HEADER.fullmatch(name))]
    present.update(new)
    if not new:
        return []
    if new != names:
        folder = view("headers", {name: os.path.join(folder, name) for name in new}, tracker, copy=True) or folder
    return [folder, os.path.join(folder, "cccl")] if "cccl" in new else [folder]


def _shared_libraries(folders: list[str], tracker: FileWatch) -> dict[str, str]:
    """Map each name that may follow -l to its file. A stub links as well as the real library and leaves no trace."""
    libraries: dict[str, str] = {}
    for folder in [*folders, *(os.path.join(folder, "stubs") for folder in folders)]:
        for name in tracker.names(folder):
            match = _SHARED_LIBRARY.fullmatch(name)
            if match and _CUDA_LIBRARY.fullmatch(match[1]) and os.path.exists(path := os.path.join(folder, name)):
                libraries.setdefault(match[1], path)
    for name in ("cuda", "nvidia-ml"):
        drivers = (os.path.join(folder, f"lib{name}.so.1") for folder in _DRIVER_FOLDERS)
        if name not in libraries and (driver := next(filter(tracker.exists, drivers), None)):
            libraries[name] = driver
    return libraries


def _link_folders(toolkit: Toolkit, libraries: dict[str, str], tracker: FileWatch) -> list[str]:
    """Return the toolkit's own library folder, and a view with each library that -l would not find there."""
    # The system's folder, given with -L, would hand its libc to a compiler that brings its own.
    own = [folder for folder in toolkit.library_dirs if not folder.startswith("/usr/lib/")]
    links = {}
    for name, path in libraries.items():
        parent, file_name = os.path.split(path)
        if parent not in own or file_name != f"lib{name}.so":
            links[f"lib{name}.so"] = path
    for folder in set(toolkit.library_dirs) - set(own):
        archives = (name for name in tracker.names(folder) if re.fullmatch(rf"lib({_CUDA_LIBRARY.pattern})\.a", name))
        links.update({name: os.path.join(folder, name) for name in archives})
    private = view("libraries", links, tracker) if links else None
    if not private:
        return own
    replaces_own = any(tracker.exists(os.path.join(folder, name)) for folder in own for name in links)
    return [private, *own] if replaces_own else [*own, private]
