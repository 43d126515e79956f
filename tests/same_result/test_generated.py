"""A few seeds of the generator. `tools/differential.py` makes the long run."""

import re
import sys

import pytest
from support import REPOSITORY


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "tools")
    from generator import program

    return program


def test_generated_programs_give_the_same_results_both_ways(project):
    tool = REPOSITORY / "tools/differential.py"
    options = ["--seed", 0, "--programs", 12, "--jobs", 1, "--no-isolate", "--folder", "kept"]
    report = project.command(sys.executable, tool, *options).stdout
    assert "programs: 12 of 12" in report
    assert "failures: none" in report
    assert re.search(r"^files: .*\.cu split", report, re.MULTILINE), report


def test_a_seed_always_gives_the_same_program(generator):
    first, again, other = (generator.files_of([generator.generate(seed)]) for seed in (5, 5, 6))
    assert first == again != other


def test_the_long_run_has_every_fragment(generator):
    used = {name for seed in range(1000) for name in generator.generate(seed).fragments}
    assert {fragment.name for family in generator.FAMILIES.values() for fragment in family} == used


RUNTIME_ON_THE_HOST = """
    #include <stdlib.h>
    #include <string.h>
    static int last;
    int cudaMalloc(void** out, size_t size) { *out = malloc(size); return 0; }
    int cudaFree(void* out) { free(out); return 0; }
    int cudaMemset(void* out, int value, size_t size) { memset(out, value, size); return 0; }
    int cudaMemcpy(void* to, void* from, size_t size, int kind) { memcpy(to, from, size); return kind != 2; }
    int cudaDeviceSynchronize(void) { return 0; }
    int cudaGetLastError(void) { return last; }
    void first(double* out) { out[0] = 1.5; out[31] = 2; }
    void second(double* out) { out[1] = 3; }
    void fails(double* out) { last = 98; }
    void crashes(double* out) { abort(); }
"""


@pytest.mark.usefixtures("generator")
def test_device_probes_report_values_errors_and_crashes(project):
    from generator.server import Server

    project.write({"runtime.c": RUNTIME_ON_THE_HOST}).command(
        "gcc", "-shared", "-fPIC", "runtime.c", "-o", "runtime.so"
    )
    server = Server("probe_device.py", project.environment, timeout=60)
    rounds = (["first", "second"], ["fails"], ["crashes"], ["second"])
    answers = [server.ask(path=str(project.folder / "runtime.so"), probes=probes) for probes in rounds]
    server.stop()
    assert answers == [
        {"lines": ["first = {0: 1.5, 31: 2.0}", "second = {1: 3.0}"]},
        {"error": "fails: cudaGetLastError gave CUDA error 98"},
        {"error": "the process ended with status -6"},
        {"lines": ["second = {1: 3.0}"]},
    ]
