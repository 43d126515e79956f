"""Windows' embeddable Python, as ComfyUI's portable build ships it: a `._pth` file, no headers and no import library."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from fatwood.hook.installer import stand_ins

pytestmark = pytest.mark.slow

BASE = Path(sys.base_prefix)
VERSION = "{}.{}".format(*sys.version_info)
GREET = "print(load('greeter', ['greeter.cpp']).greet())"


def portable_python(prompt, imports_site):
    """Make one from this Python's programs. The store gets the headers and import library that it would download."""
    folder = prompt.root / "python_embeded"
    (folder / "Lib" / "site-packages").mkdir(parents=True)
    for file in (BASE / "python.exe", *BASE.glob("*.dll"), *BASE.glob("Library/bin/*.dll")):
        shutil.copy(file, folder)
    packages = [entry for entry in sys.path if entry.endswith("site-packages")]
    lines = [BASE / "Lib", BASE / "DLLs", ".", *packages, "import site" if imports_site else "#import site"]
    (folder / f"python{VERSION.replace('.', '')}._pth").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    stored = Path(prompt.variables["FATWOOD_CACHE_DIR"], "toolchains", "installed", f"python-{VERSION}")
    for name in ("include", "libs"):
        shutil.copytree(BASE / name, stored / name)
    return str(folder / "python.exe")


def test_a_portable_python_that_restarts_itself_keeps_the_hook(prompt):
    python = portable_python(prompt, imports_site=True)
    (prompt.root / "a b.py").write_text("import sys; print(any(hasattr(f, 'fatwood_engine') for f in sys.meta_path))")
    script = f'"{prompt.root / "a b.py"}"'
    restart = f"import os, sys; os.execv(sys.executable, [f'\"{{sys.executable}}\"', '-s', {script!r}])"
    assert prompt.run("greeter", "fatwood", "run", python, "-c", restart).stdout == "True\n"


def test_run_builds_in_a_child_of_a_portable_python(prompt):
    python = portable_python(prompt, imports_site=True)
    start = f"import os, sys; sys.exit(os.system(f'\"{{sys.executable}}\" -s {prompt.script('greeter', GREET)}'))"
    assert prompt.run("greeter", "fatwood", "run", python.removesuffix(".exe"), "-s", "-c", start).stdout == "你好\n"


def test_install_builds_for_a_portable_python(prompt):
    python = portable_python(prompt, imports_site=False)
    done = prompt.run("greeter", "fatwood", "install", "--python", python, ".", "--no-build-isolation", "--no-deps")
    assert "-lm dropped" in done.stderr
    assert list(Path(python).parent.glob("Lib/site-packages/greeter*.pyd"))


def test_an_isolated_build_gets_its_backend_and_the_environments_torch(prompt):
    python = portable_python(prompt, imports_site=True)
    backend = (
        "import importlib.util, os\nfrom stand_ins import write_stand_in\n"
        "def build_wheel(folder, *others, **options):\n"
        "    assert importlib.util.find_spec('torch')\n"
        "    return os.path.basename(write_stand_in(folder, 'made', '1'))\n"
    )
    with zipfile.ZipFile(stand_ins.write_stand_in(str(prompt.root), "backend", "1"), "a") as wheel:
        wheel.writestr("backend.py", backend)
        wheel.write(stand_ins.__file__, "stand_ins.py")
    system = '[build-system]\nrequires = ["backend", "torch"]\nbuild-backend = "backend"'
    (prompt.root / "kernel" / "pyproject.toml").write_text(system)
    prompt.run("kernel", "fatwood", "install", "--python", python, ".", "--no-index", "--find-links", "..")
    assert (Path(python).parent / "Lib" / "site-packages" / "made-1.dist-info").is_dir()


def test_the_doctor_builds_for_a_portable_python(prompt):
    report = prompt.run(".", "fatwood", "doctor", "--json", "--python", portable_python(prompt, imports_site=False))
    assert json.loads(report.stdout)["findings"] == []
    assert "called a C++ function" in report.stdout


def test_a_batch_file_is_out_of_reach_until_enable(prompt):
    python = portable_python(prompt, imports_site=True)
    code = "import sys, time; time.sleep(4); print(any(hasattr(item, 'fatwood_engine') for item in sys.meta_path))"
    (prompt.root / "main.py").write_text(code)
    (prompt.root / "go.bat").write_text("@.\\python_embeded\\python.exe -s main.py\n")
    done = prompt.run(".", "fatwood", "run", "go.bat")
    assert (done.stdout, "fatwood enable --python" in done.stderr) == ("False\n", True)
    prompt.run(".", "fatwood", "enable", "--python", python)
    done = prompt.run(".", "fatwood", "run", "go.bat")
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_run_reaches_a_portable_python_through_a_scripts_exe(prompt):
    python = portable_python(prompt, imports_site=True)
    module = "import sys\ndef main(): print(any(hasattr(item, 'fatwood_engine') for item in sys.meta_path))"
    Path(python).with_name("tool.py").write_text(module)
    make = "from pip._vendor.distlib.scripts import ScriptMaker as M; M(None, '.').make('tool = tool:main')"
    prompt.run(".", python, "-c", make)
    assert prompt.run(".", "fatwood", "run", r".\tool.exe").stdout == "True\n"
