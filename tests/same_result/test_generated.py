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
