"""Provides environments to install into, and a folder of small packages that stands for an index."""

import base64
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
from support import environment_with_torch, torch_folder

from fatwood.hook.installer.stand_ins import write_stand_in

UV = shutil.which("uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))

# This backend is not setuptools. Like hatchling, it names a further requirement only when it is asked.
BACKEND = """
import os, zipfile

def get_requires_for_build_wheel(settings=None):
    return ["late-tool"]

def build_wheel(folder, settings=None, metadata=None):
    import late_tool
    with zipfile.ZipFile(os.path.join(folder, "ordinary-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("ordinary.py", "made_with = %r" % late_tool.version)
        wheel.writestr("ordinary-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: ordinary\\nVersion: 1\\n")
        wheel.writestr("ordinary-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("ordinary-1.dist-info/RECORD", "")
    return "ordinary-1-py3-none-any.whl"
"""


def write_wheel(folder, name, version, requires=(), code=""):
    module = name.replace("-", "_")
    about = f"{module}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {item}\n" for item in requires)
    files = {
        f"{module}/__init__.py": f"version = __version__ = {version!r}\n{code}",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    digests = {path: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in files.items()}
    record = "".join(f"{path},sha256={digest.decode().rstrip('=')},\n" for path, digest in digests.items())
    path = folder / f"{module}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in {**files, f"{about}/RECORD": f"{record}{about}/RECORD,,\n"}.items():
            wheel.writestr(member, text)
    return path


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    """Return a folder of wheels. Its torch is a stub, for tests of which version an installer ends up with."""
    folder = tmp_path_factory.mktemp("index")
    stand_in = "import types\nversion = types.SimpleNamespace(cuda=None)\n"
    for version in ("1.7.1", "2.0.0", "3.0.0"):
        write_wheel(folder, "torch", version, code=stand_in)
        write_wheel(folder, "torchvision", version, [f"torch=={version}"])
    write_wheel(folder, "tool", "1", ["torch"])
    write_wheel(folder, "tool", "2", ["torch>=3"])
    write_wheel(folder, "late-tool", "5")
    write_wheel(folder, "other-tool", "6")
    write_wheel(folder, "backend", "1", code=BACKEND)
    for version in ("1", "2"):
        write_wheel(folder, "pinned", version, ["torch==3.0.0"])
    _pack_setuptools(folder)
    write_stand_in(folder, "wheel", "0.45")  # pip before 23.3 asks for it, and setuptools has its own copy.
    return folder


def _pack_setuptools(folder):
    """Make a wheel of the setuptools that the tests run with, for isolated builds."""
    tools = _packaging_tools(folder.parent / "packaging-tools")
    (record,) = tools.glob("setuptools-*.dist-info")
    with zipfile.ZipFile(folder / f"{record.stem}-py3-none-any.whl", "w") as wheel:
        for top in ("setuptools", "_distutils_hack"):
            for path in (tools / top).rglob("*"):
                if path.is_file() and not {"tests", "__pycache__"} & set(path.relative_to(tools).parts):
                    wheel.write(path, path.relative_to(tools))
        for name in ("METADATA", "WHEEL", "entry_points.txt"):
            wheel.write(record / name, f"{record.name}/{name}")
        wheel.writestr(f"{record.name}/RECORD", "".join(f"{name},,\n" for name in wheel.namelist()))


@pytest.fixture(scope="session")
def fetch_pip(tmp_path_factory):
    """Return a function that installs a given release of pip, and returns its folder."""

    @functools.cache
    def fetch(requirement):
        folder = tmp_path_factory.mktemp("pip")
        options = ["--quiet", "--no-deps", "--no-compile", "--disable-pip-version-check", "--target", folder]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, requirement], check=True)
        return folder

    return fetch


class Installation:
    """A project's folder beside an environment that has neither pip nor fatwood."""

    def __init__(self, project, python, installer):
        self.project, self.python, self.installer = project, str(python), installer
        self.site = next(Path(python).parent.parent.glob("lib/python*/site-packages"))
        self.write, self.uv = project.write, UV

    def install(self, *arguments, **options):
        if self.installer == "uv":
            return self.project.fatwood("run", UV, "pip", "install", "--python", self.python, *arguments, **options)
        return self.project.fatwood("install", "--python", self.python, *arguments, **options)

    def value(self, module, expression):
        return self.project.command(self.python, "-I", "-c", f"import {module}; print({expression})").stdout.strip()

    def installed(self):
        return sorted(path.name.removesuffix(".dist-info") for path in self.site.glob("*.dist-info"))

    def archive(self, name):
        path = self.project.folder / f"{name}-1.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            archive.add(self.project.folder / name, f"{name}-1")
        return path


@pytest.fixture
def make_installation(project, index, fetch_pip):
    home = project.folder.parent
    for name in [name for name in project.environment if name.startswith(("PIP_", "UV_", "VIRTUAL_ENV", "CONDA_"))]:
        if name not in ("PIP_CERT", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
            del project.environment[name]
    project.environment |= {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_CACHE_DIR": str(home / "pip-cache"),
        "UV_CACHE_DIR": str(home / "uv-cache"),
        "CUDA_VISIBLE_DEVICES": "",
        "TORCH_CUDA_ARCH_LIST": "9.0",
        # Compiling pip anew each time would take most of a short test.
        "PYTHONDONTWRITEBYTECODE": None,
        "PIP_COMPILE": "0",
    }

    def make(installer="pip", torch="real", name="venv", pip=os.environ.get("TEST_PIP")):  # noqa: B008
        """`torch` is "real", a version of the stand-in, or None. `pip` is a requirement, for another than the tests' own."""
        if installer == "uv" and UV is None:
            pytest.skip("no uv")
        if torch == "real":
            python = environment_with_torch(home / name)
        else:
            venv.create(home / name, symlinks=True)
            python = home / name / "bin" / "python"
        made = Installation(project, python, installer)
        if pip:
            (made.site / "pip.pth").write_text(f"{fetch_pip(pip)}\n")
            project.environment["PIP_USE_PEP517"] = "1"  # Without `wheel`, pip before 23.1 runs `setup.py install`.
        if torch != "real":
            (made.site / "tools.pth").write_text(f"{tools}\n")
        if torch not in ("real", None):
            shutil.unpack_archive(index / f"torch-{torch}-py3-none-any.whl", made.site, "zip")
        return made

    tools = _packaging_tools(index.parent / "packaging-tools")
    return make


def _packaging_tools(folder):
    """Return a folder of links to the tests' own pip and setuptools, for environments without the real torch."""
    if not folder.exists():
        folder.mkdir()
        listing = "import sys; print(*sys.path, sep='\\n')"
        path = subprocess.run([sys.executable, "-I", "-c", listing], capture_output=True, text=True, check=True)
        places = [Path(line) for line in path.stdout.splitlines()]
        newest = max(
            (record for place in places for record in place.glob("setuptools-*.dist-info")),
            key=lambda record: int(record.name.split("-")[1].split(".")[0]),
        )
        pips = [item for place in places for item in place.glob("pip") if item.is_dir()][:1]
        for item in (newest, newest.with_name("setuptools"), newest.with_name("_distutils_hack"), *pips):
            (folder / item.name).symlink_to(item)
    return folder


@pytest.fixture
def cuda_torch():
    if not list(torch_folder().glob("lib/*torch_cuda*")):
        pytest.skip("this torch has no CUDA")


@pytest.fixture
def local(index):
    """Return the arguments that make an installer use only the test index."""
    return ["--no-index", "--find-links", str(index)]
