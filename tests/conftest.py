import os
import shutil

import pytest
from hypothesis import settings
from support import Project, has_gpu

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_USERS_CHOICES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "PYTORCH_NVCC", "TORCH_EXTENSIONS_DIR")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests whose fixtures build or install, before `-m` selects by marker.

    Their files also go first, so that no worker is left with a long one at the end.
    """
    for item in items:
        if "make_installation" in item.fixturenames:
            item.add_marker("installer")
        elif "shared_cache" in item.fixturenames:
            item.add_marker("compiler")
    slow_files = {item.path for item in items if "shared_cache" in item.fixturenames}
    items.sort(key=lambda item: item.path not in slow_files)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def _no_nvidia_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FATWOOD_CUDA_MIRROR", str(tmp_path_factory.getbasetemp() / "no-mirror"))
        yield


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One cache for the whole run and all its workers, so that torch's headers are read and precompiled once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-cache"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def new_project(tmp_path_factory, shared_cache):
    """Makes an empty Project. For fixtures that build once and serve several tests."""

    def make(name="project"):
        home = tmp_path_factory.mktemp("home")
        environment = {
            variable: value
            for variable, value in os.environ.items()
            if variable not in _USERS_CHOICES and not variable.startswith("FATWOOD_")
        }
        environment |= {"FATWOOD_CACHE_DIR": str(shared_cache), "TORCH_EXTENSIONS_DIR": str(home / "extensions")}
        environment["FATWOOD_CUDA_MIRROR"] = str(home / "no-mirror")  # No test may reach for NVIDIA's server.
        environment.pop("TORCH_CUDA_ARCH_LIST", None)
        if not has_gpu():
            environment["TORCH_CUDA_ARCH_LIST"] = "9.0"
        return Project(home / name, environment)

    return make


@pytest.fixture
def project(new_project):
    made = new_project()
    yield made
    shutil.rmtree(made.folder.parent, ignore_errors=True)


@pytest.fixture(scope="session")
def other_python(tmp_path_factory):
    from support import environment_with_torch

    return environment_with_torch(tmp_path_factory.mktemp("other") / "venv")
