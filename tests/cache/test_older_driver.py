"""Two machines with the same GPU and different drivers share a cache. The GPU and the drivers are only claimed."""

import shutil
from dataclasses import replace

import pytest
from cache.rig import Checkout, returning


@pytest.mark.compiler
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs an nvcc on PATH")
def test_a_library_with_only_ptx_for_the_gpu_is_built_again_beside_an_older_driver(tmp_path, monkeypatch):
    monkeypatch.setenv("FATWOOD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5+PTX")
    checkout = Checkout(tmp_path / "p", {"k.cu": returning(1, "__global__ void kernel() {}")}, ["k.cu"])
    if not checkout.target.torch.cuda:
        pytest.skip("this torch has no CUDA")

    def build(driver):
        checkout.target = replace(checkout.target, gpus=((8, 6),), driver=driver)
        built = checkout.build()
        return "sm_86" in built.report.architectures, built.hit

    assert [build(driver) for driver in ((99, 0), (11, 1), (11, 1))] == [(False, False), (True, False), (True, True)]
