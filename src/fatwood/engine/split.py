"""Compiles a `.cu` file as two halves, each cached by itself, and joins them in one object."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from fatwood.binary.object_file import ObjectFile, UnknownObject
from fatwood.cache.sealed import digest_of
from fatwood.compilers.nvcc_passes import Pass, Passes
from fatwood.cxx.lookup import SymbolTable
from fatwood.cxx.markers import MARKER
from fatwood.engine.failure import StepFailed
from fatwood.engine.host_text import HostStrategy, compile_host
from fatwood.engine.objects import GIB, Objects
from fatwood.engine.preprocess import Preprocessed
from fatwood.engine.slices import Slices
from fatwood.engine.texts import Compiled, compile_text, staged_passes, staged_text
from fatwood.execute.runner import Outcome
from fatwood.fastpath.pch import common
from fatwood.fastpath.pch.demand import Demand
from fatwood.fastpath.slim.text import Slim
from fatwood.fastpath.split import symbols
from fatwood.fastpath.split.device import (
    asks_about_operators,
    device_half,
    host_only_names,
    names_reaching_beyond,
    uses_of,
)
from fatwood.fastpath.split.host import HostHalf, launch_function
from fatwood.fastpath.split.registration import Registration
from fatwood.fastpath.unsupported import Unsupported
from fatwood.plan.model import Staged

_WITH_LINES = re.compile(r"--?(?:lineinfo|generate-line-info|G|device-debug|src-in-ptx|source-in-ptx)")
_READS_LINES = re.compile(r'__builtin_(?:LINE|FILE|source_location)|R"')
_BLANK_LINES = re.compile(r"\n\s*\n")


class Split:
    """Raises Unsupported at anything unexpected, errors included: the next strategy reports those in nvcc's words."""

    def __init__(self, objects: Objects, staged: Staged, preprocessed: Preprocessed, is_generous: bool) -> None:
        self._objects = objects
        self._staged = staged
        self._preprocessed = preprocessed
        self._is_generous = is_generous

    def run(self) -> tuple[Compiled, str]:
        """Return the object, and a note if one half came from the cache."""
        passes = self._passes()
        self._preprocessed.started((passes.host, *passes.devices))

        def cut(table: SymbolTable, demand: Demand) -> tuple[Slim, dict[str, Any]]:
            half = HostHalf(table, passes.has_static_templates, self._is_generous, demand)
            return half.slim, half.variables

        strategy = HostStrategy(None if self._is_generous else ["host half", passes.has_static_templates], cut)
        flags = (*passes.host_flags, "-w")  # It would warn of CUDA's attributes, and of all that only device code uses.
        try:
            host, table, shadows = compile_host(
                self._objects, self._in_folder("host"), flags, self._preprocessed, passes.host, strategy
            )
            host_object = ObjectFile(Path(host.path).read_bytes())
        except StepFailed as failure:
            raise Unsupported(f"its host half: {failure.first_line}") from None
        except UnknownObject as error:
            raise Unsupported(str(error)) from None
        symbols.check_host_object(host_object)
        kernels, variables = symbols.kernels_in(host_object, table), symbols.variables_in(host_object, shadows)
        entities: list[symbols.Kernel | symbols.Variable] = [*kernels, *variables]
        device = self._device_half(passes, [item.address for item in entities])
        names = symbols.device_names([item.symbol for item in entities], device.facts["defined"])

        tag = digest_of([self._objects.prepared.order.root.relative(self._objects.source), self._staged.flags])[:16]
        registration = Registration(host_object, tag, passes.has_hidden_kernels)
        program = registration.program(kernels, variables, names, device.path, launch_function(table))
        Path(host.path).write_bytes(host_object.content())
        output = self._objects.step(self._staged).output
        # The registration comes first, since an initializer of the host half may launch a kernel.
        self._objects.join([self._registration_object(program), host.path], output)
        cached = [name for name, made in (("host", host), ("device", device)) if not made.is_new]
        made = Compiled(output, host.facts, device.printed, host.is_new or device.is_new)
        return made, f"the {cached[0]} half from the cache" if len(cached) == 1 else ""

    def _passes(self) -> Passes:
        toolchain = self._objects.prepared.toolchain
        hosts = {(item.family, item.version, item.flags) for item in (toolchain.host, toolchain.cuda_host) if item}
        if toolchain.host.family == "msvc" or len(hosts) > 1:
            raise Unsupported("the split needs gcc or clang, and the same one for all files")
        if toolchain.cuda and toolchain.cuda.launcher:
            raise Unsupported("nvcc has a launcher")
        passes = self._preprocessed.passes
        if not passes.is_whole_program or passes.has_lto or any(flag.startswith("-flto") for flag in passes.host_flags):
            raise Unsupported("its code is left for the link to finish")
        return passes

    def _in_folder(self, name: str) -> Staged:
        return replace(self._staged, folder=os.path.join(self._staged.folder, name))

    def _by_itself(self, which: Pass, uses: str) -> str:
        slim = device_half(self._preprocessed.table(which, reads_system_headers=True), uses, self._is_generous)
        self._preprocessed.check_operators(slim.reach)
        return slim.text()

    def _after_slice(self, which: Pass, uses: str) -> str | None:
        slices = None if self._is_generous else Slices.of(self._objects, self._preprocessed, which, is_device=True)
        if slices is None:
            return None
        rest = device_half(slices.rest, uses, is_generous=False)
        may_ask = asks_about_operators(rest.reach)

        def cut(table: SymbolTable, demand: Demand) -> tuple[Slim, dict[str, Any]]:
            slim = device_half(table, "", False, demand, may_ask)
            return slim, {"names": names_reaching_beyond(slim.reach)}

        first = slices.get(rest.reach, uses, ["device half", may_ask], common.DEVICE, cut)
        if first is None or not host_only_names(rest.reach).isdisjoint(first.facts["names"]):
            return None
        text: str = first.texts()[0] + rest.text()
        return text

    def _device_half(self, passes: Passes, addresses: list[str]) -> Compiled:
        objects, uses = self._objects, uses_of(addresses)
        texts = {
            which: (self._after_slice(which, uses) or self._by_itself(which, uses)) + uses for which in passes.devices
        }
        staged = staged_passes(self._in_folder("device"), passes, texts)
        kept = os.path.join(staged.folder, "kept")
        staged = replace(staged, files={**staged.files, os.path.join(kept, "folder"): ""})
        step = objects.prepared.dialect.fat_binary(staged, kept)

        def defined(_: Outcome) -> dict[str, list[str]]:
            names = symbols.defined_in_all(path.read_text("utf-8", "replace") for path in Path(kept).glob("*.ptx"))
            shutil.rmtree(kept, ignore_errors=True)
            return {"defined": names}

        # With no lines in the key, an edit that adds some to a launcher doesn't run nvcc again.
        has_lines = any(map(_WITH_LINES.fullmatch, step.argv)) or any(map(_READS_LINES.search, texts.values()))
        files = {
            path: text if has_lines else _BLANK_LINES.sub("\n", MARKER.sub("", text))
            for path, text in step.files.items()
        }
        try:
            return compile_text(objects, step, GIB, objects.key(replace(step, files=files)), defined)
        except StepFailed as failure:
            if failure.is_killed or ("ptxas" in failure.first_line and "Unresolved" not in failure.first_line):
                raise  # The same kernels would give ptxas the same fault in any strategy.
            raise Unsupported(f"its device half: {failure.first_line}") from None

    def _registration_object(self, program: str) -> str:
        step = self._objects.step(staged_text(self._in_folder("registration"), ("-fPIC", "-O1", "-w"), program))
        outcome = self._objects.run(replace(step, launcher=()))
        if outcome.status != 0:
            raise Unsupported(f"registering its kernels: {StepFailed(self._objects.source, outcome).first_line}")
        return step.output
