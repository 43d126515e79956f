"""Each case in which torch's own builder serves a stale binary or fails, through torch's real `load`."""

import os
import shutil

import pytest
from cache import container
from cache.rig import write
from support import light_module

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs an nvcc on PATH")
MODULE = light_module("V", '#include "v.h"')
LOAD = "print(load('m', ['p/m.cpp']).value())"


def said(ran):
    return ran.stdout, ran.stderr


@pytest.fixture(autouse=True)
def files(tmp_path):
    write(tmp_path, {"p/m.cpp": MODULE, "p/v.h": "#define V 1"})


def test_header_edited_in_the_same_process_and_given_an_older_date(in_torch):
    ran = in_torch(f"""
        {LOAD}
        Path("p/v.h").write_text("#define V 2")
        os.utime("p/v.h", (1, 1))
        {LOAD}
        Path("p/v.h").write_text("#define V 1")
        {LOAD}
    """)
    assert (ran.stdout.split(), len(ran.built)) == (["1", "2", "1"], 2)


def test_statics_of_inline_functions_are_the_new_builds_own(in_torch, tmp_path):
    statics = """
        #include "v.h"
        inline int& number() { static int kept = V; return kept; }
        inline int& each_thread() { static thread_local int kept = V * 10; return kept; }
        template <class T> struct Holder { static T kept; };
        template <class T> T Holder<T>::kept = V * 100;
    """
    write(tmp_path, {"p/m.cpp": light_module("number() + each_thread() + Holder<int>::kept", statics)})
    ran = in_torch("""
        modules = []
        for number in (1, 2, 3):
            Path("p/v.h").write_text(f"#define V {number}")
            modules.append(load("m", ["p/m.cpp"]))
        print(*(module.value() for module in modules))
    """)
    assert ran.stdout.split() == ["111", "222", "333"]
    assert not list((tmp_path / "extensions").rglob("*.draft"))


def test_torch_upgraded_in_place(in_torch):
    """Only its version can be changed here. test_inputs.py changes a header."""
    assert len(in_torch(f"{LOAD}; {LOAD}; torch.__version__ += '.post1'; {LOAD}").built) == 2


def test_two_projects_with_one_name_and_only_their_headers_different(in_torch, tmp_path):
    write(tmp_path, {"q/m.cpp": MODULE, "q/v.h": "#define V 2"})
    ran = in_torch("for folder in 'pqpq': print(load('m', [folder + '/m.cpp']).value())")
    assert (ran.stdout.split(), len(ran.built)) == (["1", "2", "1", "2"], 2)


def test_failed_build_retried_and_output_that_is_not_utf8(in_torch, tmp_path):
    write(tmp_path, {"p/v.h": b"#error caf\xe9 is closed"})
    ran = in_torch(f"""
        for attempt in range(2):
            try:
                {LOAD}
            except RuntimeError as error:
                print("is closed" in str(error) and str(error).startswith("Error building extension 'm'"))
        Path("p/v.h").write_text("#define V 2")
        {LOAD}
    """)
    assert ran.stdout.split() == ["True", "True", "2"]


def test_touched_moved_truncated_and_without_ninja(in_torch, tmp_path, cache):
    path = os.pathsep.join(
        part for part in os.environ["PATH"].split(os.pathsep) if not shutil.which("ninja", path=part)
    )
    assert len(in_torch(LOAD).built) == 1
    (tmp_path / "p/m.cpp").touch()
    (tmp_path / "p").rename(tmp_path / "moved")
    moved = LOAD.replace("p/", "moved/")
    assert said(in_torch(moved)) == ("1\n", "")
    assert in_torch(moved, PATH=path).stdout == "1\n"

    os.truncate(tmp_path / "extensions/m/m.so", 4000)
    assert said(in_torch(moved)) == ("1\n", "")
    for library in [tmp_path / "extensions/m/m.so", *cache.glob("builds-v1/files/*/*")]:
        os.truncate(library, 400)
    ran = in_torch(moved)
    assert (ran.stdout, len(ran.built)) == ("1\n", 1)


def test_odd_paths_one_base_name_twice_and_an_old_standard(in_torch, tmp_path):
    header = "#include <c10/util/ArrayRef.h>\nint other();\n#define V other()"
    write(tmp_path, {"a$b:c/m.cpp": MODULE, "a$b:c/v.h": header, "a$b:c/sub/m.cpp": "int other() { return 5; }"})
    ran = in_torch("print(load('m', ['a$b:c/m.cpp', 'a$b:c/sub/m.cpp'], extra_cflags=['-std=c++14']).value())")
    assert ran.stdout == "5\n"


@needs_nvcc
def test_cuda_with_an_apostrophe_no_gpu_no_list_and_nvcc_behind_a_wrapper(in_torch, tmp_path):
    kernel = "#include <k.h>\n__global__ void kernel(int* out) { *out = K; }\nint host() { return K; }"
    wrapper = f'#!/bin/sh\nexec {shutil.which("nvcc")} "$@"'
    write(
        tmp_path,
        {
            "p/k.cu": kernel,
            "it's/k.h": "#define K 6",
            "p/v.h": "int host();\n#define V host()",
            "local/bin/nvcc": wrapper,
        },
    )
    (tmp_path / "local/bin/nvcc").chmod(0o755)
    ran = in_torch(
        """print(load("m", ["p/m.cpp", "p/k.cu"], extra_include_paths=["it's"]).value())""",
        **dict.fromkeys(["TORCH_CUDA_ARCH_LIST", "CUDA_HOME", "CUDA_PATH"]),
        CUDA_VISIBLE_DEVICES="",
        PATH=f"{tmp_path / 'local/bin'}:{os.environ['PATH']}",
    )
    assert ran.stdout == "6\n"


@needs_nvcc
@pytest.mark.skipif(not container.possible(), reason="needs root, to mount and to change the user")
def test_image_warmed_without_a_gpu_loads_read_only_as_another_user_with_no_compiler(in_torch, tmp_path):
    """The GPU that appears is the one mock: the hook is told that the driver shows it."""
    write(tmp_path, {"p/k.cu": "__global__ void kernel(int* out) { *out = 1; }"})
    both = f"""
        print(load("m", ["p/m.cpp", "p/k.cu"]).value())
        print(load_inline("inline", {light_module(2)!r}, no_implicit_headers=True).value())
    """
    assert len(in_torch(both).built) == 2
    tmp_path.chmod(0o755)
    image = """
        import glob, shutil, sys
        from cache import container
        facts = next(module for name, module in sys.modules.items() if name.endswith("hook.facts"))
        facts._gpus = lambda torch: ([GPU], (13, 0))
        container.enter()
        container.read_only(os.getcwd())
        compilers = [os.path.dirname(os.path.realpath(shutil.which(name))) for name in ("nvcc", "g++")]
        for folder in [*compilers, "/usr/include", "/usr/lib/gcc", *glob.glob("/usr/local/cuda*")]:
            if os.path.isdir(folder):
                container.empty_disk(folder)
        container.become(container.NOBODY, os.getcwd())
    """
    at_run_time = {"TORCH_CUDA_ARCH_LIST": None, "FATWOOD_REPORT": None, "HOME": "/nonexistent"}
    for folder in (tmp_path / "extensions", None):
        ran = in_torch(image.replace("GPU", "(8, 6)") + both, **at_run_time, TORCH_EXTENSIONS_DIR=folder)
        assert said(ran) == ("1\n2\n", "")
    nowhere_to_write = (
        "import tempfile; tempfile.tempdir = os.getcwd(); print(load('m', ['p/m.cpp', 'p/k.cu']).value())"
    )
    ran = in_torch(image.replace("GPU", "(8, 6)") + "    " + nowhere_to_write, **at_run_time, TORCH_EXTENSIONS_DIR=None)
    assert said(ran) == ("1\n", "")
    with pytest.raises(AssertionError, match="Error building extension 'm'"):
        in_torch(image.replace("GPU", "(7, 5)") + both, **at_run_time)
    write(tmp_path, {"p/v.h": "#define V 3"})
    with pytest.raises(AssertionError, match="Error building extension 'm'"):
        in_torch(image.replace("GPU", "(8, 6)") + both, **at_run_time)
