"""Tests the edits that make code from Linux build with MSVC. No compiler is run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fatwood.cxx.edits import edited
from fatwood.cxx.source_file import SourceFile
from fatwood.model.flags.options import Flags
from fatwood.repair.windows import gcc_flags, names, strictness, wide_long


def source(text, path="/project/a.cu"):
    return SourceFile(path, text)


def widened(text):
    return edited(text, wide_long.widen(source(text)))


@pytest.mark.parametrize(
    "text",
    [
        "t.data_ptr<long>()",
        "t.data< long int >()",
        "t.item<long>()",
        "t.packed_accessor32<long, 2, torch::RestrictPtrTraits>()",
        "typedef long index_t; t.data_ptr<index_t>()",
        "using Index = long; t.accessor<const Index, 1>()",
        "#define IDX long\nt.data_ptr<IDX>()",
        "f((long*)t.data_ptr())",
        "reinterpret_cast<const long *>(t.contiguous().data_ptr<int64_t>())",
        "long* p = t.data_ptr<int64_t>();",
        "__global__ void k(const long* __restrict__ i); void f() { k<<<1, 1>>>(t.data_ptr<int64_t>()); }",
        "template <typename T> void run(Tensor t) { t.data_ptr<T>(); } void f() { run<long>(t); }",
    ],
)
def test_long_is_seen_as_an_element_type(text):
    assert wide_long.long_elements([source(text)])


@pytest.mark.parametrize(
    "text",
    [
        "long n = 3; t.data_ptr<float>();",
        "t.data_ptr<long long>(); (long long*)t.data_ptr();",
        "(long*)t.data_ptr<int>()",
        '// t.data_ptr<long>()\nputs("t.data_ptr<long>()");',
        "#ifdef _WIN32\ntypedef long long I;\n#else\ntypedef long I;\n#endif\nt.data_ptr<I>();",
    ],
)
def test_other_uses_of_long_are_left(text):
    assert not wide_long.long_elements([source(text)])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "void k(const long *a, unsigned long int b, long const c)",
            "void k(const int64_t *a, uint64_t b, const int64_t c)",
        ),
        ("long long a; long double b; long unsigned long c; int belong;", None),
        (
            "x = long(y) + (1L << 40) + 0xFFul + 1.5L + 2LL;",
            "x = int64_t(y) + (INT64_C(1) << 40) + UINT64_C(0xFF) + 1.5L + 2LL;",
        ),
        ("std::stol(s) < LONG_MAX && s.labs", "std::stoll(s) < INT64_MAX && s.labs"),
        ('puts("long"); /* long */', None),
        ("#if __cplusplus >= 201703L\n#define T long\n#endif", "#if __cplusplus >= 201703L\n#define T int64_t\n#endif"),
        (
            "#ifdef _MSC_VER\nunsigned long bit;\n#endif\nlong x;",
            "#ifdef _MSC_VER\nunsigned long bit;\n#endif\nint64_t x;",
        ),
        ("int f(long x);\nint f(long long x);", None),
        ("struct A {\nvoid f(long x);\nvoid f(int64_t x);\n};", None),
        ("template <> struct Name<long> {};\ntemplate <> struct Name<long long> {};", None),
        ("if (x>LONG_MAX) p->labs(ldiv(a, b));", "if (x>INT64_MAX) p->labs(lldiv(a, b));"),
        ('printf("%5ld %%ld %lld %lf", a, "%ld");', 'printf("%5lld %%ld %lld %lf", a, "%ld");'),
    ],
)
def test_long_gets_the_width_that_it_has_on_linux(before, after):
    assert widened(before) == (after or before)


@pytest.mark.parametrize(
    "form",
    [
        "void {name}() {{\n{type} sum = 0;\n}}\n",
        "void {name}() {{\nfor ({type} i = 0; i < n; i++) {{}}\n}}\n",
        "void {name}(\nconst {type}* index,\nint n);\n",
        "struct {name} {{\nvoid set({type} n);\n}};\n",
    ],
)
def test_lines_that_are_alike_by_chance_are_no_overloads(form):
    assert "long" not in widened(form.format(name="a", type="long") + form.format(name="b", type="int64_t"))


def test_the_linkers_own_options_stay_when_written_with_a_dash():
    flags = ("-WHOLEARCHIVE:ops.lib", "-WX")
    assert gcc_flags.for_link(Flags([*flags, "-Wall"])).flags == flags


_PIECES = [
    "long",
    "unsigned",
    " ",
    "\n",
    "1L",
    "(",
    ")",
    "{",
    "}",
    ",",
    ";",
    '"',
    "//",
    "#if _WIN32",
    "#endif",
    "<",
    ">",
]


@given(
    st.lists(st.sampled_from([*_PIECES, "at::zeros({", "size_t n", "n", "const float n=", "__device__"])).map("".join)
)
def test_edits_keep_every_line_at_its_number(text):
    file = source(text)
    edits = [
        *wide_long.widen(file),
        *strictness.narrowed_sizes(file, [file]),
        *strictness.host_float_constants(file, ["n"]),
    ]
    assert edited(text, edits).count("\n") == text.count("\n")


def test_a_vendored_library_is_left_but_a_vendored_project_is_not():
    own = source("t.data_ptr<long>()", "/repo/third_party/knn/src/a.cpp")
    header, library = source("long", "/repo/third_party/knn/a.h"), source("long", "/repo/third_party/knn/deps/glm.h")
    assert wide_long.to_widen([own, header, library], [own]) == [own, header]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('\nfscanf(f, "%ld", &n);', 2),
        ('PyArg_ParseTuple(a, "Ol", &o, &n);', 1),
        ('PyArg_ParseTuple(a, "OL:lookup", &o, &n); sscanf(s, "%lld %lf", &n, &x);', None),
    ],
)
def test_a_format_string_that_writes_a_long_is_found(text, line):
    assert wide_long.untyped_use(source(text)) == line


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("size_t n; at::empty({b, n * 2}, o);", "size_t n; at::empty({b, static_cast<int64_t>(n * 2)}, o);"),
        ("t.view({v.size(), t.size(0)});", "t.view({static_cast<int64_t>(v.size()), t.size(0)});"),
        ("auto n = v.size(); torch::zeros({n});", "auto n = v.size(); torch::zeros({static_cast<int64_t>(n)});"),
        ("size_t a, b; at::ones({f<x, y>(1), b});", "size_t a, b; at::ones({f<x, y>(1), static_cast<int64_t>(b)});"),
        ("size_t i; at::ones({sizes[i], t.size(i), (int64_t)i});", None),
        ("void f(size_t n, int m) { dim3 grid({n}); at::ones({m}); }", None),
    ],
)
def test_unsigned_sizes_are_converted(before, after):
    file = source(before)
    assert edited(before, strictness.narrowed_sizes(file, [file])) == (after or before)


def test_constants_that_device_code_reads_become_constexpr():
    text = """const float A = 1e-8f; static const double B = 2 * A;
        const float HOST = 1; const float LATE = read();
        __global__ void k(float* x) { const float local = 2; *x = B * LATE * local; }"""
    file = source(text)
    after = edited(text, strictness.host_float_constants(file, ["B", "LATE", "local"]))
    assert after == text.replace("const float A", "constexpr float A").replace("const double", "constexpr double")


@pytest.mark.parametrize(
    ("text", "casts"),
    [
        ("f((long*)t.data_ptr<int64_t>());", True),
        ("typedef long I; reinterpret_cast<const I *>(t.contiguous().data_ptr<int64_t>())", True),
        ("f((long*)t.data_ptr()); int64_t n;", False),
        ("f((long long*)t.data_ptr<int64_t>());", False),
    ],
)
def test_only_a_cast_of_64_bit_elements_shows_a_wide_long_without_an_error(text, casts):
    assert wide_long.casts_wide_elements([source(text)]) == casts


def test_min_and_max_stay_macros_for_code_that_calls_them_bare():
    assert names.taken_by_windows([source("float near = std::max(a, b);")]) == ["near", "min", "max"]
    assert names.taken_by_windows([source("x = std::max(a, min(b, c));")]) == []
