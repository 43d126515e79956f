"""All that is decided before any step runs: the toolchain, the architectures and the options."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property

from fatwood import toolchain as toolchains
from fatwood.build.job import BuildJob
from fatwood.cache.inputs import InputTracker
from fatwood.compilers.gnu import Gnu
from fatwood.compilers.msvc import Msvc
from fatwood.cxx.includes import IncludeClosure, IncludeScanner
from fatwood.model.archs import CudaArch
from fatwood.model.flags.options import Words
from fatwood.model.request import Request
from fatwood.model.steps import Dialect
from fatwood.repair import archs
from fatwood.repair.model import CompileUnit, Repair
from fatwood.repair.stage import closure_of
from fatwood.repair.standard import asked_standard
from fatwood.repair.windows.rules import repair_link, repair_options
from fatwood.toolchain.model import Requirements, Toolchain, Toolkit

# A folder that holds one of these is the system's or the toolkit's, even where the project's flags name it.
_SYSTEM_MARKS = ("cuda_runtime_api.h", "Python.h", "gnu-versions.h", os.path.join("nv", "target"))


@dataclass(frozen=True)
class Configuration:
    job: BuildJob
    built_because: str  # This says why the cache doesn't serve the job.
    request: Request  # the order's, with the architectures in its device link's flags
    requirements: Requirements
    toolchain: Toolchain
    dialect: Dialect
    scanner: IncludeScanner
    units: tuple[CompileUnit, ...]
    closures: tuple[IncludeClosure, ...]  # of each unit, before its repairs
    codes: list[CudaArch] | None  # the architectures, where there are any and fatwood knows them
    repairs: list[Repair]  # of the options; those of the sources are found as they are compiled

    @cached_property
    def project_files(self) -> list[str]:
        """The sources and the project's headers, under each spelling by which they are included."""
        return list(dict.fromkeys(path for closure in self.closures for path in closure.spellings))

    @cached_property
    def system_folders(self) -> list[str]:
        """The folders of the toolchain, torch and Python, each ending in a separator."""
        target, toolchain = self.job.target, self.toolchain
        folders = [
            target.torch.include_dir,
            target.python.include_dir,
            *toolchain.include_dirs,
            *toolchain.library_dirs,
        ]
        for host in filter(None, (toolchain.host, toolchain.cuda_host)):
            folders += [*host.include_dirs, *host.library_dirs, *map(os.path.dirname, host.programs)]
        if toolkit := toolchain.cuda:
            folders += [
                toolkit.home,
                *toolkit.include_dirs,
                *toolkit.library_dirs,
                *map(os.path.dirname, toolkit.programs),
            ]
        return sorted({os.path.join(path, "") for folder in folders for path in (folder, os.path.realpath(folder))})


def configure(job: BuildJob, built_because: str, inputs: InputTracker) -> Configuration:
    request, target = job.request, job.target
    environment = job.environment
    folders = [*(request.cxx_flags + request.cuda_flags).include_folders, *environment.include_folders]
    marked = [path for path in folders if any(os.path.exists(os.path.join(path, mark)) for mark in _SYSTEM_MARKS)]
    system_folders = [target.torch.include_dir, target.python.include_dir, *marked]
    scanner = IncludeScanner(system_folders, inputs.note, environment.include_folders)
    units = [
        CompileUnit(
            source.path, source.language, request.cuda_flags if source.language == "cuda" else request.cxx_flags
        )
        for source in request.sources
    ]
    closures = tuple(closure_of(scanner, unit.source, unit.flags) for unit in units)
    requirements = _requirements(job, closures)
    toolchain = _with_launcher(toolchains.provide(requirements), environment.launcher)

    repairs = [Repair(text) for text in toolchain.passed_over if request.ccbin and request.ccbin in text]
    codes = None
    if toolchain.cuda and any(unit.language == "cuda" for unit in units):
        choice = archs.choose(
            request.cuda_flags, request.always_add_archs, target, toolchain.cuda, environment.arch_list
        )
        codes = choice.repaired if job.repair else choice.asked
        repairs += map(Repair, choice.notes)
        units = [
            replace(unit, flags=archs.with_codes(unit.flags, codes)) if unit.language == "cuda" else unit
            for unit in units
        ]
        if request.dlink_flags:
            flags = archs.with_codes(request.dlink_flags, codes)
            if _has_idle_lto(request, toolchain.cuda):
                repairs.append(
                    Repair("-dlto left out of the device link: this toolkit lacks it, and no file is built for it")
                )
                flags = flags.without(lambda item: item.name == "-dlto" and job.repair)
            request = replace(request, dlink_flags=flags)
    for index in range(len(units)) if target.python.windows else ():
        unit, found = repair_options(units[index])
        units[index], repairs = unit if job.repair else units[index], repairs + found
    ccbin = None if job.repair else request.ccbin
    dialect: Dialect = (
        Msvc(toolchain, environment, target, closures, ccbin)
        if target.python.windows
        else Gnu(toolchain, environment, ccbin)
    )
    if target.python.windows:
        linkable, found = repair_link(request, closures)
        request, repairs = linkable if job.repair else request, repairs + found
    return Configuration(
        job, built_because, request, requirements, toolchain, dialect, scanner, tuple(units), closures, codes, repairs
    )


def _has_idle_lto(request: Request, toolkit: Toolkit) -> bool:
    """torch adds `-dlto` to every device link. NVIDIA's wheels don't have libnvvm where the linker then loads it."""
    if "-dlto" not in request.dlink_flags or any(
        "lto" in flag for flag in request.cuda_flags if flag.startswith(("-d", "--d", "-gen", "arch="))
    ):
        return False
    nvvm = os.path.join(os.path.dirname(os.path.realpath(toolkit.nvcc)), os.pardir, "nvvm")
    return os.name != "nt" and not os.path.isdir(os.path.join(nvvm, "lib64"))


def _with_launcher(toolchain: Toolchain, launcher: Words) -> Toolchain:
    if not launcher:
        return toolchain
    host, cuda_host = replace(toolchain.host, launcher=launcher), toolchain.cuda_host
    return replace(
        toolchain,
        host=host,
        cuda=toolchain.cuda and replace(toolchain.cuda, launcher=launcher),
        cuda_host=host if cuda_host == toolchain.host else cuda_host,
    )


def _requirements(job: BuildJob, closures: tuple[IncludeClosure, ...]) -> Requirements:
    request = job.request
    included = sorted({name for closure in closures for name in closure.outside})
    return Requirements(
        job.target,
        cuda=request.with_cuda,
        standard=max(asked_standard(request.cxx_flags), asked_standard(request.cuda_flags)),
        cuda_home=request.cuda_home,
        ccbin=request.ccbin,
        cuda_headers=tuple(included) if request.with_cuda else (),
        libraries=tuple(dict.fromkeys(request.link_flags.values("-l"))),
        unchecked_host=any(flag.endswith("-allow-unsupported-compiler") for flag in request.cuda_flags),
    )
