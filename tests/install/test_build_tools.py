"""A build gets what it needs, and the environment gets only what was asked for."""

import pytest

both = pytest.mark.parametrize("installer", ["pip", "uv"])

NEEDY = {
    "needy/pyproject.toml": '[build-system]\nrequires = ["setuptools", "wheel", "torch==1.7.1", "tool"]\n',
    "needy/requirements.txt": "late-tool>=1  # for the version\n-e .\nbackend\n",
    "needy/setup.py": """
        import pathlib, subprocess, sys
        import late_tool, tool, torch
        from setuptools import setup
        from setuptools.command.build_py import build_py
        try:
            import backend
        except ImportError:
            backend = None

        class Build(build_py):
            def run(self):
                import other_tool
                child = subprocess.check_output([sys.executable, "-c", "import tool; print(tool.version)"], text=True)
                seen = torch.__version__, tool.version, child.strip(), late_tool.version, other_tool.version, backend
                pathlib.Path("needy.py").write_text("seen = %r" % (seen,))
                super().run()

        setup(name="needy", version="1", py_modules=["needy"], setup_requires=["other-tool", "torch==1.7.1"],
              python_requires=">=3.6.*", cmdclass={"build_py": Build})
    """,
    "ordinary/pyproject.toml": '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n',
}


@both
def test_each_kind_of_requirement_is_supplied(make_installation, local, installer):
    here = make_installation(installer, torch="2.0.0")
    here.write(NEEDY)
    done = here.install("./needy", "./ordinary", *local)
    assert here.installed() == ["needy-1", "ordinary-1", "torch-2.0.0"]
    assert here.value("needy", "needy.seen") == "('2.0.0', '1', '1', '5', '6', None)"
    assert here.value("ordinary", "ordinary.made_with") == "5"
    assert "the build asks for torch==1.7.1, and gets your torch 2.0.0" in done.stderr


def test_a_declared_version_goes_ahead_of_the_environments(make_installation, local):
    here = make_installation(torch="3.0.0")
    here.install("tool==2", *local)
    setup = "import tool, setuptools\nsetuptools.setup(name='p', version=tool.version, py_modules=[])"
    here.write({"p/setup.py": setup, "p/pyproject.toml": '[build-system]\nrequires = ["setuptools", "tool<2"]'})
    here.install("./p", *local)
    assert here.installed() == ["p-1", "tool-2", "torch-3.0.0"]


@both
def test_offline_says_what_is_missing(make_installation, installer):
    here = make_installation(installer, torch="2.0.0")
    for name, imports in (("lenient", ""), ("strict", "import Cython\n")):
        here.write(
            {
                f"{name}/setup.py": f"{imports}import setuptools\nsetuptools.setup(name={name!r}, version='1')",
                f"{name}/pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch", "Cython"]',
            }
        )
    done = here.install("./lenient", "--no-index", FATWOOD_OFFLINE=1, status=1)
    assert "add --no-build-isolation" in done.stderr.splitlines()[-2]
    done = here.install("./lenient", "--no-build-isolation", FATWOOD_OFFLINE=1)
    assert done.stderr.count("the build goes on without Cython (FATWOOD_OFFLINE is set)") == 1
    done = here.install("./strict", "--no-build-isolation", FATWOOD_OFFLINE=1, status=1)
    cause, fix, log = done.stderr.splitlines()[-3:]
    assert "It needs Cython (FATWOOD_OFFLINE is set)" in cause and fix.split()[0] == "fix"
    with open(log.removeprefix("full log: ")) as file:
        assert "No module named 'Cython'" in file.read()
    assert here.installed() == ["lenient-1", "torch-2.0.0"]


@both
def test_without_torch_the_last_line_says_so(make_installation, local, installer):
    here = make_installation(installer, torch=None)
    here.write({"p/setup.py": "import torch"})
    command = ["run", here.python, "-m", "pip", "install"]
    run = (
        here.install
        if installer == "uv"
        else lambda *words, **options: here.project.fatwood(*command, *words, **options)
    )
    last = run("./p", *local, status=1).stderr.splitlines()[-1]
    assert last == "fatwood: the build needs torch, and the environment has none: install torch first."


@pytest.mark.network
def test_an_older_pips_own_run_of_setup_py_is_a_build(make_installation, local):
    here = make_installation(torch="2.0.0", pip="pip==22.0.4")
    setup = "import torch, late_tool, setuptools\nsetuptools.setup(name='p', version=late_tool.version)"
    here.write({"p/setup.py": setup, "p/requirements.txt": "late-tool"})
    here.install("./p", *local, PIP_USE_PEP517=None)
    assert here.value("importlib.metadata", "importlib.metadata.version('p')") == "5"


@pytest.mark.network
def test_real_tools_for_a_bare_environment(make_installation):
    here = make_installation("uv", torch="2.0.0")
    (here.site / "tools.pth").unlink()
    old = """
        import torch
        from distutils.version import LooseVersion
        from pkg_resources import parse_version
        from distutils.core import setup
        setup(name="old", version=str(parse_version(str(LooseVersion("1.0")))), py_modules=[])
    """
    hatched = """
        project = {name = "new", version = "1"}
        build-system = {requires = ["hatchling"], build-backend = "hatchling.build"}
    """
    here.write({"old/setup.py": old, "new/pyproject.toml": hatched, "new/new/__init__.py": "value = 3"})
    here.install("./old", "-e", "./new")
    assert here.installed() == ["new-1", "old-1.0", "torch-2.0.0"]
    assert here.value("new", "new.value") == "3"
