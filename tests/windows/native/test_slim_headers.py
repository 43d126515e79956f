"""pybind11 inside a .cu file is what nvcc 11.4 to 11.6 can't compile with MSVC."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from fatwood.plan.slim.index import Index
from fatwood.plan.slim.shadow import shadow_for

from fatwood import toolchain
from fatwood.execute.runner import Runner
from fatwood.interpreter import describe
from fatwood.plan.model import Staged
from fatwood.plan.msvc import Msvc
from fatwood.plan.stage import closure_of, with_shadow
from fatwood.source.closure import Reader

PYBIND11_HEADER = re.compile(r'#line \d+ ".*[\\/]pybind11[\\/]')
# Searched last. Under Wine they stand for Microsoft's C++ library, which is enough for the preprocessor.
EMPTY_HEADERS = """
    algorithm any array atomic bit bitset cctype cerrno cfenv charconv chrono cinttypes compare complex concepts
    condition_variable csignal ctime deque exception filesystem forward_list fstream functional future
    initializer_list iomanip ios iosfwd iostream istream iterator limits list locale map memory mutex numbers numeric
    optional ostream queue random ranges ratio regex set shared_mutex span sstream stack stdexcept string string_view
    system_error thread tuple type_traits typeindex typeinfo unordered_map unordered_set valarray variant vector
    version ciso646 cwchar format source_location streambuf xutility yvals.h x86intrin.h immintrin.h
    """


@pytest.mark.slow
def test_pybind11_never_reaches_nvcc(prompt, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    for name in EMPTY_HEADERS.split():
        (tmp_path / "empty" / name).touch()
    monkeypatch.setenv("INCLUDE", str(tmp_path / "empty"))
    monkeypatch.setenv("FATWOOD_OFFLINE", "1")
    target = describe(sys.executable).require_torch()
    target = replace(target, torch=replace(target.torch, cuda=(13, 0)))
    torch, python = target.torch.include_dir, target.python.include_dir
    source = str(prompt.root / "no_bindings" / "scale.cu")
    flags = ("-std=c++20", f"-I{torch}", "-I" + os.path.join(torch, "torch", "csrc", "api", "include"), f"-I{python}")
    closure = closure_of(Reader([torch, python]), source, flags)
    dialect = Msvc(toolchain.provide(toolchain.Needs(target, cuda=True)), target, [closure])

    def preprocessed(staged):
        step = dialect.preprocess(staged)
        outcome = Runner().run(step, str(tmp_path), 0)
        assert outcome.status == 0, outcome.printed
        return Path(step.output).read_text("utf-8", "replace")

    full = Staged(source, "cuda", flags, str(tmp_path / "step"))
    slim = preprocessed(with_shadow(full, shadow_for(Index(torch, tmp_path / "index"), closure, "").files, torch))
    assert "TensorBase" in slim
    assert not PYBIND11_HEADER.search(slim)
    assert PYBIND11_HEADER.search(preprocessed(full))
