"""An isolated build is lent the environment's torch, and sees nothing else of the environment."""

import ast
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest

both = pytest.mark.parametrize("installer", ["pip", "uv"])

# This in-tree backend records the value of the expression in the file `question`. It needs no setuptools.
BACKEND = """
import importlib.metadata, importlib.util, os, subprocess, sys, zipfile

def version(module):
    return __import__(module).version if importlib.util.find_spec(module) else None

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = open("name").read()
    with open("question") as question, zipfile.ZipFile(os.path.join(folder, name + "-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr(name + ".py", "answer = %r" % (eval(question.read()),))
        wheel.writestr(name + "-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: %s\\nVersion: 1\\n" % name)
        wheel.writestr(name + "-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(name + "-1.dist-info/RECORD", name + ".py,,\\n")
    return name + "-1-py3-none-any.whl"
"""
IN_A_CHILD = (
    "subprocess.check_output([sys.executable, '-c', 'import torch; print(torch.__version__)'], text=True).strip()"
)


def write_project(here, name, requires, question):
    system = f'[build-system]\nrequires = {requires!r}\nbuild-backend = "own"\nbackend-path = ["."]'
    here.write(
        {
            f"{name}/pyproject.toml": system,
            f"{name}/own.py": BACKEND,
            f"{name}/question": question,
            f"{name}/name": name,
        }
    )


def answer(here, name):
    return ast.literal_eval(here.value(name, f"repr({name}.answer)"))


def add(here, index, wheel):
    shutil.unpack_archive(index / f"{wheel}-py3-none-any.whl", here.site, "zip")


def check_the_loan(here, index, *options):
    """The environment's torch imports other_tool, and requires late-tool. No torch can be had from the index."""
    for wheel in ("other_tool-6", "late_tool-5", "backend-1"):
        add(here, index, wheel)
    with open(here.site / "torch" / "__init__.py", "a") as code:
        code.write("import other_tool\nmine = other_tool.version\n")
    with open(here.site / "torch-2.0.0.dist-info" / "METADATA", "a") as metadata:
        metadata.write("Requires-Dist: late-tool\n")
    links = here.project.folder / "links"
    links.mkdir()
    for wheel in index.glob("tool-*"):
        shutil.copy(wheel, links)
    seen = "__import__('torch').mine, importlib.metadata.version('torch'), version('late_tool'), version('backend')"
    write_project(here, "asks", ["torch==1.7.1", "tool"], f"{seen}, version('tool'), {IN_A_CHILD}")
    write_project(here, "imports", [], seen)
    write_project(here, "plain", [], "version('late_tool'), version('other_tool'), version('backend')")
    done = here.install("./asks", "./imports", "./plain", "--no-index", "--find-links", links, *options)
    assert answer(here, "asks") == ("6", "2.0.0", "5", None, "1", "2.0.0")
    assert answer(here, "imports") == ("6", "2.0.0", None, None)
    assert answer(here, "plain") == (None, None, None)
    assert done.stderr.count("the build asks for torch==1.7.1, and gets your torch 2.0.0") == 1
    assert "unsatisfiable" not in done.stderr


@both
def test_torch_is_lent_and_nothing_else(make_installation, index, installer):
    check_the_loan(make_installation(installer, torch="2.0.0"), index)


@pytest.mark.network
@pytest.mark.parametrize(
    ("pip", "options"),
    [("pip==20.3.4", []), ("pip==23.3.2", []), ("pip", []), ("pip", ["--use-feature=venv-isolation"])],
)
def test_each_pip_lends_and_keeps_torch(make_installation, index, local, pip, options):
    here = make_installation(torch="2.0.0", pip=pip)
    check_the_loan(here, index, *options)
    assert "your torch 2.0.0 is kept" in here.install("--force-reinstall", "torchvision", *local).stderr
    assert {"torch-2.0.0", "torchvision-2.0.0"} <= set(here.installed())


@pytest.mark.network
def test_the_newest_pips_build_constraints_hold(make_installation, local):
    here = make_installation(torch="3.0.0", pip="pip")
    write_project(here, "built", ["tool"], "version('tool')")
    here.write({"old.txt": "tool<2"})
    here.install("./built", "--build-constraint", "old.txt", "--no-cache-dir", *local)
    assert answer(here, "built") == "1"


@pytest.mark.network
def test_an_older_pip_gets_a_notice_and_its_own_behaviour(make_installation, local):
    here = make_installation(torch="2.0.0", pip="pip==20.1.1")
    assert "pip 20.1.1 is unknown to fatwood" in here.install("late-tool", *local).stderr
    assert here.installed() == ["late_tool-5", "torch-2.0.0"]


def test_a_pip_with_one_part_changed_is_not_patched_at_all(make_installation, local):
    here = make_installation(torch="2.0.0")
    changed = """
        import sys, pip._internal.wheel_builder
        from pip._internal.cli.main import main
        del pip._internal.wheel_builder._should_cache
        sys.exit(main())
    """
    here.write({"changed.py": changed})
    done = here.project.fatwood("run", here.python, "changed.py", "install", "torchvision", *local)
    assert "is unknown to fatwood" in done.stderr
    assert here.installed() == ["torch-3.0.0", "torchvision-3.0.0"]


@both
def test_build_requirements_are_resolved_each_time_under_the_users_options(make_installation, index, local, installer):
    here = make_installation(installer, torch="3.0.0")
    add(here, index, "tool-1")
    write_project(here, "built", ["tool"], "version('tool')")
    here.write({"old.txt": "tool<2"})
    here.install("./built", *local)
    assert answer(here, "built") == "2"
    if installer == "uv":
        here.install("./built", "--reinstall", "--build-constraint", "old.txt", *local)
    else:  # The first variable is for pip before 25.3.
        here.install("./built", "--force-reinstall", *local, PIP_CONSTRAINT="old.txt", PIP_BUILD_CONSTRAINT="old.txt")
    assert answer(here, "built") == "1"


def test_an_undeclared_import_is_fetched_each_time(make_installation, index, local):
    here = make_installation("uv", torch="3.0.0")
    setup = "import torch, tool, setuptools\nsetuptools.setup(name='p', version=tool.version, py_modules=[])"
    here.write({"p/setup.py": setup, "p/requirements.txt": "tool", "old.txt": "tool<2"})
    here.install("./p", "--build-constraint", "old.txt", *local)
    assert here.installed() == ["p-1", "torch-3.0.0"]
    here.install("./p", "--reinstall", *local)
    assert here.installed() == ["p-2", "torch-3.0.0"]


def test_a_project_that_is_torchvision_imports_itself(make_installation, index, local):
    here = make_installation("uv", torch="2.0.0")
    add(here, index, "torchvision-2.0.0")
    write_project(here, "vision", ["torch"], "version('torchvision')")
    here.write({"vision/torchvision/__init__.py": "version = 'own'"})
    here.install("./vision", *local)
    assert answer(here, "vision") == "own"


def test_builds_that_pin_different_torches_both_get_the_environments(make_installation, local):
    here = make_installation("uv", torch="2.0.0")
    for name, pin in (("older", "torch<2"), ("newer", "torch>2")):
        write_project(here, name, [pin], "__import__('torch').__version__")
    here.install("./older", "./newer", *local)
    assert (answer(here, "older"), answer(here, "newer")) == ("2.0.0", "2.0.0")


def test_a_uv_that_has_lost_the_hook_still_isolates(make_installation, index, local):
    here = make_installation("uv", torch="2.0.0")
    add(here, index, "late_tool-5")
    write_project(here, "plain", ["other-tool"], "version('late_tool'), version('other_tool')")
    command = shlex.join([here.uv, "pip", "install", "--python", here.python, "./plain", *local])
    here.project.fatwood("run", "sh", "-c", f"PYTHONPATH= {command}")
    assert answer(here, "plain") == (None, "6")


@both
def test_an_indexs_password_reaches_neither_the_build_nor_the_log(make_installation, local, installer):
    """With --no-index, the address is never used."""
    here = make_installation(installer, torch="2.0.0")
    write_project(
        here, "prying", [], "sys.exit(repr(os.environ) + ' https://user:' + 'printed'.upper() + '@localhost/')"
    )
    secret = ["--proxy" if installer == "pip" else "--index-url", "http://user:SECRET@index.invalid/simple"]
    done = here.install("./prying", *secret, *local, status=1, HF_TOKEN="hunter2")
    assert "FATWOOD_INSTALLER" in done.stdout + done.stderr and "SECRET" not in done.stdout + done.stderr
    log = Path(done.stderr.splitlines()[-1].removeprefix("full log: "))
    text = log.read_text()
    assert "HF_TOKEN" in text and "hunter2" not in text and log.stat().st_mode & 0o077 == 0
    assert "https://****@localhost/" in text and "SECRET" not in text and "PRINTED" not in text


def test_without_fatwoods_python_other_installs_go_on(make_installation, local):
    here = make_installation(torch="2.0.0")
    here.project.fatwood("enable", "--python", here.python)
    pth = here.site / "fatwood-enable.pth"
    pth.write_text(pth.read_text().replace('"python": "', '"python": "/gone'))
    here.write({"p/setup.py": "import setuptools\nsetuptools.setup(name='p', version='1', install_requires=['torch'])"})
    for options in ([], ["--no-build-isolation", "--use-pep517", "--force-reinstall"]):
        done = here.project.command(here.python, "-m", "pip", "install", "./p", *options, *local)
        assert here.installed() == ["p-1", "torch-2.0.0"] and "does not start" not in done.stderr


PACKING = """
    import os, pathlib, torch
    from setuptools import Command, Extension, setup

    class Place(Command):
        user_options = []
        initialize_options = finalize_options = lambda self: None
        def run(self):
            folder = pathlib.Path(self.get_finalized_command("build").build_lib, "p")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "placed.so").write_text("libtorch.so")

    setup(name="p", version="1", packages=["p"], package_data={"p": ["*.so"]}, cmdclass={"place": Place},
          ext_modules=[Extension("p.for" + torch.__version__[0], ["empty.c"])])
"""


def test_only_an_extension_for_another_torch_leaves_the_build_folder(make_installation):
    first, second = (make_installation(torch=version, name=version) for version in ("2.0.0", "3.0.0"))
    first.write({"setup.py": PACKING, "empty.c": "int unused;", "p/__init__.py": "", "p/data.so": "the project's"})

    def libraries(here, *commands):
        done = here.project.fatwood("run", here.python, "setup.py", *commands, "bdist_wheel")
        with zipfile.ZipFile(next(here.project.folder.glob("dist/*.whl"))) as wheel:
            return sorted(name.partition(".")[0] for name in wheel.namelist() if name.endswith(".so")), done.stderr

    names, notices = libraries(first, "build_py", "place")
    assert names == ["p/data", "p/for2", "p/placed"] and "earlier build" not in notices
    names, notices = libraries(second)
    assert names == ["p/data", "p/for3", "p/placed"] and "placed.so is from an earlier build" in notices
