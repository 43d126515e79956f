"""What the rules decide, where no compiler is needed to see it."""

import subprocess
import sys

import pytest
from support import REPOSITORY

from fatwood.errors import FatwoodError

TORCH = "#include <torch/extension.h>\n"
GITMODULES = '[submodule "glm"]\r\n\tpath = third_party/glm\r\n\turl = https://example.org/glm.git\r\n'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("auto t = xs[i + 1].type().zeros({2});", "auto t = at::zeros({2}, xs[i + 1].options());"),
        ("auto t = at::CPU(at::kInt).tensor();", "auto t = at::empty({0}, at::CPU(at::kInt));"),
        ("return a.b().type().tensorFromBlob(p, {2});", "return at::from_blob(p, {2}, a.b().options());"),
        ("auto t = x.toType(at::CUDA(at::kInt));", "auto t = x.to(at::CUDA(at::kInt));"),
        ("auto p = c10::guts::make_unique<int>(1);", "auto p = std::make_unique<int>(1);"),
        (
            "cudaDeviceProp* p; f(2 * p->computeMode);",
            "cudaDeviceProp* p; f(2 * cuda_compat_attribute(p, cudaDevAttrComputeMode));",
        ),
        (
            'using namespace at;\nTensor silu(Tensor x, int n);\nvoid f() { m.def("silu", &silu); }',
            'using namespace at;\nTensor silu(Tensor x, int n);\nvoid f() { m.def("silu", &::silu); }',
        ),
    ],
)
def test_other_spellings(repair, old, new):
    assert repair(TORCH + old)[1] == TORCH + new


def test_only_what_is_used_is_supplied(repair):
    unit = repair("#include <THC/THC.h>\nint blocks = THCCeilDiv(5, 2);")[2]
    assert [piece for piece in unit.prelude if "#include" in piece] == ["#include <c10/macros/Macros.h>"]
    assert "ATen/" not in unit.headers["THC/THC.h"]


@pytest.mark.parametrize(
    ("header", "standard"), [("cooperative_groups.h", 17), ("curand_kernel.h", 17), ("cuda_fp16.h", 14), ("vector", 14)]
)
def test_the_standard_is_raised_for_what_leads_to_libcudacxx(repair, header, standard):
    assert repair(f"#include <{header}>", flags=("-std=c++14",))[2].flags == (f"-std=c++{standard}",)


def test_thc_by_its_bare_names(repair):
    headers = repair('#include "THC.h"\n#include "THCAtomics.cuh"')[2].headers
    assert "cuda_runtime.h" in headers["THC.h"] and headers["THCAtomics.cuh"] == "#include <ATen/cuda/Atomic.cuh>\n"


def test_a_flag_turns_a_branch_on(repair):
    assert repair("#ifdef WITH_CUDA\n#include <THC/THC.h>\n#endif", flags=("-DWITH_CUDA",))[0]


def test_a_version_whose_header_is_not_included_decides_nothing(repair):
    assert repair("#if CUDA_VERSION < 9000\nvoid f() { cudaThreadSynchronize(); }\n#endif")[0]


def test_an_include_is_found_before_the_compile(repair):
    unit = repair("#include <thrust/sort.h>\nvoid f(int* p) { thrust::unique(p, p + 1); }")[2]
    assert unit.prelude == ("#include <thrust/unique.h>",)


def test_code_on_th_tensors_is_explained(repair):
    with pytest.raises(FatwoodError, match=r"(?s)a\.cu:2 calls THCudaTensor_data.*fix: port"):
        repair("#include <THC/THC.h>\nfloat* f(THCudaTensor* t) { return THCudaTensor_data(0, t); }")


@pytest.mark.parametrize(
    ("checkout", "command"),
    [
        ({"project/.git/HEAD": ""}, "submodule update --init --recursive"),
        ({}, "git clone --recursive -- https://example"),
    ],
)
def test_a_missing_submodule_is_named_with_its_command(repair, checkout, command):
    beside = {"project/.gitmodules": GITMODULES, **checkout}
    with pytest.raises(FatwoodError, match=rf"(?s)includes glm/absent\.hpp.*third_party/glm was never.*{command}"):
        repair(
            "#include <stdio.h>\n#include <glm/absent.hpp>", flags=("-I$ROOT/project/third_party/glm",), beside=beside
        )


def test_a_submodule_that_may_not_be_needed_stops_nothing(repair):
    source = "#include <vector>\n#ifdef GLM_WANTED\n#include <glm/absent.hpp>\n#endif"
    assert (
        repair(source, flags=("-I$ROOT/project/third_party/glm",), beside={"project/.gitmodules": GITMODULES})[0] == []
    )


def test_the_page_is_current():
    page = subprocess.run(
        [sys.executable, REPOSITORY / "tools" / "repairs_page.py", "-"], capture_output=True, check=True
    )
    assert page.stdout == (REPOSITORY / "docs" / "repairs.md").read_bytes(), "run tools/repairs_page.py"


def test_a_helper_that_torch_now_has_is_renamed(repair):
    helper = "template <class T> __device__ T {}(T x, int lane, int width = 32, unsigned mask = 0);"
    header = "#include <THC/THCDeviceUtils.cuh>\n"
    assert repair(header + helper.format("WARP_SHFL_XOR"))[1] == header + helper.format("own_WARP_SHFL_XOR")
