import sys

import pytest

from fatwood import toolchain
from fatwood.toolchain.discover import python
from fatwood.toolchain.model import Requirements


@pytest.fixture(scope="session")
def machine(shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FATWOOD_CACHE_DIR", str(shared_cache))
        target = python.probe_python(sys.executable).require_torch()
        return target, toolchain.provide(Requirements(target, cuda=True))
