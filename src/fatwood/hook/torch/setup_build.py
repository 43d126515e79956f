"""`BuildExtension`: setuptools and torch work out each compile and link as always, and the engine runs them."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import shlex
import shutil
import sys
import sysconfig
from typing import Any, Iterator

from ..client import BuildError
from ..facts import python_facts
from .builder import Builder
from .windows import setuptools_without_compiler

_COMPILE_OBJECTS = "_write_ninja_file_and_compile_objects"


def patch_setup_build(builder: Builder) -> None:
    # Newer releases hide the class until first use, since completing it imports much of setuptools.
    command_class: Any = next(
        value for value in builder.original.values() if isinstance(value, type) and value.__name__ == "BuildExtension"
    )
    torch_build_extensions = command_class.build_extensions
    batches: list[_Batch] = []

    def build_extensions(command: Any) -> None:
        sources = [os.fspath(source) for extension in command.extensions for source in extension.sources]
        if any(source.endswith(".sycl") for source in sources):
            torch_build_extensions(command)
            return
        command.use_ninja = command.use_ninja and shutil.which("ninja") is not None
        reason = builder.replaced_writer()
        if not command.use_ninja and "_compile" in vars(command.compiler):
            reason = "the project replaces setuptools' compile step"
        if reason:
            with builder.hand_back("this package", reason, any(source.endswith(".cu") for source in sources)):
                torch_build_extensions(command)
            return
        # A subclass with a build_extension of its own may use each library as soon as that call returns.
        batch = _Batch(builder, command, may_wait=type(command).build_extension is build_extension)
        batches.append(batch)
        try:
            with builder.record(), _through_ninja_functions(command), setuptools_without_compiler(
                command
            ), _as_setuptools_error():
                torch_build_extensions(command)
                batch.run()
        finally:
            batches.pop()

    def build_extension(command: Any, extension: Any) -> None:
        inherited: Any = super(command_class, command)
        with batches[-1].extension(extension) if batches else contextlib.nullcontext():
            inherited.build_extension(extension)

    def compile_objects(*arguments: Any, **keywords: Any) -> None:
        original = builder.original[_COMPILE_OBJECTS]
        if batches:
            batches[-1].compile(inspect.signature(original).bind(*arguments, **keywords).arguments)
        else:
            original(*arguments, **keywords)

    command_class.build_extensions = build_extensions
    command_class.build_extension = build_extension
    if "_check_cuda_version" in vars(command_class):  # a method in a few releases
        check = command_class._check_cuda_version
        command_class._check_cuda_version = lambda *arguments: None if builder.recording else check(*arguments)
    builder.replace(_COMPILE_OBJECTS, compile_objects)


@contextlib.contextmanager
def _through_ninja_functions(command: Any) -> Iterator[None]:
    """Only torch's ninja path states a whole extension's flags in one call, so every build is led down it."""
    compiler = command.compiler
    if not command.use_ninja and getattr(compiler, "compiler_so_cxx", None):
        compiler.compiler_so = list(compiler.compiler_so_cxx)  # as the other path would, it reads CXXFLAGS
    before = command.use_ninja, command.parallel
    command.use_ninja, command.parallel = True, None
    command.force = compiler.force = True  # setuptools goes by dates, which say nothing of headers or of torch
    try:
        yield
    finally:
        command.use_ninja, command.parallel = before


@contextlib.contextmanager
def _as_setuptools_error() -> Iterator[None]:
    """setuptools prints its own errors without a traceback, and forgives them in an optional extension."""
    try:
        yield
    except BuildError as error:
        bases = (BuildError, sys.modules["distutils.errors"].CompileError)
        raise type("BuildError", bases, {"__module__": "fatwood"})(str(error)) from None


class _Batch:
    """A package's extensions, gathered so that the engine can run all their steps on one schedule."""

    def __init__(self, builder: Builder, command: Any, may_wait: bool) -> None:
        self._builder = builder
        self._command = command
        self._may_wait = may_wait
        self._with_ninja: bool = command.use_ninja
        self._waiting: list[dict[str, Any]] = []
        self._compiles: list[dict[str, Any]] | None = None  # those of the extension in hand

    @contextlib.contextmanager
    def extension(self, extension: Any) -> Iterator[None]:
        compiler = self._command.compiler
        links: list[list[str]] = []
        compiles = self._compiles = []

        def note_link(words: list[Any], **_: Any) -> None:
            links.append([os.fspath(word) for word in words])

        before = {name: vars(compiler).get(name) for name in ("spawn", "call")}  # renamed in newer setuptools
        vars(compiler).update(spawn=note_link, call=note_link)
        try:
            yield
        finally:
            self._compiles = None
            for name, value in before.items():
                vars(compiler).pop(name) if value is None else setattr(compiler, name, value)
        (request,) = compiles
        flags, output = _read_link(links[-1], request.pop("objects"))
        alone = not self._may_wait or getattr(extension, "optional", False)
        with _as_setuptools_error():
            if alone or any(_stem(earlier["output"]) in map(_stem, flags) for earlier in self._waiting):
                self.run()
            self._waiting.append(
                {**request, "name": extension.name, "kind": "library", "link_flags": flags, "output": output}
            )
            if alone:
                self.run()

    def compile(self, call: Any) -> None:
        recording = self._builder.recording
        assert recording is not None
        project, build = os.getcwd(), call["build_directory"]
        sources = [os.path.abspath(source) for source in call["sources"]]
        cxx_flags = list(itertools.dropwhile(_is_program, _literal(call["cflags"]))) + _literal(call["post_cflags"])
        cuda_flags = _literal(call["cuda_cflags"]) + _literal(call["cuda_post_cflags"])
        request = self._builder.request(
            recording,
            sources=[{"path": path, "language": self._language(path)} for path in sources],
            cxx_flags=_without_build_environment(cxx_flags),
            cuda_flags=_without_build_environment(cuda_flags),
            dlink_flags=_literal(call.get("cuda_dlink_post_cflags")),
            jit=False,
            inherits_debug_flag=_inherits_debug_flag(cxx_flags),
            with_cuda=bool(call["with_cuda"]),
            # Relative paths in flags start from the build folder under ninja, and from the project without it.
            directories=[project, build],
            verbose=False,
        )
        if self._compiles is not None:
            self._compiles.append({**request, "objects": list(call["objects"])})
            return
        # The project calls the compiler itself, and expects the objects.
        self._builder.build(
            [
                {**request, "name": os.path.basename(output), "kind": "object", "sources": [source], "output": output}
                for source, output in zip(request["sources"], call["objects"])
            ]
        )

    def _language(self, path: str) -> str:
        if self._builder.module._is_cuda_file(path):
            return "cuda"
        return "c" if path.endswith(".c") and not self._with_ninja else "c++"

    def run(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._builder.build(waiting)


def _literal(flags: list[str] | None) -> list[str]:
    """Undoes torch's quoting of each flag for ninja's shell."""
    if os.name == "nt":
        return [flag[1:-1] if " " in flag and flag[0] == flag[-1] == '"' else flag for flag in flags or []]
    return [word for flag in flags or [] for word in shlex.split(flag)]


def _without_build_environment(flags: list[str]) -> list[str]:
    """setuptools adds a virtual environment's `include`. An isolated build's has no headers, and a new name each time."""
    folder = os.path.join(sys.exec_prefix, "include")
    if python_facts()["prefix"] == sys.prefix or any(files for _, _, files in os.walk(folder)):
        return flags
    return [flag for flag in flags if flag != "-I" + folder]


def _inherits_debug_flag(flags: list[str]) -> bool:
    """Whether all its options for debugging are those that setuptools takes from Python's own build."""

    def for_debugging(words: list[str]) -> list[str]:
        return [word for word in words if word.startswith(("-g", "-fsanitize"))]

    users = " ".join(os.environ.get(name, "") for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS")).split()
    pythons = for_debugging((sysconfig.get_config_var("CFLAGS") or "").split())
    return "-g" in flags and for_debugging(flags) == pythons and not for_debugging(users)


def _is_program(word: str) -> bool:
    """True of the words before a command's first option: there are several in CC="ccache gcc"."""
    return not word.startswith(("-", "/") if os.name == "nt" else "-")


def _read_link(words: list[str], objects: list[str]) -> tuple[list[str], str]:
    """The flags and the output of setuptools' link command."""
    flags = [word for word in itertools.dropwhile(_is_program, words) if word not in objects]
    if os.name == "nt":
        output = next(flag for flag in flags if flag.startswith("/OUT:"))
        return [flag for flag in flags if flag != output], os.path.abspath(output[len("/OUT:") :])
    index = flags.index("-o")
    return flags[:index] + flags[index + 2 :], os.path.abspath(flags[index + 1])


def _stem(path_or_flag: str) -> str:
    """`libcore.so`, `-lcore` and `-l:libcore.so` all give `core`."""
    name = os.path.basename(path_or_flag)
    for prefix in ("-l:", "-l", "lib"):
        name = name[len(prefix) :] if name.startswith(prefix) else name
    return name.split(".")[0]
