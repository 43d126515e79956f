"""Tests when a repair is made, how it is remembered, and what a source that still fails says. One process builds all."""

import json
import subprocess
import sys

import pytest
from support import REPOSITORY

GITMODULES = '[submodule "glm"]\r\n\tpath = third_party/glm\r\n\turl = https://example.org/glm.git\r\n'
BUMPED = '#include "kind.h"\nextern "C" int probe() { kind x = 1; x++; return x; }\n'
FILES = {
    "low.cpp": '#include <torch/headeronly/util/Half.h>\nextern "C" int probe() { return __cplusplus / 100; }',
    "lower.cpp": '#include <c10/util/Optional.h>\nc10::optional<int> x;\nextern "C" int probe() { return __cplusplus / 100; }',
    "tested.cpp": """
        #include <c10/util/Exception.h>
        #ifdef AT_CHECK
        #define VALUE 1
        #else
        #define VALUE 2
        #endif
        extern "C" int probe() { AT_CHECK(true, "a"); AT_CHECK(true, "b"); return VALUE; }
    """,
    "abi.cpp": '#include <c10/core/Device.h>\nextern "C" int probe() { return c10::Device("cpu").str().size(); }',
    "own_abi.cpp": '#include <c10/macros/Macros.h>\n#include <string>\nextern "C" int probe() { return sizeof(std::string); }',
    "bare.cpp": '#include "TH.h"\nextern "C" int probe() { return THCCeilDiv(5, 2) + (FLT_MAX > 0); }',
    "state.cpp": """
        #include <ATen/Context.h>
        #include <TH/TH.h>
        extern "C" int probe() { if (false) { THCState* state = at::globalContext().lazyInitCUDA(); } return 6; }
    """,
    "includes.cpp": 'extern "C" int probe() { return std::array<std::uint8_t, 1>{4}[0] + (FLT_MAX > 0); }',
    "keyword.cpp": 'int concept_ = 2;\nextern "C" int probe() { int concept = 1; return concept + 10 * concept_; }',
    "typo.cpp": "#include <TH/TH.h>\nint f() { bool b = false; b++; return b; }\nint g() { return misspelt; }",
    "ours.cpp": "struct Bits { bool on : 1; };\nint f(Bits bits) {\n  bits.on++;\n  return bits.on;\n}",
    "tensors.cpp": "#include <TH/TH.h>\nfloat* f(THFloatTensor* t) { return THFloatTensor_data(t); }",
    "left.cpp": "int f() { bool b = false; b++; return b; }",
    "module.cpp": "#include <glm/absent.hpp>",
    "optional.cpp": '#ifdef WANTED\n#include <glm/absent.hpp>\n#endif\nextern "C" int probe() { return 1; }',
    ".gitmodules": GITMODULES,
    "counted.cpp": BUMPED,
    "kind.h": "typedef bool kind;",
    "first.cpp": "int first;",
    "second.cpp": "int second;",
    "user.cpp": 'extern THCState* state;\nextern "C" int probe() { return state ? 1 : 2; }',
    "owner.cpp": "struct THCState;\nTHCState* state = (THCState*)8;",
}
SCRIPT = """
import contextlib, ctypes, io, json, os, shutil
from fatwood.build.repairer import Repairer

results, failures = {}, []
repair = Repairer.after_failure
Repairer.after_failure = lambda self, unit, failure: (failures.append(failure), repair(self, unit, failure))[1]

def attempt(name, *flags, sources=None):
    del failures[:]
    with contextlib.redirect_stderr(io.StringIO()) as shown:
        try:
            sources = sources or [name + ".cpp"]
            path = load(sources[0][:-4], sources, extra_cflags=list(flags), is_python_module=False)
            value = ctypes.CDLL(shutil.copy(path, os.path.abspath(name + ".so"))).probe()
        except RuntimeError as error:
            value = str(error)
    results[name] = {"value": value, "shown": shown.getvalue(), "failures": len(failures)}

attempt("low", "-std=c++17")
attempt("lower", "-std=c++11")
for name in ("abi", "own_abi"):
    attempt(name, "-D_GLIBCXX_USE_CXX11_ABI=0")
for name in ("tested", "bare", "state", "includes", "keyword", "typo", "ours", "tensors", "module", "optional"):
    attempt(name, "-I" + os.path.abspath("third_party/glm"))
attempt("first", sources=["counted.cpp", "first.cpp"])
attempt("second", sources=["counted.cpp", "second.cpp"])
with open("kind.h", "w") as header:
    header.write("typedef int kind;")
attempt("edited", sources=["counted.cpp", "second.cpp"])
attempt("owned", sources=["user.cpp", "owner.cpp"])
attempt("unowned", sources=["user.cpp", "first.cpp"])
os.environ["FATWOOD_REPAIR"] = "0"
attempt("left")
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def results(new_project):
    return json.loads(new_project().write(FILES).run(SCRIPT).stdout)


@pytest.mark.parametrize(
    ("name", "value", "note"),
    [
        ("low", 2017, None),
        ("lower", 2017, "-std=c++11 raised to c++17"),
        ("abi", 3, "ABI=0 changed to 1"),
        ("own_abi", 8, None),
        ("tested", 2, "AT_CHECK is now TORCH_CHECK, 2 places"),
        ("bare", 4, "<TH.h> is supplied"),
        ("state", 6, "what it uses of TH and THC"),
        ("includes", 5, "<array> included, for std::array"),
        ("keyword", 21, "now a keyword"),
        ("optional", 1, None),
    ],
)
def test_a_repair_is_made_only_where_it_is_asked_for(results, name, value, note):
    assert results[name]["value"] == value
    assert note in results[name]["shown"] if note else "repaired" not in results[name]["shown"]


def test_few_compiles_fail(results):
    assert [results[name]["failures"] for name in ("tested", "bare", "state", "includes")] == [0, 1, 1, 1]


def test_a_verdict_is_paid_for_once_and_ends_with_its_text(results):
    runs = [results[name] for name in ("first", "second", "edited")]
    assert [(run["value"], run["failures"], "repaired" in run["shown"]) for run in runs] == [
        (1, 1, True),
        (1, 0, True),
        (2, 0, False),
    ]


def test_a_verdict_that_rests_on_another_source_ends_with_it(results):
    assert [results[name]["value"] for name in ("owned", "unowned")] == [1, 2]


def test_a_failure_shows_the_error_that_no_repair_cured(results):
    message = results["typo"]["value"]
    assert "typo.cpp:3" in message and "misspelt" in message
    assert "TH.h" not in message and "operator++" not in message


def test_a_repair_that_fails_is_not_blamed_on_the_project(results):
    message = results["ours"]["value"]
    assert "ours.cpp:3" in message and "operator++" in message and "fatwood tried a repair" in message
    assert "compat_" not in message


def test_code_on_th_tensors_is_explained(results):
    assert "tensors.cpp:2 calls THFloatTensor_data" in results["tensors"]["value"]


def test_a_missing_submodule_is_named_with_its_command(results):
    message = results["module"]["value"]
    assert "third_party/glm was never fetched" in message and "git clone --recursive -- https://example" in message


def test_a_repair_that_is_turned_off_is_shown_and_not_made(results):
    assert "operator++" in results["left"]["value"]
    assert "left      left.cpp: ++ on a bool" in results["left"]["shown"]


def test_the_page_is_current():
    page = subprocess.run(
        [sys.executable, REPOSITORY / "tools" / "repairs_page.py", "-"], capture_output=True, check=True
    )
    assert page.stdout == (REPOSITORY / "docs" / "repairs.md").read_bytes(), "run tools/repairs_page.py"
