"""What a checked build is compared with, and that only a library which passed is stored and delivered."""

import json
import sys

import pytest

# With a fault planted, every build but the reference is compiled with -DPLANTED, as a wrong shortcut would do.
SCRIPT = """
import contextlib, ctypes, io, json, os, pathlib
import fatwood
from fatwood.build import batch
from fatwood.model.flags.options import Flags

configure, planted_in = batch.configure, None

def sabotaged(job, *rest):
    from dataclasses import replace
    if planted_in and getattr(job, planted_in):
        job.request = replace(job.request, cxx_flags=job.request.cxx_flags + Flags(["-DPLANTED"]))
    return configure(job, *rest)

batch.configure = sabotaged
report = {}

def build(label, name, check, fault=None):
    global planted_in
    planted_in, os.environ["FATWOOD_CHECK"], notices = fault, str(int(check)), io.StringIO()
    with contextlib.redirect_stderr(notices):
        try:
            path = fatwood.load(name, [name + ".cpp"], is_python_module=False, verbose=True)
            copy = pathlib.Path(label + ".so").absolute()
            copy.write_bytes(pathlib.Path(path).read_bytes())
            outcome = ctypes.CDLL(str(copy)).probe()
        except RuntimeError as error:
            outcome = str(error)
    delivered = list(pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"]).rglob(f"*{name}*.so"))
    report[label] = {"outcome": outcome, "notices": notices.getvalue(), "delivered": bool(delivered)}

build("failed", "first", check=True, fault="fast")
build("after_failed", "first", check=False)
build("unchecked", "second", check=False, fault="fast")
build("cached", "second", check=True)
build("after_cached", "second", check=False)
build("passed", "third", check=True)
build("after_passed", "third", check=False)
build("wrong_repair", "supplied", check=True, fault="repair")
build("needs_repair", "old", check=True)
build("run_time_repair", "no_return", check=True)
print(json.dumps(report))
"""
PROBE = 'extern "C" int probe() {\n#ifdef PLANTED\nreturn 2;\n#else\nreturn 1;\n#endif\n}\n'
DIFFERENCE = "the host code of probe differs: only the fast build uses 0x2; only the plain build uses 0x1"


@pytest.fixture(scope="module")
def report(new_project):
    files = {f"{name}.cpp": f"// {name}\n{PROBE}" for name in ("first", "second", "third")}
    # Only the planted fault makes this file ask for a repair.
    files["supplied.cpp"] = "#ifdef PLANTED\nvoid f() throw(int) {}\n#else\nvoid f() {}\n#endif\n" + PROBE
    files["old.cpp"] = "void f() throw(int) {}\n" + PROBE
    files["no_return.cpp"] = "int forgets() {}\n" + PROBE
    project = new_project().write(files)
    return json.loads(project.command(sys.executable, "-c", SCRIPT, FATWOOD_CACHE_DIR=project.folder / "cache").stdout)


def test_a_failed_check_delivers_and_stores_nothing(report):
    assert DIFFERENCE in report["failed"]["outcome"]
    assert not report["failed"]["delivered"]
    assert report["after_failed"]["outcome"] == 1


def test_a_cached_library_is_checked_and_removed_if_it_fails(report):
    assert report["unchecked"]["outcome"] == 2
    assert DIFFERENCE in report["cached"]["outcome"]
    assert report["after_cached"]["outcome"] == 1


def test_a_library_that_passed_serves_a_later_run(report):
    assert report["passed"]["outcome"] == report["after_passed"]["outcome"] == 1
    assert "checked third: the fast and the plain build don't differ" in report["passed"]["notices"]
    assert "third comes from the cache" in report["after_passed"]["notices"]


def test_the_reference_is_the_code_as_written(report):
    assert DIFFERENCE in report["wrong_repair"]["outcome"]
    assert "FATWOOD_REPAIR=0" in report["wrong_repair"]["outcome"]


@pytest.mark.parametrize(
    ("label", "reason"),
    [("needs_repair", "it doesn't build without them"), ("run_time_repair", "one of them changes what it does")],
)
def test_the_reference_keeps_the_repairs_that_it_needs(report, label, reason):
    assert report[label]["outcome"] == 1
    assert f"keeps its repairs, since {reason}" in report[label]["notices"]
    assert "don't differ" in report[label]["notices"]
