"""Ordinary code whose result a shortcut or a repair could change. Each file in `cases` is built with default settings.

One Python builds them all, and loads none. Their probes run in child processes, since a fault may end the process.
"""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from support import torch_folder

from fatwood.fastpath.verify.programs import dump, find_programs
from fatwood.toolchain.discover.python import probe_python

CASES = Path(__file__).with_name("cases")
HOST_VALUES = {
    "bool_increment": 3,
    "device_macro_member_traps": 42,
    "global_named_like_parameter": 2,
    "lerp_guarded": 5,
    "macro_std_function_bf16": 1.0078125,
    "own_device_guard": 0,
    "pasted_method_requires": 1,
    "standard_raised_needlessly": 3,
    "static_member_twice": 3,
}
KERNEL_VALUES = {
    "foreign_specialization": {"acc_bytes": 8},
    "sfinae_specialization": {"bias": 2, "width": 8},
    "specialization_names_py": {"wrapped": 21},
}
FLAGS = {"standard_raised_needlessly": ["-std=c++17"], "pasted_method_requires": ["-std=c++20"]}
BUILD = """
    import json
    libraries = {{}}
    loaded = []
    torch.ops.load_library = loaded.append
    for source, flags in {builds!r}.items():
        name = source.partition(".")[0]
        try:
            load(name, [source], extra_cflags=flags, extra_ldflags=["-Wl,--as-needed"], is_python_module=False)
            libraries[name] = {{"path": loaded[-1]}}
        except RuntimeError as error:
            libraries[name] = {{"error": str(error)}}
    print(json.dumps(libraries))
"""
PROBE = """
import ctypes, sys
probe = ctypes.CDLL(sys.argv[1]).probe
probe.restype = getattr(ctypes, sys.argv[2])
print(probe())
"""


@pytest.fixture(scope="module")
def cases(new_project):
    return new_project().write({path.name: path.read_bytes() for path in CASES.iterdir()})


@pytest.fixture(scope="module")
def library(cases):
    """Returns a function from a case's name to its library. Machine code is read for one architecture, sm_80."""
    builds = {
        path.name: FLAGS.get(path.stem, []) for path in CASES.iterdir() if path.stem in HOST_VALUES | KERNEL_VALUES
    }
    built = json.loads(cases.run(BUILD.format(builds=builds), TORCH_CUDA_ARCH_LIST="8.0").stdout)

    def path_of(name):
        assert "error" not in built[name], built[name]["error"]
        return built[name]["path"]

    return path_of


@pytest.mark.parametrize("name", HOST_VALUES)
def test_the_host_computes_its_value_and_exits_cleanly(cases, library, name):
    kind = "c_float" if isinstance(HOST_VALUES[name], float) else "c_int"
    folders = os.pathsep.join(filter(None, [str(torch_folder() / "lib"), os.environ.get("LD_LIBRARY_PATH")]))
    done = cases.command(sys.executable, "-c", PROBE, library(name), kind, LD_LIBRARY_PATH=folders)
    assert float(done.stdout) == HOST_VALUES[name]


@pytest.fixture(scope="module")
def cuobjdump(shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FATWOOD_CACHE_DIR", str(shared_cache))
        return find_programs(probe_python(sys.executable).require_torch(), cuda=True).cuobjdump


def stored_constant(listing):
    """Returns the number in a kernel that only stores one. ptxas may load it as a pair of subnormal halves."""
    integers = re.findall(r"MOV[.A-Z0-9]* R\d+, (?:RZ, RZ, )?(0x[0-9a-f]+)", listing)
    halves = re.findall(r"HFMA2.MMA R\d+, -RZ, RZ, 0, ([0-9.e-]+)", listing)
    (number,) = [*(int(text, 16) for text in integers), *(round(float(text) * 2**24) for text in halves)]
    return number


@pytest.mark.parametrize("name", KERNEL_VALUES)
def test_each_kernel_stores_its_value(library, cuobjdump, name):
    _, *parts = re.split(r"Function : (\S+)", dump(cuobjdump, library(name), "-sass"))
    assert dict(zip(parts[::2], map(stored_constant, parts[1::2]), strict=True)) == KERNEL_VALUES[name]


@pytest.mark.gpu
def test_a_bias_that_is_detected_by_sfinae_is_added(cases):
    script = "print(load('sfinae_bias_lost', ['sfinae_bias_lost.cu']).affine(torch.ones(2, device='cuda')).tolist())"
    assert cases.run(script).stdout == "[12.0, 12.0]\n"
