"""The commands for gcc and clang, and for nvcc in front of them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from fatwood.compilers.depfile import prerequisites
from fatwood.compilers.pascal_nvcc import with_pascal_warps
from fatwood.model.environment import Environment
from fatwood.model.flags.options import PATHS, Flags, Words, option
from fatwood.model.request import Request
from fatwood.model.steps import Dependencies, StagedSource, Step
from fatwood.toolchain.model import Compiler, Toolchain

# nvcc pastes paths into shell commands, and takes commas for lists.
_AWKWARD = re.compile(r"""['"`$\\,;&|<>()*?!#\n]""")
# Messages are read by the fault catalogue, in English. gettext takes "C" as the end of its list of languages.
# A ccache that is installed as `g++` would miss, in its direct mode, a new header that is found first.
_VARIABLES = {"LANGUAGE": "C", "CCACHE_NODIRECT": "1"}
# Huge pages for malloc save up to 8% of a compile with a large heap. glibc ignores this before 2.35.
_HUGE_PAGES = "glibc.malloc.hugetlb=1"
# gcc's garbage collections free little of slim headers, and take a tenth of the time; a fifth with precompiled ones.
FEW_COLLECTIONS = ("--param=ggc-min-heapsize=800000",)
_UNDEFINED = re.compile(r"undefined (?:reference to|symbol:) [`']?(\w+)")
_EMBEDDED = ".embedded.d"
_HEADER_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")


class Gnu:
    def __init__(self, toolchain: Toolchain, environment: Environment, ccbin: str | None = None) -> None:
        """`ccbin` is used in place of the toolchain's host compiler for nvcc, whether or not it exists."""
        self._toolchain = toolchain
        self._cuda_host = toolchain.cuda_host or toolchain.host
        self._ccbin = ccbin or self._cuda_host.cxx
        self._environment = environment
        tunables = (_HUGE_PAGES, environment.variables.get("GLIBC_TUNABLES"))  # The user's come last, and so they win.
        self._compile_variables = _VARIABLES | {"GLIBC_TUNABLES": ":".join(filter(None, tunables))}

    @property
    def can_hide_root(self) -> bool:
        hosts = (self._toolchain.host, self._cuda_host)
        return all(host.version >= ((8,) if host.family == "gcc" else (10,)) for host in hosts)

    def compile(self, staged: StagedSource, root: str | None) -> Step:
        output = os.path.join(staged.folder, "unit.o")
        step = self._step(staged, ("-c", "-MD", "-MF", output + ".d", "-o", output), output, root)
        tool = (staged.language == "cuda" and self._toolchain.cuda) or self._toolchain.host
        return with_pascal_warps(step if staged.embeds else replace(step, launcher=tool.launcher))

    def preprocess(self, staged: StagedSource, root: str | None) -> Step:
        output = os.path.join(staged.folder, "unit.ii")
        action = ("-c", "--dryrun") if staged.language == "cuda" else ("-E",)
        return self._step(replace(staged, embeds=False), (*action, "-o", output), output, root)

    def pass_command(self, command: Words, source: str, output: str) -> Words:
        return (*command, source, "-o", output)

    def fat_binary(self, staged: StagedSource, kept: str) -> Step:
        output = os.path.join(staged.folder, "unit.fatbin")
        return with_pascal_warps(
            self._step(staged, ("-fatbin", "--keep", "--keep-dir", kept, "-o", output), output, None)
        )

    def _step(self, staged: StagedSource, action: Words, output: str, root: str | None) -> Step:
        cuda = staged.language == "cuda"
        host = self._cuda_host if cuda else self._toolchain.host
        flags = self._system_folders(host) + staged.flags
        source = staged.source
        links: dict[str, str] = {}
        if cuda:
            source, flags, links = _through_links(source, flags, staged.folder)
        # Later maps win. Without the last flag, gcc lists a header by its real path, and a changed link goes unseen.
        hidden = {staged.folder: "fatwood", **({root: "."} if root else {})}
        hidden |= {
            link: "." + target[len(root) :] if root and target.startswith(root) else target
            for link, target in links.items()
        }
        own = [f"-ffile-prefix-map={old}={new}" for old, new in hidden.items() if self.can_hide_root]
        own += ["-fno-canonical-system-headers"] * (host.family == "gcc")
        own += ["-fdiagnostics-color=never", *(f"-idirafter{folder}" for folder in self._toolchain.include_dirs)]
        if staged.embeds and "-c" in action:  # only GNU's assembler lists them, and only if it runs before the link
            own += ["-fno-integrated-as"] * (host.family == "clang")
            own += ["-fno-lto", "-Xassembler", "--MD", "-Xassembler", output + _EMBEDDED]
        if not cuda:
            if staged.language == "c":
                flags = flags.without(lambda item: item.name == "-std" and "++" in item.value)
            driver = host.cc if staged.language == "c" else host.cxx
            argv = (driver, *host.flags, *flags, *own, source, *action)
            return Step(argv, output, staged.files, environment=self._compile_variables)
        options = os.path.join(staged.folder, "host.options")
        files = {**staged.files, options: "\n".join(re.sub(r"([^\w/=.-])", r"\\\1", flag) for flag in own)}
        language = ("-x", "cu") * (not source.endswith(".cu") and not flags.values("-x"))
        argv = (*self._nvcc(), *flags, "-Xcompiler", f"@{options}", *language, source, *action)
        return Step(argv, output, files, links, self._compile_variables)

    def _nvcc(self) -> Words:
        toolkit = self._toolchain.cuda
        assert toolkit is not None
        host_flags = (word for flag in self._cuda_host.flags for word in ("-Xcompiler", flag))
        return (toolkit.nvcc, "-ccbin", self._ccbin, *host_flags, *self._toolchain.nvcc_flags)

    def _system_folders(self, host: Compiler) -> Flags:
        folders = self._toolchain.cuda.include_dirs if self._toolchain.cuda else ()
        # Naming a folder of the compiler's own again breaks its `#include_next`.
        return Flags.of(option("-isystem", folder) for folder in folders if folder not in host.include_dirs)

    def compile_dependencies(self, step: Step, printed: str) -> Dependencies:
        files = []
        for path in (step.output + ".d", *filter(os.path.exists, [step.output + _EMBEDDED])):
            with open(path, encoding="utf-8", errors="surrogateescape") as depfile:
                files += prerequisites(depfile.read())
        return Dependencies([restore_paths(path, step) for path in files], self.search_path(step))

    def search_path(self, step: Step) -> list[str]:
        hosts = (self._toolchain.host, self._cuda_host)
        search = [
            *step.arguments.include_folders,
            *self._environment.folders_in(*_HEADER_PATHS),
            *self._toolchain.include_dirs,
            *(path for host in hosts for path in host.include_dirs),
        ]
        return [restore_paths(path, step) for path in search]

    def link(self, request: Request, objects: Sequence[str], folder: str) -> list[Step]:
        host, toolkit = self._toolchain.host, self._toolchain.cuda
        folders = [f"-L{path}" for path in (*(toolkit.library_dirs if toolkit else ()), *self._toolchain.library_dirs)]
        steps = []
        if request.dlink_flags:
            linked = os.path.join(folder, "device.o")
            argv = (*self._nvcc(), *objects, *request.dlink_flags, *folders, "-o", linked)
            steps.append(Step(argv, linked, environment=_VARIABLES))
            objects = [*objects, linked]
        own = ["-Wl,--trace"]
        if request.kind == "library" and not any(
            re.search(r"defs|no-undefined|fatal-warn", flag) for flag in request.link_flags
        ):
            own.append("-Wl,--unresolved-symbols=ignore-in-shared-libs,--warn-unresolved-symbols,--no-demangle")
        if request.jit and toolkit:  # what is installed may move to another machine, so it names no folder of this one
            own += [word for path in toolkit.runtime_dirs for word in ("-Xlinker", "-rpath", "-Xlinker", path)]
        output = os.path.join(folder, os.path.basename(request.output))
        argv = (host.cxx, *host.flags, *objects, *request.link_flags, *folders, *own, "-o", output)
        return [*steps, Step(argv, output, environment=_VARIABLES)]

    def link_dependencies(self, step: Step, printed: str) -> Dependencies:
        # `--trace` gives `path`, `-lname (path)`, `(archive)member` or `archive(member)`, depending on the linker.
        lines = (line for line in printed.splitlines() if ": " not in line or os.path.isfile(line))
        files = [
            line if os.path.isfile(line) else re.sub(r"^(?:-l\S+ )?\((.*)\)\S*$|\([^()]*\)$", r"\1", line)
            for line in lines
        ]
        search = [
            *step.arguments.values("-L"),
            *self._environment.folders_in("LIBRARY_PATH"),
            *self._toolchain.host.library_dirs,
        ]
        if step.argv[0] != self._toolchain.host.cxx:  # the device link, which has no such option
            files = [os.path.join(folder, f"lib{name}.a") for folder in search for name in step.arguments.values("-l")]
        return Dependencies(files, search)

    def undefined(self, printed: str) -> list[str]:
        return list(dict.fromkeys(_UNDEFINED.findall(printed)))


def _through_links(source: str, flags: Flags, folder: str) -> tuple[str, Flags, dict[str, str]]:
    """Gives nvcc each awkward path by way of a link with a plain name."""
    links: dict[str, str] = {}

    def plain(path: str) -> str:
        awkward = list(_AWKWARD.finditer(path))
        if not awkward or not os.path.isabs(path):
            return path
        end = (path + "/").index("/", awkward[-1].start())
        extension = os.path.splitext(path)[1] if os.path.isfile(path[:end]) else ""
        return links.setdefault(path[:end], os.path.join(folder, f"link{len(links)}_{extension}")) + path[end:]

    flags = Flags.of(option(item.name, plain(item.value)) if item.name in PATHS else item for item in flags.options)
    if _AWKWARD.search(os.path.basename(source)):  # through a link of its own, it would no longer have its neighbours
        flags = Flags.of([option("-I", plain(os.path.dirname(source)))]) + flags
    return plain(source), flags, {link: target for target, link in links.items()}


def restore_paths(text: str, step: Step) -> str:
    """Puts back the paths that the step's links stand for."""
    for link, target in step.links.items():
        text = text.replace(link, target)
    return text
