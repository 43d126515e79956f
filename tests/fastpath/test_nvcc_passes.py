"""Reading nvcc's dry run."""

import pytest

from fatwood.compilers.nvcc_passes import read_passes

SETTINGS = "#$ _HERE_=/cuda/bin\n#$ INCLUDES=-I/cuda/include -E \n"
HOST = '#$ gcc -D__CUDA_ARCH_LIST__=800,900 -E -x c++ "-I/a b" "my kernel.cu" -o "/t/k.cpp4.ii" \n'
DEVICE = '#$ gcc -D__CUDA_ARCH__={0} -D__CUDA_ARCH_LIST__=800,900 {1} -E -x c++ "my kernel.cu" -o "/t/k.{0}.ii" \n'
FRONT_END = '#$ cudafe++ --c++17 --static-host-stub --device-hidden-visibility "/t/k.cpp4.ii" \n'
COMPILE = '#$ gcc -D__CUDA_ARCH__=900 -c -x c++ -fPIC -O2 "/t/k.cudafe1.cpp" -o "k.o" \n'
DRY_RUN = SETTINGS + HOST + FRONT_END + DEVICE.format(800, "") + DEVICE.format(900, "") + COMPILE


def test_the_passes_and_the_host_flags():
    passes = read_passes(DRY_RUN, is_windows=False)
    assert passes.host == (("gcc", "-D__CUDA_ARCH_LIST__=800,900", "-E", "-x", "c++", "-I/a b"), "my kernel.cu")
    assert [item.architecture for item in passes.devices] == [{"__CUDA_ARCH__": "800"}, {"__CUDA_ARCH__": "900"}]
    assert {"-fPIC", "-O2"} <= set(passes.host_flags)
    assert {"gcc", "-c", "-x", "-o"}.isdisjoint(passes.host_flags)
    assert passes.has_static_templates and passes.has_hidden_kernels and passes.is_whole_program
    assert not passes.has_lto


def test_each_condition_holds_in_one_pass():
    passes = read_passes(DRY_RUN + DEVICE.format(900, "-D__CUDA_ARCH_FEAT_SM90_ALL"), is_windows=False)
    assert [passes.condition(item) for item in (passes.host, *passes.devices[1:])] == [
        "!defined(__CUDA_ARCH_FEAT_SM90_ALL) && !defined(__CUDA_ARCH__)",
        "__CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)",
        "__CUDA_ARCH__ == 900 && __CUDA_ARCH_FEAT_SM90_ALL == 1",
    ]


def test_code_that_is_left_for_the_link():
    passes = read_passes(DRY_RUN + '#$ cicc --device-c "/t/k.ii" -olto "/t/k.ltoir"\n', is_windows=False)
    assert passes.has_lto and not passes.is_whole_program


def test_msvc_commands():
    printed = (
        '#$ cl.exe -nologo -E -TP "-IC:\\a b" -DNAME=\\"x\\" "C:\\k.cu" > "C:\\t\\k.cpp4.ii" \n'
        '#$ cl.exe -D__CUDA_ARCH__=800 -nologo -E -TP "C:\\k.cu" > "C:\\t\\k.cpp1.ii" \n'
        '#$ cl.exe -Fo"k.obj" -nologo -c -TP -MD "C:\\t\\k.cudafe1.cpp" \n'
    )
    passes = read_passes(printed, is_windows=True)
    assert passes.host == (("cl.exe", "-nologo", "-E", "-TP", "-IC:\\a b", '-DNAME="x"'), "C:\\k.cu")


@pytest.mark.parametrize(
    "printed",
    [
        "",
        DRY_RUN.replace(HOST, ""),
        DRY_RUN.replace(COMPILE, ""),
        DRY_RUN + COMPILE,
        HOST + COMPILE,
        DRY_RUN.replace("/a b", "$HOME"),
        DRY_RUN.replace('"-I/a b"', '"-I/a b'),
    ],
    ids=["nothing", "no host pass", "no compile", "two compiles", "no device pass", "for a shell", "open quote"],
)
def test_an_unfamiliar_dry_run_is_declined(printed):
    assert read_passes(printed, is_windows=False) is None
