"""Gets the hook into a Python in one of three ways: in this process, through variables, or by a `.pth` file."""

from __future__ import annotations

import glob
import importlib
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from fatwood.hook import watch
from fatwood.hook.isolated.path_file import find_path_file
from fatwood.util.errors import FatwoodError
from fatwood.util.python_commands import code_command

_HOOK = Path(__file__).absolute().parents[1] / "hook"
PTH_NAME = "fatwood-enable.pth"


def _engine_address() -> str:
    """Return the JSON that tells the hook how to start the engine: see `hook.client.Engine`."""
    # The engine's path has only installed code, and not the user's project. A folder that `pip install --target` made
    # may be for another Python, so it comes last.
    homes = (sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix)
    installed = [entry for entry in sys.path if entry.startswith(homes) or entry.endswith("-packages")]
    targets = [
        entry for entry in sys.path if entry not in installed and glob.glob("*.dist-info", root_dir=entry or ".")
    ]
    path = dict.fromkeys([*installed, str(_HOOK.parent.parent), *map(os.path.abspath, targets)])
    return json.dumps({"python": sys.executable, "prefix": sys.prefix, "path": list(path)})


def hooked_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make every Python started under them build with fatwood."""
    boot = str(_HOOK / "boot")
    inherited = environment.get("PYTHONPATH", "")
    others = [entry for entry in inherited.split(os.pathsep) if entry != boot] if inherited else []
    return {"PYTHONPATH": os.pathsep.join([boot, *others]), watch.ENGINE_VARIABLE: _engine_address()}


def enable_process() -> None:
    """Make this process and its children build with fatwood."""
    os.environ.update(hooked_environment(os.environ))
    watch.start()


def patched_builder() -> ModuleType:
    """Import torch's builder with the hook applied, in this process only."""
    watch.start(_engine_address())
    try:
        return importlib.import_module(watch.BUILDER)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            f"fatwood builds for the torch in {sys.executable}, which has none: install torch first.", name="torch"
        ) from None


def _pth_file(python: str) -> tuple[Path, bool]:
    """Return the path of the `.pth` file, and whether the Python reads such files."""
    import subprocess

    ask = "import json, sysconfig; print(json.dumps([sysconfig.get_path('purelib'), not sys.flags.no_site]))"
    done = subprocess.run(code_command(python, ask), capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0 or not done.stdout.strip():
        raise FatwoodError(f"{python} did not say where its packages are. Is it a Python?")
    folder, is_read = json.loads(done.stdout.splitlines()[-1])
    return Path(folder) / PTH_NAME, is_read


def enable_environment(python: str) -> Path:
    """Write the `.pth` file that starts the hook, and return it. The file does nothing once fatwood is uninstalled."""
    from fatwood.util.files import publish

    start = (
        f"sys.modules.setdefault('_fatwood_hook', type(sys)('_fatwood_hook')).__path__ = [{str(_HOOK)!r}]\n"
        f"__import__('_fatwood_hook.watch').watch.start({_engine_address()!r})"
    )
    line = f"import os, sys; os.path.exists({str(_HOOK / 'watch.py')!a}) and exec({start!a})\n"
    file, is_read = _pth_file(python)
    if not is_read:
        raise FatwoodError(
            f"{python} runs nothing as it starts, since {find_path_file(python) or 'its ._pth file'} has no line "
            "`import site`. Add that line and try again, or use `fatwood run` and `fatwood install`, which don't need it."
        )
    try:
        publish(file, line.encode("ascii"))
    except OSError as error:
        raise FatwoodError(
            f"{file} can't be written ({error.strerror}): use `fatwood run`, or a venv of your own."
        ) from None
    return file


def disable_environment(python: str) -> Path | None:
    """Remove the `.pth` file, and return it if there was one."""
    file, _ = _pth_file(python)
    try:
        file.unlink()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FatwoodError(f"{file} can't be removed ({error.strerror}).") from None
    return file
