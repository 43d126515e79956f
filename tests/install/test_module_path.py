"""fatwood's scripts see the module path that the user's Python has, and `hook/torch` never hides the real torch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fatwood import hook
from fatwood.util.own_python import command_for
from fatwood.util.python_commands import script_command

HOOK = Path(hook.__file__).parent
PRINT_PATH = "import json, sys; print(json.dumps(sys.path))"


def output(command, cwd, **variables):
    environment = {**os.environ, "PYTHONPATH": "", **variables}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("options", "safe_path"), [([], ""), (["-I"], ""), ([], "1")])
def test_a_script_gets_the_whole_module_path_and_no_more(tmp_path, options, safe_path):
    (tmp_path / "script.py").write_text(PRINT_PATH)
    for name in ("json", "runpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('hidden')")
    python, *arguments = script_command(sys.executable, tmp_path / "script.py")
    seen = output([python, "-s", *options, *arguments], tmp_path, PYTHONSAFEPATH=safe_path)
    assert seen == output([python, "-I", "-c", PRINT_PATH], tmp_path)


def test_fatwoods_own_python_keeps_the_first_entry_when_it_is_isolated(tmp_path):
    python, *options, code = command_for("fatwood.cli.main")
    code = code.rpartition("; from ")[0] + "; " + PRINT_PATH
    expected = json.loads(output([python, "-I", "-c", PRINT_PATH], tmp_path))
    assert json.loads(output([python, "-I", *options, code], tmp_path))[:-1] == expected


@pytest.mark.parametrize("is_installed", [True, False])
def test_the_hooks_folder_on_the_path_does_not_hide_torch(tmp_path, is_installed):
    if is_installed:
        (tmp_path / "torch.py").write_text("name = 'real'")
    code = "try: import torch; print(torch.name)\nexcept ModuleNotFoundError as error: print('no', error.name)"
    seen = output([sys.executable, "-S", "-c", code], HOOK, PYTHONPATH=os.pathsep.join([str(HOOK), str(tmp_path)]))
    assert seen.strip() == ("real" if is_installed else "no torch")


def test_the_pth_file_of_an_earlier_release_still_starts_the_hook(tmp_path):
    start = (
        f"sys.modules.setdefault('_fatwood_hook', type(sys)('_fatwood_hook')).__path__ = [{str(HOOK)!r}]\n"
        "__import__('_fatwood_hook.watch').watch.start('{}')"
    )
    line = f"import os, sys; os.path.exists({str(HOOK / 'watch.py')!a}) and exec({start!a})\n"
    (tmp_path / "fatwood-enable.pth").write_text(line)
    code = (
        "import site, sys; site.addsitedir('.'); print(any(hasattr(item, 'fatwood_engine') for item in sys.meta_path))"
    )
    assert output([sys.executable, "-I", "-c", code], tmp_path).strip() == "True"
