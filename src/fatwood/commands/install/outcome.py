"""What is said at the end of a build: that it has no device code, or why it failed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path

from fatwood.commands.install.environment import Environment
from fatwood.hook import notices
from fatwood.util.errors import FatwoodError
from fatwood.util.files import publishing
from fatwood.util.redact import redact

_NOT_SOURCES = {"build", "dist", "node_modules", "site-packages"}
_VARIABLE = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[)\s*['"](\w*(?:CUDA|GPU|CPU|BUILD|OPS)\w*)""")
_NO_SWITCH = {"CUDA_HOME", "CUDA_PATH", "TORCH_CUDA_ARCH_LIST", "CUDA_VISIBLE_DEVICES"}
_USED_THE_GPU = re.compile(r"no NVIDIA driver|No CUDA GPUs are available|nvidia-smi|CUDA driver|NVML", re.IGNORECASE)
_NO_BUILD_REQUIREMENTS = re.compile(r"No matching distribution found for|Failed to resolve requirements from")
_LAST_LINES = 10


def report(environment: Environment, project: Path, name: str, libraries: list[str], cuda: bool) -> None:
    """Such a build succeeds, and fails at first use with "Not compiled with GPU support"."""
    if any(map(_has_device_code, libraries)) or not _has_kernels(project):
        return
    script = project / "setup.py"
    text = script.read_text(encoding="utf-8", errors="replace") if script.is_file() else ""
    if not libraries and not re.search("CUDAExtension|BuildExtension", text):  # it builds at first use, if at all
        return
    switches = [variable for variable in dict.fromkeys(_VARIABLE.findall(text)) if variable not in _NO_SWITCH]
    if not cuda:
        why = "this torch was built without CUDA"
    else:
        why = "setup.py left its .cu files out" + (f" (it reads {', '.join(switches[:6])})" if switches else "")
    notices.show(f"fatwood: {name} was built with no device code: {why}", "once")


def _has_device_code(library: str) -> bool:
    from fatwood.binary.fatbin import device_code

    try:
        return bool(device_code(library))
    except FatwoodError:  # a placeholder of the project's
        return False


def _has_kernels(project: Path) -> bool:
    for _, folders, files in os.walk(project):
        folders[:] = [name for name in folders if name not in _NOT_SOURCES and not name.startswith(".")]
        if any(name.endswith(".cu") for name in files):
            return True
    return False


def last_words(output: str) -> str:
    """The cause, the fix and the log's path. They come last, after all that the installer says about the failure."""
    output = redact(output)
    if failures := notices.records("failure"):
        headline, *rest = failures[0].splitlines()
        return "\n".join([f"fatwood: {headline}", *rest[1 - _LAST_LINES :]])
    from fatwood.diagnose import render
    from fatwood.diagnose.explain import explain, first_error

    lines = ["fatwood: the build failed", *(evidence.text[:400] for evidence in first_error(output)[:2])]
    missing = notices.records("unsupplied")
    lacks_module = re.search("ModuleNotFoundError|ImportError|BackendUnavailable|invalid command", output)
    if missing and lacks_module:
        lines += _advice(
            f"It needs {', '.join(missing)}.",
            "Install that yourself, or let fatwood reach a package index or a --find-links folder that has it.",
        )
    elif _NO_BUILD_REQUIREMENTS.search(output):
        lines += _advice(
            "The installer could not get the packages that the build requires.",
            "Let it reach an index or a --find-links folder that has them, or add --no-build-isolation to use the "
            "environment's.",
        )
    elif undeclared := [name for name in notices.records("undeclared") if f"No module named '{name}'" in output]:
        lines += _advice(
            f"The build imports {undeclared[0]}, which the project doesn't declare.",
            "Install that in the environment, and add --no-build-isolation so that the build sees it.",
        )
    elif _USED_THE_GPU.search(output) and any("is told of" in note for note in notices.records("once")):
        lines += _advice(
            "setup.py was told that there is a GPU, and went on to use it. It also fails when told that there is none.",
            "Build where there is a GPU.",
        )
    else:
        unknown = _advice("fatwood doesn't know this failure.", "Start from the build's own error, shown above.")
        lines.append(render.short(explain(output)) or "\n".join(unknown))
        lines += [f"  {'also':<9} The build had to do without {', '.join(missing)}."] * bool(missing)
    return "\n".join(filter(None, [*lines, _keep(output)]))


def _advice(cause: str, fix: str) -> list[str]:
    return [f"  {'cause':<9} {cause}", f"  {'fix':<9} {fix}"]


def _keep(output: str) -> str:
    from fatwood.cache.store import Store

    content = output.encode(errors="replace") + b"\n"
    for folder in (Store().logs, Path(tempfile.gettempdir())):
        with contextlib.suppress(OSError):
            path = folder / f"fatwood-install-{hashlib.sha256(content).hexdigest()[:8]}.log"
            with publishing(path) as draft:
                draft.touch(0o600)  # A build may print anything, and the folder may be shared.
                draft.write_bytes(content)
            return f"full log: {path}"
    return ""
