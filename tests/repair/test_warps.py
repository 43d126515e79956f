"""Shuffles and votes without `_sync`. They are always built, and run where there is a GPU."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fatwood.binary.fatbin import device_code
from fatwood.compilers.pascal_nvcc import with_pascal_warps
from fatwood.compilers.pascal_ptx import for_pascal
from fatwood.diagnose.explain import explain
from fatwood.model.flags.warps import PASCAL_FLAG
from fatwood.model.steps import Step

NOTE = "its shuffles and votes without _sync get the warp scheduling"
SYNCED = """
    #include <cuda_bf16.h>
    // shfl.down.b32 and __shfl(x, 0) are only mentioned here.
    __global__ void synced(__nv_bfloat16* out) { *out = __float2bfloat16(__shfl_sync(~0u, 1.f + threadIdx.x, 0)); }
"""
BUILD = """
import ctypes, json
load("warps", ["warps.cu", "warps_in_ptx.cu", "synced.cu"], is_python_module=False, build_directory="built")
library = ctypes.CDLL("built/warps.so")
"""
# It has no torch, whose own kernels can't be run from PTX alone.
RUN = """
import ctypes, json
library, driver = ctypes.CDLL("built/warps.so"), ctypes.CDLL("libcuda.so.1")
context, memory, rows = ctypes.c_void_p(), ctypes.c_void_p(), []
assert not driver.cuInit(0) and not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
assert not driver.cuCtxSetCurrent(context) and not driver.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(8192))
for function, count in ((library.intrinsics, 13), (library.inline_ptx, 2)):
    out = (ctypes.c_double * 32 * count)()
    assert not driver.cuMemsetD8_v2(memory, 0, ctypes.c_size_t(8192))
    assert not function(memory, ctypes.c_void_p(memory.value + 4096))
    assert not driver.cuMemcpyDtoH_v2(out, memory, ctypes.c_size_t(ctypes.sizeof(out)))
    rows += map(list, out)
print(json.dumps(rows))
"""
EXPECTED = {
    "a sum after loops of different lengths": lambda lane: 32,
    "a sum after a call in a branch": lambda lane: 32,
    "a sum after a lock": lambda lane: 32,
    "a branch that four lanes take": lambda lane: 0b1011 + 100 + 30000 if lane < 4 else 0,
    "double": lambda lane: 32 + 496 * 2**-40,
    "long long": lambda lane: 2**45 + 496,
    "float, down in segments of 8": lambda lane: 0.5 + (lane + 3 if lane % 8 < 5 else lane),
    "unsigned long, up in segments of 16": lambda lane: 2**31 + (lane - 2 if lane % 16 >= 2 else lane),
    "short, in segments of 4": lambda lane: lane // 4 * 4 + 1,
    "half": lambda lane: lane ^ 1,
    "half2": lambda lane: min(lane + 1, 31),
    "the project's overload": lambda lane: lane ^ 5,
    "the project's template": lambda lane: max(lane - 1, 0),
    "a sum in inline PTX": lambda lane: 32,
    "a vote in inline PTX": lambda lane: 1,
}
OLD = '__global__ void old(int* x) { asm volatile("shfl.down.b32 %0, %0, 1, 31;" : "+r"(*x)); }\n'


@pytest.fixture(scope="module")
def built(new_project):
    stale = Path(__file__).parent.glob("stale/warps*.cu")
    project = new_project().write({"synced.cu": SYNCED, **{path.name: path.read_bytes() for path in stale}})
    (project.folder / "built").mkdir()
    return project, project.run(BUILD, TORCH_CUDA_ARCH_LIST="7.5+PTX;8.0;9.0;12.0").stderr


@pytest.fixture
def nvcc(machine, tmp_path):
    """Compiles one text as a step with the remedy's flag is run."""

    def run(text, *options):
        (tmp_path / "a.cu").write_text(text)
        tools = machine[1]
        argv = (tools.cuda.nvcc, "-ccbin", (tools.cuda_host or tools.host).cxx, PASCAL_FLAG, *options, "a.cu")
        argv = with_pascal_warps(Step(argv, "")).argv
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_only_the_files_that_need_it_are_repaired_and_for_every_architecture(built):
    project, printed = built
    assert sorted(re.findall(rf"(\w+\.cu): {NOTE}", printed)) == ["warps.cu", "warps_in_ptx.cu"]
    assert set(device_code(str(project.folder / "built/warps.so"))) == {
        "sm_75",
        "compute_75",
        "sm_80",
        "sm_90",
        "sm_120",
    }


def test_a_patch_leaves_the_port_to_the_author(built):
    done = built[0].fatwood("patch", status=None)
    assert "fatwood" not in done.stdout.lower()
    assert "warps.cu: give its shuffles and votes their _sync forms" in done.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("from_ptx", [0, 1])
def test_they_keep_their_old_meaning(built, from_ptx):
    project = built[0].write({"use.py": RUN})
    rows = json.loads(project.command(sys.executable, "use.py", CUDA_FORCE_PTX_JIT=from_ptx).stdout)
    expected = {case: [value(lane) for lane in range(32)] for case, value in EXPECTED.items()}
    assert dict(zip(EXPECTED, rows, strict=True)) == expected


def test_only_the_passes_that_have_old_instructions_get_the_old_target(nvcc, tmp_path):
    text = f"#if __CUDA_ARCH__ < 900\n{OLD}#else\n__global__ void old(int* x) {{ __nanosleep(*x); }}\n#endif"
    codes = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in (80, 90)]
    (tmp_path / "kept").mkdir()
    done = nvcc(text, *codes, "-fatbin", "--keep", "--keep-dir", "kept", "--threads", "2", "-Werror", "all-warnings")
    assert (done.returncode, done.stderr) == (0, "")
    targets = [re.findall(r"\.target (.*)", path.read_text()) for path in sorted(tmp_path.glob("kept/*.ptx"))]
    assert targets == [["sm_60"], ["sm_90"]]


@pytest.mark.parametrize("options", [("-G",), ("-rdc=true",), ("-arch=sm_90a",)])
def test_other_options_go_with_it(nvcc, options):
    done = nvcc("#include <cstdio>\n" + OLD + '__global__ void say() { printf("hello"); }', *options, "-c")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("__global__ void k(int* x) { *x = __reduce_add_sync(~0u, *x); }", (), "uses 'redux', which needs sm_80"),
        ("__device__ int f(); __global__ void k(int* x) { *x = f(); }", ("-rdc=true",), "relocatable device functions"),
        ("__device__ int f() { return 1; }", ("-rdc=true",), "relocatable device functions"),
        (
            "#include <cub/util_device.cuh>",
            ("-static-global-template-stub=false",),
            "kernels of CUB or Thrust",
        ),
    ],
)
def test_what_would_go_wrong_beside_them_stops_the_build(nvcc, text, options, reason):
    done = nvcc(f"{text}\n{OLD}", "-arch=sm_90", *options, "-cubin")
    assert done.returncode and reason in done.stderr
    assert [finding.id for finding in explain(done.stderr)] == ["warp-intrinsics-beside-newer-code"]


def test_a_build_that_stops_gives_the_reason_and_the_fix(project):
    project.write({"a.cu": "__global__ void k(int* x) { __nanosleep(1); *x = __shfl(*x, 0); }"})
    printed = project.run('load("mixed", ["a.cu"], is_python_module=False)', status=1).stderr
    assert "uses 'nanosleep', which needs sm_70" in printed and "Use `__shfl_sync`" in printed


def test_a_projects_overload_alone_still_asks_for_the_shuffles(project):
    text = "__device__ float2 __shfl(float2 a, int l) { return {__shfl(a.x, l), __shfl(a.y, l)}; }"
    assert NOTE in project.write({"a.cu": text}).run('load("own", ["a.cu"], is_python_module=False)').stderr


@pytest.mark.parametrize(
    "ptx",
    [
        ".target sm_52\nshfl.up.b32 a, b, 1, 0;",
        ".target sm_90\nshfl.sync.up.b32 a, b, 1, 0, -1;\nvote.any.sync.pred p, q, -1;",
        '.target sm_90\n.file 1 "a vote.cu file"\n// shfl.up.b32 a\nmov.b32 %vote.x , 1;',
    ],
)
def test_ptx_that_ptxas_takes_is_left_alone(ptx):
    assert for_pascal(ptx, relocatable=True, private_stubs=False) == ptx
