"""Which GPUs run which device code. The `f` rows are the CUDA Programming Guide's "Family-Specific Compatibility"."""

import pytest

from fatwood.model import archs
from fatwood.model.target import parse_version

GPUS = "7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.1 10.3 10.7 11.0 12.0 12.1"
RUNS_ON = {
    # Machine code runs on the same and later minor versions.
    "sm_70": "7.0 7.2 7.5",
    "sm_75": "7.5",
    "sm_80": "8.0 8.6 8.7 8.9",
    "sm_86": "8.6 8.7 8.9",
    "sm_90": "9.0",
    "sm_100": "10.0 10.3 10.7",
    "sm_120": "12.0 12.1",
    "lto_86": "8.6 8.7 8.9",
    # Machine code for a Tegra GPU runs on no other.
    "sm_72": "7.2",
    "sm_87": "8.7",
    "sm_101": "10.1",
    "sm_110": "11.0",
    # PTX runs on every later GPU.
    "compute_70": GPUS,
    "compute_87": "8.7 8.9 9.0 10.0 10.1 10.3 10.7 11.0 12.0 12.1",
    "compute_103": "10.3 10.7 11.0 12.0 12.1",
    # Architecture-specific code runs on one GPU, even as PTX.
    "sm_90a": "9.0",
    "compute_90a": "9.0",
    "sm_100a": "10.0",
    "compute_100a": "10.0",
    "sm_120a": "12.0",
    # Family-specific code stays within its family, even as PTX.
    "sm_100f": "10.0 10.3 10.7",
    "compute_100f": "10.0 10.3 10.7",
    "compute_103f": "10.3 10.7",
    "compute_107f": "10.7",
    "compute_110f": "11.0",
    "compute_120f": "12.0 12.1",
    "compute_121f": "12.1",
}


@pytest.mark.parametrize(("name", "expected"), RUNS_ON.items())
def test_the_gpus_that_an_architecture_runs_on(name, expected):
    (arch,) = archs.named(name)
    assert [gpu for gpu in GPUS.split() if arch.runs_on(parse_version(gpu))] == expected.split()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("", [(8, 6), (10, 0), (10, 3)]),
        ("sm_80 sm_100a", [(10, 3)]),
        ("sm_90a compute_90a", [(8, 6), (10, 0), (10, 3)]),
        ("sm_90 compute_90", [(8, 6)]),
        ("sm_86 sm_100f", []),
    ],
)
def test_a_gpu_is_uncovered_if_no_architecture_runs_on_it(names, expected):
    assert archs.uncovered(archs.named(names), [(8, 6), (10, 0), (10, 3)]) == expected


@pytest.mark.parametrize(
    ("gpu", "numbers", "expected"),
    [
        ((8, 9), (80, 86, 87), "sm_86"),
        ((8, 7), (80, 86, 87), "sm_87"),
        ((10, 3), (90, 100, 101, 120), "sm_100"),
        ((9, 0), (80, 86), "compute_86"),
        ((6, 1), (75, 80), "None"),
    ],
)
def test_the_best_code_for_a_gpu_runs_on_it(gpu, numbers, expected):
    assert str(archs.best_for(gpu, numbers)) == expected
