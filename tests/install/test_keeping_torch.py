"""These tests check which torch an environment ends up with, and what pip's and uv's caches may serve."""

import json
import os
import shlex
import shutil
import zipfile

import pytest

both = pytest.mark.parametrize("installer", ["pip", "uv"])

# This setup.py records which torch it was built for.
RECORDING = """
import pathlib, torch
from setuptools import setup
pathlib.Path("recording.py").write_text("import torch\\nbuilt_for = %r" % torch.__version__)
setup(name="recording", version="1", py_modules=["recording"])
"""


def setup_py(name, **keywords):
    return f"from setuptools import setup\nsetup(name={name!r}, version='1', py_modules=[], **{keywords!r})\n"


@both
def test_torch_stays_and_its_companions_fit_it(make_installation, local, installer):
    here = make_installation(installer, torch="2.0.0")
    here.write({"old/setup.py": setup_py("old", install_requires=["torch==1.7.1", "torchvision==1.7.1"])})
    here.write({"constraints.txt": "tool<2"})
    done = here.install("./old", "-c", "constraints.txt", *local)
    assert here.installed() == ["old-1", "torch-2.0.0", "torchvision-2.0.0"]
    assert done.stderr.count("old asks for torch==1.7.1, torchvision==1.7.1; the pin is dropped") == 1


@both
def test_forcing_and_upgrading_leave_torch_alone(make_installation, local, installer):
    here = make_installation(installer, torch="2.0.0")
    (here.site / "torch" / "__init__.py").write_text("mine = True")
    eager = ["--upgrade-strategy", "eager"] if installer == "pip" else []
    here.install("--force-reinstall", "--upgrade", *eager, "tool==1", *local)
    assert here.installed() == ["tool-1", "torch-2.0.0"]
    assert here.value("torch", "torch.mine") == "True"


@both
@pytest.mark.parametrize(
    ("line", "who", "pin"),
    [
        ("torch==1.7.1", "requirements", "==1.7.1"),
        ("torchvision==1.7.1", "torchvision", "==1.7.1"),
        ("./new", "new", ">=3"),
        ("./near", "near", ("~=2.99", ">=2.99")),
        ("pinned", "pinned", "==3.0.0"),
    ],
)
def test_a_pin_that_cannot_be_dropped_is_refused(make_installation, local, installer, line, who, pin):
    here = make_installation(installer, torch="2.0.0")
    here.write({"requirements.txt": line, "new/setup.py": setup_py("new", install_requires=["torch>=3"])})
    here.write({"near/setup.py": setup_py("near", install_requires=["torch~=2.99"])})
    last = here.install("-r", "requirements.txt", *local, status=1).stderr.splitlines()[-1]
    assert who in last and last.partition("asks for torch")[2].startswith(pin)
    assert "but this environment has torch 2.0.0" in last
    assert here.installed() == ["torch-2.0.0"]


@both
def test_torch_changes_when_it_is_asked_for_by_name(make_installation, local, installer):
    here = make_installation(installer, torch="2.0.0")
    here.write({"recording/setup.py": RECORDING})
    done = here.install("torch==3.0.0", "./recording", *local, status=None)
    if installer == "pip":
        assert done.stderr.splitlines()[-1].endswith("the torch that this command replaces: install torch first.")
        here.install("torch==3.0.0", *local)
    else:
        assert here.value("recording", "recording.built_for") == "3.0.0"
    assert "torch-3.0.0" in here.installed()


@both
def test_a_wheel_cached_for_another_torch_is_not_served(make_installation, local, installer):
    first, second = (make_installation(installer, torch=version, name=version) for version in ("2.0.0", "3.0.0"))
    first.write({"recording/setup.py": RECORDING})
    release = ["recording", *local, "--find-links", str(first.archive("recording").parent)]
    plain = (
        [first.uv, "pip", "install", "--python", first.python]
        if installer == "uv"
        else [first.python, "-m", "pip", "install"]
    )
    first.project.command(*plain, "--no-build-isolation", *(["--use-pep517"] if installer == "pip" else []), *release)
    assert list(first.project.folder.parent.glob(f"{installer}-cache/**/recording-1-*.whl"))
    second.install(*release)
    assert second.value("recording", "recording.built_for") == "3.0.0"


def test_pip_and_uv_in_a_shell_script(make_installation, local):
    here = make_installation("uv", torch="2.0.0")
    script = f"""
        set -e
        . {shlex.quote(os.path.dirname(here.python))}/activate
        python -m pip install ./recording {shlex.join(local)}
        export PYTHONPATH=/nowhere
        uv pip install ./old {shlex.join(local)}
    """
    old = setup_py("old", install_requires=["torchvision", "torch<2"])
    here.write({"recording/setup.py": RECORDING, "old/setup.py": old, "install.sh": script})
    done = here.project.fatwood("run", "sh", "install.sh", PATH=f"{os.path.dirname(here.uv)}:{os.environ['PATH']}")
    assert here.installed() == ["old-1", "recording-1", "torch-2.0.0", "torchvision-2.0.0"]
    assert "your torch 2.0.0 stays" in done.stderr


def test_uv_started_by_its_path(make_installation, local):
    here = make_installation("uv", torch="2.0.0")
    here.write({"old/setup.py": "import torch\n" + setup_py("old", install_requires=["torch<2"])})
    command = shlex.join([here.uv, "pip", "install", "--python", here.python, "./old", *local])
    done = here.project.fatwood("run", "sh", "-c", command)
    assert here.installed() == ["old-1", "torch-2.0.0"]
    assert "your torch 2.0.0 stays" in done.stderr


@both
def test_a_dropped_pin_stays_out_of_the_installers_cache(make_installation, local, installer):
    here, other = make_installation(installer, torch="2.0.0"), make_installation(installer, torch=None, name="other")
    setup = "from setuptools import setup\nsetup(name='old', version='1', install_requires=open('needs').read())"
    here.write({"old/setup.py": setup, "old/needs": "torch==1.7.1", "old/pyproject.toml": ""})
    wanted = ["old", "--find-links", here.archive("old").parent, *local]
    shutil.rmtree(here.project.folder / "old")
    done = here.install(*wanted)
    assert here.installed() == ["old-1", "torch-2.0.0"] and "--no-cache" not in done.stderr
    plain = [here.uv, "pip", "install", "-p", other.python] if installer == "uv" else [other.python, "-mpip", "install"]
    here.project.command(*plain, *wanted)
    assert other.installed() == ["old-1", "torch-1.7.1"]


def test_a_uv_that_fatwood_did_not_start_drops_no_pin_that_would_last(make_installation, local):
    here = make_installation("uv", torch="2.0.0")
    here.write({"old/setup.py": "import torch\n" + setup_py("old", install_requires=["torch<2"])})
    here.project.fatwood("enable", "--python", here.python)
    options = ["--python", here.python, "--no-build-isolation", "./old", *local]
    here.project.command(here.uv, "build", "--wheel", *options)
    with zipfile.ZipFile(next(here.project.folder.glob("old/dist/*.whl"))) as wheel:
        assert b"torch<2" in wheel.read("old-1.dist-info/METADATA")
    assert "add --no-cache" in here.project.command(here.uv, "pip", "install", *options, status=1).stderr
    assert here.installed() == ["torch-2.0.0"]


def test_uvs_own_files_count_as_its_options(make_installation, local):
    here = make_installation("uv", torch="2.0.0")
    (here.site / "torch" / "__init__.py").write_text("mine = True")
    here.write({"uv.toml": f'[pip]\nreinstall = true\npython = "{here.python}"'})
    here.project.fatwood("run", here.uv, "pip", "install", "tool", *local)
    assert here.installed() == ["tool-1", "torch-2.0.0"] and here.value("torch", "torch.mine") == "True"
    here.write({"uv.toml": '[pip]\ntarget = "out"'})
    here.install("--upgrade", "tool", *local)
    assert (here.project.folder / "out" / "torch-3.0.0.dist-info").is_dir()


def test_plain_pip_in_an_enabled_environment(make_installation, local):
    here = make_installation(torch="2.0.0")
    requires = '[build-system]\nrequires = ["setuptools", "torch", "other-tool"]\n'
    here.write({"recording/setup.py": "import other_tool\n" + RECORDING, "recording/pyproject.toml": requires})
    here.project.fatwood("enable", "--python", here.python)
    done = here.project.command(here.python, "-m", "pip", "install", "./recording", "torchvision", *local)
    assert here.installed() == ["recording-1", "torch-2.0.0", "torchvision-2.0.0"]
    assert here.value("recording", "recording.built_for") == "2.0.0"
    assert "your torch 2.0.0 is kept" in done.stderr


@both
def test_upgrading_fits_the_others_to_torch_and_says_so(make_installation, local, installer):
    here = make_installation(installer, torch="2.0.0")
    here.write({"requirements.txt": "torch\ntool\ntorchvision"})
    for _ in range(2):  # The second time, there is nothing to install.
        done = here.install("-qU", "-r", "requirements.txt", *local)
        assert here.installed() == ["tool-1", "torch-2.0.0", "torchvision-2.0.0"]
        assert "your torch 2.0.0 is kept" in done.stderr
    assert "pinned" in here.install("-U", "pinned", *local, status=1).stderr.splitlines()[-1]
    assert "fatwood" not in here.install("-U", "late-tool", *local).stderr
    assert here.installed() == ["late_tool-5", "tool-1", "torch-2.0.0", "torchvision-2.0.0"]


def test_requirements_from_pipes_serve_each_run_of_uv(make_installation, local):
    here = make_installation("uv", torch="2.0.0")
    command = shlex.join(["uv", "pip", "install", "--python", here.python, "-U", *local])
    script = f"echo tool | {command} -r - -r <(echo late-tool)"
    here.project.fatwood("run", "bash", "-c", script, PATH=f"{os.path.dirname(here.uv)}:{os.environ['PATH']}")
    assert here.installed() == ["late_tool-5", "tool-1", "torch-2.0.0"]


@both
def test_another_folder_gets_its_own_torch(make_installation, local, installer):
    here = make_installation(installer, torch="2.0.0")
    here.write({"requirements.txt": "torch\ntool", "recording/setup.py": RECORDING})
    here.install("--target", "out", "-r", "requirements.txt", *local)
    records = (here.project.folder / "out").glob("*.dist-info")
    assert sorted(path.stem for path in records) == ["tool-2", "torch-3.0.0"]
    last = here.install("--target", "mixed", "./recording", "tool", *local, status=1).stderr.splitlines()[-1]
    assert "recording is built against this environment's torch 2.0.0, and the folder gets torch 3.0.0" in last
    here.install("--target", "fitting", "./recording", "torch==2.0.0", *local)
    assert "'2.0.0'" in (here.project.folder / "fitting" / "recording.py").read_text()
    assert here.installed() == ["torch-2.0.0"]


def test_a_report_for_another_environment_lists_torch(make_installation, local):
    here = make_installation(torch="2.0.0", pip=None)
    here.write({"requirements.txt": "torch"})
    done = here.install("--dry-run", "--ignore-installed", "-q", "--report", "-", "-r", "requirements.txt", *local)
    assert [item["metadata"]["version"] for item in json.loads(done.stdout)["install"]] == ["3.0.0"]
    done = here.install("--upgrade", "-q", "--report", "-", "-r", "requirements.txt", *local)
    assert json.loads(done.stdout)["install"] == [] and "your torch 2.0.0 is kept" in done.stderr
