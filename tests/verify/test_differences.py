"""The check finds each planted fault."""

import re
import sys

from support import light_module

from fatwood.fastpath.verify.both_ways import find_cuobjdump
from fatwood.fastpath.verify.kernels import device_differences, with_targets
from fatwood.interpreter import describe


def test_the_check_sees_other_data_behind_the_same_kernels(project, monkeypatch):
    source = """
        #include <cstdio>
        __constant__ float weights[2] = {1, N};
        namespace { __device__ int steps[2] = {N, 1}; }
        __device__ int same[2] = {5, 6};
        __global__ void k(int i) { printf(N == 2 ? "%f" : "%e", weights[i] + steps[i]++ + same[i]); }
    """
    project.write({"m.cpp": light_module("0"), "k.cu": source})
    script = "for n in '23': print(load('n' + n, ['m.cpp', 'k.cu'], extra_cuda_cflags=['-DN=' + n]).__file__)"
    monkeypatch.setenv("FATWOOD_CACHE_DIR", project.environment["FATWOOD_CACHE_DIR"])
    cuobjdump = find_cuobjdump(describe(sys.executable).require_torch())
    found = device_differences(*project.run(script).stdout.split(), cuobjdump)
    names = [re.fullmatch(r"the value of (.*) for sm_\w+ differs", line)[1].lstrip(":") for line in found]
    assert sorted(names) == ["a literal", "steps", "weights"]


def test_the_check_follows_a_slot_through_a_register_but_no_other_constant():
    def listing(slot, factor):
        code = [f"MOV R2, {slot:#x}", f"MOV R3, {factor:#x}", "LDC.64 R2, c[0x4][R2]", "CALL.ABS.NOINC R2"]
        return with_targets(code, {8: "__assertfail", 16: "__assertfail", 24: "vprintf"})

    assert listing(8, 8) == listing(16, 8)
    assert listing(8, 8) not in (listing(24, 8), listing(8, 16))
