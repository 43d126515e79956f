"""What an installer needs to know of this Python, found without importing torch. As a script, it prints them."""

from __future__ import annotations

import importlib.machinery
import json
import os
import re
import sys
import sysconfig
from typing import IO, Any, Callable

TORCH_FAMILY = ("torch", "torchvision", "torchaudio")  # each release of the others pins one torch
LIBRARY = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dll)$")
# By a file's name, what shows that it uses torch.
_TORCH_SIGNS = (
    (re.compile(r"\.dist-info/METADATA$"), re.compile(rb"\nRequires-Dist: *torch[^\w.-]", re.IGNORECASE)),
    (LIBRARY, re.compile(rb"libc10\.so|libtorch(?:_cpu|_python)?\.so|c10\.dll|torch_cpu\.dll")),
    (re.compile(r"\.py$"), re.compile(rb"(?:import|from) torch[\s.,]")),
)
# By a project's file, what shows that its build needs torch.
_BUILD_SIGNS = {
    "setup.py": rb"\b(?:import +(?:[\w.]+ *, *)*|from +)torch\b",
    "pyproject.toml": rb"\brequires *= *\[(?:[^]\"']|\"[^\"]*\"|'[^']*')*?[\"']torch(?![\w-])",
}
_CHUNK, _OVERLAP = 1 << 22, 64
_NAMES_TORCH = re.compile(r"torch(?![\w.-])|(?:.*[/\\])?torch-\d[^/\\]*\.whl(?:#.*)?$", re.IGNORECASE)


def names_torch(argument: str) -> bool:
    """Whether this argument of an installer asks for torch itself. The user then means to change it."""
    return bool(_NAMES_TORCH.match(argument)) and not os.path.isdir(argument)


def _content(project: str, name: str) -> bytes:
    try:
        with open(os.path.join(project, name), "rb") as file:
            return file.read()
    except OSError:
        return b""


def mentions_torch(project: str) -> bool:
    return any(
        re.search(rb"\btorch\b", _content(project, name)) for name in ("setup.py", "pyproject.toml", "setup.cfg")
    )


def builds_against_torch(project: str) -> bool:
    """Return whether the build itself imports or requires torch. A dependency at run time doesn't count."""
    return any(re.search(sign, _content(project, name)) for name, sign in _BUILD_SIGNS.items())


def project_name(project: str) -> str | None:
    """Return the name in pyproject.toml's `[project]`. A miss costs no more than a second build under uv."""
    table = re.search(rb"^\[project\](.*?)(?:^\[|\Z)", _content(project, "pyproject.toml"), re.MULTILINE | re.DOTALL)
    name = re.search(rb"^name *= *[\"']([\w.-]+)", table[1], re.MULTILINE) if table else None
    return name[1].decode() if name else None


def uses_torch(files: list[str], open_file: Callable[[str], IO[bytes]]) -> bool:
    """Of a built distribution. One without a library counts too: its setup.py may have missed torch, and gone on."""
    for kind, sign in _TORCH_SIGNS:
        for name in filter(kind.search, files):
            with open_file(name) as file:
                tail = b""
                for chunk in iter(lambda: file.read(_CHUNK), b""):
                    if sign.search(tail + chunk):
                        return True
                    tail = chunk[-_OVERLAP:]
    return False


def _package(name: str) -> str | None:
    spec = importlib.machinery.PathFinder.find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.has_location and spec.origin else None


def installed_torch(name: str = "torch") -> dict[str, Any] | None:
    """Its version as installers know it, and the folder that holds it."""
    package = _package(name)
    if package is None:
        return None
    folder = os.path.dirname(package)
    record = re.compile(name + r"-([^-]+)(?:-py.*)?\.(?:dist|egg)-info")
    version = next((match[1] for match in map(record.fullmatch, sorted(os.listdir(folder))) if match), None)
    if version is None and os.path.isfile(os.path.join(package, "version.py")):  # a checkout, or a copied folder
        with open(os.path.join(package, "version.py"), encoding="utf-8") as file:
            version = next(iter(re.findall(r"__version__ *= *['\"]([^'\"]+)", file.read())), None)
    return {"version": version, "folder": folder} if version else None


def lender_facts() -> dict[str, Any] | None:
    """Return what an isolated build needs in order to borrow this environment's torch."""
    found = {name: installed_torch(name) for name in TORCH_FAMILY}
    if found["torch"] is None:
        return None
    return {
        "python": sys.executable,
        "prefix": sys.prefix,
        "tag": sys.implementation.cache_tag,
        "path": [entry for entry in sys.path if os.path.isabs(entry) and entry != os.getcwd()],
        "folder": found["torch"]["folder"],
        "versions": {name: facts["version"] for name, facts in found.items() if facts},
    }


def _bundled_pip() -> str | None:
    """The wheel that `ensurepip` would install. pip runs from it as it is."""
    folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), os.path.join(_package("ensurepip") or "", "_bundled")]
    wheels = [
        os.path.join(folder, name)
        for folder in folders
        if folder and os.path.isdir(folder)
        for name in sorted(os.listdir(folder))
        if name.startswith("pip-")
    ]
    return wheels[0] if wheels else None


def environment_facts() -> dict[str, Any]:
    return {
        "python": sys.executable,
        "version": ".".join(map(str, sys.version_info[:3])),
        "abi": sysconfig.get_config_var("EXT_SUFFIX"),
        "prefix": sys.prefix,
        "site": sysconfig.get_path("platlib"),
        "path": [entry for entry in sys.path if os.path.isabs(entry)],
        "torch": installed_torch(),
        "lender": lender_facts(),
        "has_pip": _package("pip") is not None,
        "bundled_pip": _bundled_pip(),
    }


if __name__ == "__main__":
    print("\n" + json.dumps(environment_facts()))
