import json
import re

import pytest
from support import light_module

SOURCE = """
    {opening}
    #include <ATen/ATen.h>
    extern "C" long value() {{ return at::ones({{{size}}}).numel(); }}
"""
BOXING = "#include <ATen/ATen.h>\nstatic c10::IValue boxed(1);"


@pytest.fixture(scope="module")
def builds(new_project):
    """Small projects built one after another with a cache of their own: what each gave, and how it was compiled."""
    project = new_project()
    openings = {
        "first": "",
        "second": "",
        "third": "#include <vector>",
        "own_macros": "#ifdef _WIN32\n#define OWN_API __declspec(dllexport)\n#else\n#define OWN_API\n#endif",
        "configured": "#define C10_NODEPRECATED",
        "asking": "#ifndef C10_LIKELY\n#define BEFORE_TORCH\n#endif",
        "overriding": "",
        "wanting_more": BOXING,
    }
    project.write(
        {f"{name}/m.cpp": SOURCE.format(opening=text, size=size) for size, (name, text) in enumerate(openings.items())}
    )
    project.write({"overriding/include/c10/util/Flags.h": "#include_next <c10/util/Flags.h>\n"})
    done = project.run(
        f"""
        import ctypes, json, sys
        found = {{}}
        for name in {list(openings)}:
            options = dict(extra_include_paths=[f"{{name}}/include"], extra_cflags=[f"-DIN_{{name}}"], is_python_module=False)
            found[name] = ctypes.CDLL(load(name, [f"{{name}}/m.cpp"], verbose=True, **options)).value()
        print(json.dumps(found))
        """,
        FATWOOD_CACHE_DIR=project.folder / "cache",
    )
    lines = re.findall(r"^  (?:slim|plain) .*", done.stderr, re.MULTILINE)
    return json.loads(done.stdout), dict(zip(openings, ("precompiled" in line for line in lines), strict=True))


def test_the_results_are_right_either_way(builds):
    assert list(builds[0].values()) == list(range(8))


def test_a_first_build_makes_none_and_later_projects_share_one(builds):
    assert [builds[1][name] for name in ("first", "second", "third", "own_macros")] == [False, True, True, True]


def test_a_lesser_one_stands_in_for_one_that_is_not_made_yet(builds):
    assert builds[1]["wanting_more"]


def test_files_that_are_too_few_for_their_own_share_a_lesser_one_in_a_first_build(project):
    openings = ["", "", "", BOXING, BOXING, BOXING]
    sources = {
        f"m{size}.cpp": SOURCE.format(opening=text, size=size).replace("value", f"value{size}")
        for size, text in enumerate(openings)
    }
    done = project.write(sources).run(
        f"""
        import ctypes
        library = ctypes.CDLL(load("many", {list(sources)}, verbose=True, is_python_module=False))
        print([library[f"value{{size}}"]() for size in range(6)])
        """,
        FATWOOD_CACHE_DIR=project.folder / "cache",
        MAX_JOBS="1",
    )
    assert done.stdout == "[0, 1, 2, 3, 4, 5]\n"
    assert done.stderr.count("with precompiled headers") >= 5


@pytest.mark.parametrize("name", ["configured", "asking", "overriding"])
def test_none_is_used_where_the_project_changes_what_the_headers_mean(builds, name):
    assert not builds[1][name]


def test_a_new_header_in_place_of_a_precompiled_one_is_noticed(project):
    project.write({"m.cpp": light_module("at::ones({SIZE}).numel()", "#include <ATen/ATen.h>"), "include/other.h": ""})
    done = project.run("""
        import os
        def value(size):
            options = dict(extra_include_paths=["include"], extra_cflags=[f"-DSIZE={size}"])
            return load(f"rivalled{size}", ["m.cpp"], verbose=True, **options).value()
        print(value(1), value(2))
        os.makedirs("include/c10/util")
        open("include/c10/util/Flags.h", "w").write("#include_next <c10/util/Flags.h>\\n#undef SIZE\\n#define SIZE 7\\n")
        print(value(2))
    """)
    assert "with precompiled headers" in re.findall(r"^  slim .*", done.stderr, re.MULTILINE)[1]
    assert done.stdout == "1 2\n7\n", done.stderr


BINDINGS = """
    #include <torch/extension.h>
    #include <pybind11/functional.h>
    #include "step.h"
    enum class Colour { red, green };
    struct Counter { int count; virtual ~Counter() = default; };
    struct Refusal : std::runtime_error { using std::runtime_error::runtime_error; };
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
      py::enum_<Colour>(m, "Colour", py::module_local()).value("red", Colour::red).value("green", Colour::green);
      py::class_<Counter>(m, "Counter", py::module_local()).def(py::init<>()).def_readwrite("count", &Counter::count);
      py::register_local_exception<Refusal>(m, "Refusal");
      m.def("refuse", [] { throw Refusal("no"); });
      m.def("apply", [](std::function<int(int)> f, torch::Tensor x) { return f(x.numel()) + STEP; }, py::arg("f"), py::arg("x"));
    }
"""


def test_modules_share_pybind11s_compiled_functions_and_keep_their_own_state(project):
    done = project.write({"m.cpp": BINDINGS}).run(
        """
        for step in (1, 2, 3):
            open("step.h", "w").write(f"#define STEP {step}")
            m = load(f"bound{step}", ["m.cpp"], verbose=True)
            counter = m.Counter()
            counter.count = step
            try:
                m.refuse()
            except m.Refusal as error:
                print(m.apply(x=torch.ones(5), f=lambda n: 2 * n), counter.count, m.Colour(1), error)
        assert b"definitions.cpp" in open(m.__file__, "rb").read()
        """
    )
    assert done.stdout.splitlines() == [f"{10 + step} {step} Colour.green no" for step in (1, 2, 3)]
    assert "with precompiled headers" in re.findall(r"^  slim .*", done.stderr, re.MULTILINE)[-1]


OPERATORS = """
    #include <torch/script.h>
    #include "step.h"
    using Numbers = c10::Dict<std::string, int64_t>;
    static std::string describe(const at::Tensor& x, const Numbers& numbers, std::vector<double> more) {
      auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::create(c10::FloatType::get()));
      future->markCompleted(more);
      c10::IValue packed = c10::ivalue::Tuple::create(x.numel() + STEP, numbers.at("a"), future->value());
      return c10::str(packed, " ", packed.type()->annotation_str(), " ", c10::QualifiedName("a.b").name());
    }
    static int64_t whole(const at::Tensor& x) { return c10::IValue(x).toInt(); }
    #define LIBRARY(name, m) TORCH_LIBRARY(name, m)
    LIBRARY(TORCH_EXTENSION_NAME, m) { m.def("describe", describe); }
    static auto registered = torch::RegisterOperators().op(C10_STRINGIZE(TORCH_EXTENSION_NAME) "::whole", whole);
"""


def test_operators_take_from_torchs_compiled_functions_only_those_that_they_use(project):
    done = project.write({"m.cpp": OPERATORS}).run(
        """
        for step in (1, 2):
            open("step.h", "w").write(f"#define STEP {step}")
            path = load(f"registered{step}", ["m.cpp"], verbose=True, is_python_module=False)
            operators = getattr(torch.ops, f"registered{step}")
            print(operators.describe(torch.ones(5), {"a": 3}, [0.5]))
            try:
                operators.whole(torch.ones(1))
            except RuntimeError as error:
                print("expected int" in str(error), b"crow_indices" in open(path, "rb").read())
        assert b"definitions.cpp" in open(path, "rb").read()
        """
    )
    described = [f"({5 + step}, 3, [0.5]) Tuple[int, int, List[float]] b" for step in (1, 2)]
    assert done.stdout.splitlines() == [described[0], "True False", described[1], "True False"]
    assert "with precompiled headers" in re.findall(r"^  (?:slim|plain) .*", done.stderr, re.MULTILINE)[-1]


def test_the_host_half_of_a_repaired_file_takes_one_too(project):
    kernel = """
        #include <ATen/ATen.h>
        __global__ void k() {}
        extern "C" int size() { AT_CHECK(true, "stale"); return at::ones({SIZE}).numel(); }
    """
    done = project.write({"k.cu": kernel}).run(
        """
        import ctypes
        for size in (1, 2):
            path = load(f"repaired{size}", ["k.cu"], extra_cuda_cflags=[f"-DSIZE={size}"], is_python_module=False, verbose=True)
            print(ctypes.CDLL(path).size())
        """
    )
    assert done.stdout == "1\n2\n"
    assert "AT_CHECK" in done.stderr
    assert "with precompiled headers" in re.findall(r"^  split .*", done.stderr, re.MULTILINE)[-1]
