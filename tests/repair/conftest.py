import sys

import pytest

from fatwood import interpreter, toolchain
from fatwood.toolchain.model import Needs


@pytest.fixture(scope="session")
def machine(shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FATWOOD_CACHE_DIR", str(shared_cache))
        target = interpreter.describe(sys.executable).require_torch()
        return target, toolchain.provide(Needs(target, cuda=True))
