"""Checks released binaries, each against a torch that it was or wasn't built for."""

import subprocess
import sys

import pytest

from fatwood.binary.fatbin import device_code
from fatwood.binary.symbols import demangle

pytestmark = pytest.mark.network
WINDOWS, LINUX = "x86_64-pc-windows-msvc", "x86_64-manylinux_2_28"


@pytest.fixture(scope="module")
def unpack(tmp_path_factory):
    def run(requirement, platform):
        folder = tmp_path_factory.getbasetemp() / f"{requirement}-{platform}"
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
        if not folder.exists():
            choice = ["--python-version", "3.11", "--python-platform", platform]
            subprocess.run([*install, *choice, "--target", folder, requirement], check=True)
        return folder / requirement.partition("=")[0]

    return run


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def test_a_pyd_for_this_torch_is_fine(unpack, fatwood_inspect):
    torch = unpack("torch==2.9.0", WINDOWS)
    status, report = fatwood_inspect(unpack("torchvision==0.24.0", WINDOWS) / "_C.pyd", "--torch", torch)
    assert (status, report["findings"], report["not_checked"], report["device_code"]) == (0, [], [], [])


def test_a_pyd_for_another_torch_has_its_missing_function_named(unpack, fatwood_inspect):
    torch = unpack("torch==2.9.0", WINDOWS)
    status, report = fatwood_inspect(unpack("torchvision==0.15.2", WINDOWS) / "_C.pyd", "--torch", torch)
    assert (status, ids(report)) == (1, ["dll-wrong-torch"])
    assert "2.9.0" in report["findings"][0]["cause"]
    assert any("torch::autograd::VariableInfo::VariableInfo(" in symbol for symbol in report["missing_symbols"])


def test_a_pyd_with_no_torch_to_compare_says_what_went_unchecked(unpack, fatwood_inspect):
    status, report = fatwood_inspect(unpack("torchvision==0.15.2", WINDOWS) / "_C.pyd")
    assert (status, report["format"], report["not_checked"]) == (0, "PE", ["c10.dll", "torch_cpu.dll"])


@pytest.mark.parametrize(
    ("name", "instead", "expected"),
    [(b"torch_cpu.dll", b"c10_cuda.dll", "cpu-only-torch"), (b"MSVCP140.dll", b"nvrtc_11.dll", "dll-wrong-torch")],
)
def test_a_pyd_that_needs_cuda_has_the_missing_dll_named(unpack, fatwood_inspect, tmp_path, name, instead, expected):
    """The released Windows wheels are all CPU builds, so one import's name is changed in a copy."""
    original = (unpack("torchvision==0.24.0", WINDOWS) / "_C.pyd").read_bytes()
    (tmp_path / "_C.pyd").write_bytes(original.replace(name, instead.ljust(len(name), b"\0")))
    _, report = fatwood_inspect(tmp_path / "_C.pyd", "--torch", unpack("torch==2.9.0", WINDOWS))
    assert (ids(report), report["missing_libraries"]) == ([expected], [instead.decode()])


@pytest.mark.parametrize("length", [2, 100, 600, 5000, 200_000])
def test_a_pyd_cut_short_is_refused(unpack, fatwood_inspect, tmp_path, length):
    (tmp_path / "_C.pyd").write_bytes((unpack("torchvision==0.24.0", WINDOWS) / "_C.pyd").read_bytes()[:length])
    status, error = fatwood_inspect(tmp_path / "_C.pyd")
    assert status == 2
    assert "damaged" in error


@pytest.mark.parametrize(
    ("release", "meaning"),
    [
        ("0.15.2", "_GLIBCXX_USE_CXX11_ABI is 0 in the module and 1 in torch"),
        ("0.23.0", "the torch version that differs"),
    ],
)
def test_a_so_for_another_torch_agrees_with_the_real_loader(unpack, fatwood_inspect, installed_torch, release, meaning):
    library = unpack(f"torchvision=={release}", LINUX) / "_C.so"
    status, report = fatwood_inspect(library, "--torch", installed_torch)
    assert status == 1
    assert meaning in next(one["cause"] for one in report["findings"] if one["id"] == "undefined-symbol-torch-abi")
    loader = subprocess.run(
        ["ldd", "-r", library],
        env={"LD_LIBRARY_PATH": f"{installed_torch}/lib"},
        capture_output=True,
        text=True,
        check=False,
    )
    lines = (loader.stdout + loader.stderr).splitlines()
    theirs = {line.split()[2] for line in lines if line.startswith("undefined symbol: _Z") and str(library) in line}
    assert set(report["missing_symbols"]) == set(map(demangle, theirs))
    assert ("built-for-other-cuda-runtime" in ids(report)) == any("libcudart" in x and "not found" in x for x in lines)


def test_the_architectures_of_a_released_wheel(unpack):
    expected = ("sm_35", "sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "compute_50")
    assert device_code(unpack("torchvision==0.15.2", LINUX) / "_C.so") == expected
