"""The program behind the nvcc of a stand-in CUDA_HOME. It installs the toolkit if need be, and runs the real nvcc.

Stand-ins in users' stores name this module, `main` and `launched`, and a CMake build folder may go on calling a
stand-in that an earlier release wrote. So these three names must not change.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from fatwood.model.target import target_from_json
from fatwood.toolchain import exports, provide
from fatwood.toolchain.assemble.stand_in_home import banner
from fatwood.toolchain.model import TORCH_CUDA_HEADERS, Requirements
from fatwood.util import console, settings
from fatwood.util.errors import FatwoodError


def main() -> NoReturn:
    """Run for the shell script, which passes the stand-in's folder before nvcc's arguments."""
    sys.exit(_run_nvcc(Path(sys.argv[1]), sys.argv[2:]))


def launched() -> NoReturn:
    """Run for nvcc.exe on Windows, whose own path shows the stand-in's folder and the cache."""
    folder = Path(os.path.abspath(sys.argv[0])).parents[1]
    os.environ[settings.CACHE_DIR.name] = str(folder.parents[2])
    sys.exit(_run_nvcc(folder, sys.argv[1:]))


def _run_nvcc(folder: Path, arguments: list[str]) -> int:
    facts = json.loads((folder / "target.json").read_bytes())
    if arguments in (["-V"], ["--version"]):
        print(*banner(facts["version"]), sep="\n")
        return 0
    target = target_from_json(facts)
    uses_torch = any(Path(target.torch.include_dir).as_posix() in word.replace("\\", "/") for word in arguments)
    try:
        headers = TORCH_CUDA_HEADERS if uses_torch else ()
        variables = exports(provide(Requirements(target, cuda=True, cuda_headers=headers)))
    except FatwoodError as error:
        console.say(str(error))
        return error.exit_status
    return subprocess.call([variables["CUDACXX"], *arguments], env={**os.environ, **variables})
