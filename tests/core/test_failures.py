import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, light_module

ATTEMPTS = """
    import json, os
    errors = {}

    def attempt(case, *sources, variables={}, **options):
        before = dict(os.environ)
        os.environ.update(variables)
        try:
            errors[case] = load("broken", list(sources), **options).value()
        except (RuntimeError, ImportError) as error:
            errors[case] = str(error)
        os.environ.clear()
        os.environ.update(before)

    attempt("typo", "typo.cpp")
    open("typo.cpp", "w").write(open("good.cpp").read())
    attempt("retry", "typo.cpp")
    attempt("kernel", "good.cpp", "kernel.cu")
    attempt("bytes", "bytes.cpp")
    attempt("library", "good.cpp", extra_ldflags=["-lnonesuch"])
    attempt("undefined", "undefined.cpp")
    attempt("missing", "gone.cpp")
    attempt("none")
    attempt("string", "good.cpp", extra_cflags="-O2")
    attempt("setting", "good.cpp", variables={"FATWOOD_FAST": "maybe"})
    attempt("list", "good.cpp", "kernel.cu", variables={"TORCH_CUDA_ARCH_LIST": "fast"})
    attempt("unrepaired", "good.cpp", "fine.cu", extra_cuda_cflags=["-arch=sm_35"], variables={"FATWOOD_REPAIR": "0"})
    print(json.dumps(errors))
"""


@pytest.fixture(scope="module")
def attempts(new_project):
    project = new_project().write(
        {
            "good.cpp": light_module(1),
            "typo.cpp": "int f() {\n  int unused;\n  return nonesuch;\n}\n",
            "kernel.cu": "\n__global__ void k(int* p) { *p = threadIdx.w; }\n",
            "fine.cu": "__global__ void k() {}\n",
            "bytes.cpp": b"#error \xd6\xd0\xce\xc4 here\n",
            "undefined.cpp": light_module("nowhere()", "int nowhere();"),
        }
    )
    return project.run(ATTEMPTS)


@pytest.fixture(scope="module")
def errors(attempts):
    return json.loads(attempts.stdout)


@pytest.mark.parametrize(
    ("case", "place"),
    [
        ("typo", "typo.cpp:3:10: error: ‘nonesuch’"),
        ("kernel", "kernel.cu(2): error"),
        ("bytes", "bytes.cpp:1:2: error"),
        ("library", "-lnonesuch"),
    ],
)
def test_the_first_error_is_shown_and_the_log_is_kept(errors, case, place):
    text = errors[case]
    assert text.startswith("Error building extension 'broken'")
    assert place in text
    ending = text.splitlines()[-10:]
    assert [line.split()[0] for line in ending if re.match(r"\s*(cause|fix|full log:) ", line)] == [
        "cause",
        "fix",
        "full",
    ]
    assert place in Path(ending[-1].removeprefix("full log: ")).read_text()


def test_a_failed_build_can_be_retried_in_the_same_process(errors):
    assert errors["retry"] == 1


def test_a_failed_import_names_the_missing_function(errors):
    assert "nowhere()" in errors["undefined"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("missing", "gone.cpp does not exist."),
        ("none", "it has no source files."),
        ("string", "extra_cflags must be a list of strings"),
        ("setting", "FATWOOD_FAST is set to 'maybe', but it must be 1 or 0."),
        ("list", "TORCH_CUDA_ARCH_LIST holds 'fast'"),
    ],
)
def test_a_mistake_gets_one_sentence(errors, case, words):
    assert words in errors[case]
    assert "\n" not in errors[case]


def test_with_repairs_off_the_fault_is_only_explained(attempts, errors):
    assert "compute_35" in errors["unrepaired"] or "sm_35" in errors["unrepaired"]
    assert re.search(r"left +sm_35 dropped", attempts.stderr)


def test_the_traceback_shows_none_of_the_engine(project):
    stderr = project.run("load('m', ['gone.cpp'])", status=1).stderr
    assert "fatwood.BuildError: Error building extension 'm'" in stderr.splitlines()[-1]
    assert "fatwood/build" not in stderr


def test_no_compiler_is_said_plainly(project, tmp_path):
    project.write({"good.cpp": light_module(1)})
    variables = {"PATH": tmp_path, "FATWOOD_TOOLCHAIN_SEARCH": 0, "FATWOOD_OFFLINE": 1, "FATWOOD_CACHE_DIR": tmp_path}
    error = project.run("load('m', ['good.cpp'])", status=1, **variables).stderr.partition("BuildError: ")[2]
    assert "compiler" in error
    assert "FATWOOD_OFFLINE" in error


def test_no_torch_is_said_plainly():
    script = f"import sys; sys.path.append({str(REPOSITORY / 'src')!r}); from fatwood import load"
    done = subprocess.run([sys.executable, "-I", "-S", "-c", script], capture_output=True, text=True, check=False)
    assert "which has none: install torch first" in done.stderr.splitlines()[-1]
