"""Runs any nvcc command with `pascal_cicc` in place of its cicc.

nvcc's profile names the folder of cicc, and overrides the environment. So the profile's variables are read from a dry
run, and nvcc is then run without its profile and with those variables, of which two lead to the stand-in.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fatwood.compilers.pascal_cicc import CICC_VARIABLE, exit_status, refusal
from fatwood.model.flags.warps import PASCAL_FLAG
from fatwood.model.steps import Step
from fatwood.util.own_python import command_for

_VARIABLE = re.compile(r"^#\$ (\w+)=(.*?)\r?$", re.MULTILINE)
_NEWER = re.compile(r"error *: (.+?) requires \.target (sm_\w+) or higher")
_DRY_RUN = ("--dryrun", "-dryrun")
_SCRIPT_VARIABLE = "FATWOOD_CICC_COMMAND"


def with_pascal_warps(step: Step) -> Step:
    """Return an nvcc step as it must be run, if its flags ask for Pascal's warps. No compiler cache may serve it."""
    if PASCAL_FLAG not in step.argv:
        return step
    return replace(step, argv=(*command_for(__name__), *step.argv), launcher=())


def main() -> None:
    command = sys.argv[1:]
    if any(word in _DRY_RUN for word in command):
        sys.exit(exit_status(subprocess.call(command)))
    environment = {**os.environ, **_profile(command)}
    cicc = shutil.which("cicc", path=environment.get("CICC_PATH") or environment.get("PATH"))
    libdevice = environment.get("NVVMIR_LIBRARY_DIR")
    if not cicc or not libdevice:  # nvcc will report what is wrong, or ptxas will refuse the instructions.
        sys.exit(exit_status(subprocess.call(command)))
    with tempfile.TemporaryDirectory() as folder:
        environment |= _stand_in(Path(folder))
        environment |= {CICC_VARIABLE: cicc, "CICC_PATH": folder, "PATH": folder + os.pathsep + environment["PATH"]}
        # ptxas warns of each old instruction, which a project's -Werror would turn into errors.
        options = ("--dont-use-profile", "--libdevice-directory", libdevice, "-Xptxas", "--disable-warnings")
        done = subprocess.run([*command, *options], env=environment, capture_output=True, check=False)
    sys.stdout.buffer.write(done.stdout)
    if done.returncode and (newer := _NEWER.search(os.fsdecode(done.stdout + done.stderr))):
        needed = re.sub(r"^(?:Feature|Instruction|Modifier) ", "", newer[1])
        print(refusal(f"uses {needed}, which needs {newer[2]}"), file=sys.stderr, flush=True)
    sys.stderr.buffer.write(done.stderr)
    sys.exit(exit_status(done.returncode))


def _profile(command: Sequence[str]) -> dict[str, str]:
    """Return the variables that nvcc's profile sets for the command."""
    done = subprocess.run([*command, "--dryrun"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    variables = _VARIABLE.findall(os.fsdecode(done.stdout))
    return {name.upper() if os.name == "nt" else name: value for name, value in variables}


def _stand_in(folder: Path) -> dict[str, str]:
    """Write the script that nvcc's shell finds as cicc, and return the variables that it needs."""
    command = command_for("fatwood.compilers.pascal_cicc")
    if os.name == "nt":  # A batch file is read in the console's code page, so the paths go in a variable.
        (folder / "cicc.cmd").write_text(f"@%{_SCRIPT_VARIABLE}% %*\n", "ascii")
        return {_SCRIPT_VARIABLE: " ".join(f'"{word}"' for word in command)}
    script = folder / "cicc"
    script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
    script.chmod(0o700)
    return {}
