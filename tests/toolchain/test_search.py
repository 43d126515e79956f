"""Finding and probing this machine's real compiler and toolkit, under the names that people give them."""

import os
import shutil
import sys
from dataclasses import replace

import pytest
from toolchain.support import GXX, hide_programs, needs_nvcc, real_target, run, script, target_with

from fatwood.toolchain import Requirements, cuda_home, find, probe_cache, provide
from fatwood.toolchain.discover import probe
from fatwood.toolchain.discover.search_settings import read_search_settings
from fatwood.toolchain.discover.toolkits import list_toolkits
from fatwood.util.errors import ToolchainError

pytestmark = pytest.mark.compiler


def cpp():
    return find(Requirements(real_target()))


def cuda(**requirements):
    return find(Requirements(real_target(), cuda=True, **requirements))


def test_the_default_is_the_one_that_torch_would_take():
    host = cpp().host
    assert host.cxx == shutil.which("c++")
    assert ".".join(map(str, host.version)) == run([host.cxx, "-dumpfullversion"]).strip()
    assert {"cc1plus", os.path.basename(os.path.realpath(shutil.which("ld")))} <= set(
        map(os.path.basename, host.programs)
    )
    assert any(os.path.exists(f"{folder}/vector") for folder in host.include_dirs)
    assert any(os.path.exists(f"{folder}/libm.so") for folder in host.library_dirs)
    assert cpp().cuda is None


@pytest.mark.parametrize("form", ["{}", '"{}"', "/nowhere/g++:{}", "nice '{}' -m64", "{}\r"])
def test_cxx_is_taken_however_it_is_written(form, tmp_path, monkeypatch):
    named = script(tmp_path / ("my tools" if ":" not in form else "tools") / "g++-99", f'exec {GXX} "$@"')
    monkeypatch.setenv("CXX", form.format(named))
    toolchain = cpp()
    assert (toolchain.host.cxx, toolchain.passed_over) == (str(named), ())
    assert (toolchain.host.launcher, toolchain.host.flags) == (
        ((shutil.which("nice"),), ("-m64",)) if "nice" in form else ((), ())
    )


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("echo \"g++: fatal error: cannot execute 'cc1plus'\" >&2; exit 1", "cannot execute 'cc1plus'"),
        ("echo hello", "neither gcc nor clang"),
        ("exec sleep 30", "no answer in 2 s"),
    ],
)
def test_a_broken_compiler_is_passed_over_with_its_reason(body, reason, tmp_path, monkeypatch):
    cpp()
    monkeypatch.setattr(probe, "TIMEOUT", 2)
    monkeypatch.setenv("CXX", str(script(tmp_path / "g++", body)))
    (sentence,) = cpp().passed_over
    assert reason in sentence
    assert cpp().host.cxx == shutil.which("c++")


def test_versioned_names_and_conda_environments_are_searched(tmp_path, monkeypatch):
    path = hide_programs(monkeypatch, tmp_path, "as", "ld")
    assert cpp() is None
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "env"))
    conda = script(tmp_path / "env/bin/x86_64-conda-linux-gnu-c++", f'exec {GXX} "$@"')
    assert cpp().host.cxx == str(conda)
    (path / "g++-99").symlink_to(GXX)
    assert cpp().host.cxx == str(path / "g++-99")


@needs_nvcc
def test_a_warm_answer_starts_no_program_and_imports_little():
    code = f"""
import sys
from fatwood.model.target import Python, Target, Torch
from fatwood.toolchain import Requirements, find
assert find(Requirements({real_target()!r}, cuda=True, ccbin="gcc-0"))
print(sorted(name for name in sys.modules if name.startswith("fatwood.toolchain.") or name == "subprocess"))
"""
    run([sys.executable, "-c", code])
    assert run([sys.executable, "-c", code]).strip() == "['fatwood.toolchain.model', 'fatwood.toolchain.probe_cache']"


def test_a_compiler_that_changes_is_probed_again(tmp_path, monkeypatch):
    wrapper = script(tmp_path / "g++", f'exec {GXX} "$@"')
    monkeypatch.setenv("CXX", str(wrapper))
    assert cpp().host.cxx == str(wrapper)
    script(wrapper, "exit 1")
    assert cpp().host.cxx != str(wrapper)


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"key": 3}', b"\xff\0"])
def test_damaged_records_are_ignored(damage):
    before = cpp()
    for record in (probe_cache.root() / "probes").iterdir():
        record.write_bytes(damage)
    assert cpp() == before


@needs_nvcc
def test_a_store_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "cache").write_text("a file, so that even root can make no folder here")
    assert os.path.isfile(cuda().cuda.nvcc)
    assert cuda_home(real_target()) == cuda().cuda.home


@needs_nvcc
@pytest.mark.parametrize("form", ["{0}/", '"{0}"', ":/nowhere:{0}", "{0}/bin", "{0}/bin/nvcc"])
def test_cuda_home_is_taken_however_it_is_written(form, tmp_path, monkeypatch):
    home = cuda().cuda.home
    hide_programs(monkeypatch, tmp_path, "g++", "as", "ld")
    assert cuda() is None
    monkeypatch.setenv("CUDA_HOME", form.format(home))
    assert (cuda().cuda.home, cuda().passed_over) == (home, ())


@needs_nvcc
@pytest.mark.parametrize("through", ["link", "script", "script, with no gcc"])
def test_the_real_toolkit_is_found_behind_a_name(through, tmp_path, monkeypatch):
    real = cuda().cuda
    path = hide_programs(monkeypatch, tmp_path, "g++", "as", "ld", *(["gcc"] if through == "script" else []))
    if through == "link":
        (path / "nvcc").symlink_to(real.nvcc)
    else:
        script(
            path / "nvcc", f'exec {real.nvcc} "$@"' if "no gcc" in through else f'd={real.home}; exec $d/bin/nvcc "$@"'
        )
    assert (cuda().cuda.nvcc, cuda().cuda.include_dirs) == (real.nvcc, real.include_dirs)


@needs_nvcc
def test_what_does_not_exist_is_passed_over_in_so_many_words(monkeypatch):
    monkeypatch.setenv("CUDA_HOME", "/nowhere")
    home, ccbin = cuda(ccbin="gcc-0").passed_over
    assert home.startswith("CUDA_HOME=/nowhere is passed over: it does not exist. Using CUDA")
    assert ccbin.startswith("-ccbin=gcc-0 is passed over: there is no such program. Using g++")


@needs_nvcc
def test_cc_and_pytorch_nvcc_reach_nvcc(tmp_path, monkeypatch):
    script(tmp_path / "gcc-99", "exit 1")
    twin = script(tmp_path / "g++-99", f'exec {GXX} "$@"')
    monkeypatch.setenv("CC", str(tmp_path / "gcc-99"))
    monkeypatch.setenv("PYTORCH_NVCC", "nice nvcc")
    toolchain = cuda()
    assert (toolchain.cuda_host.cxx, toolchain.host.cxx) == (str(twin), shutil.which("c++"))
    assert toolchain.cuda.launcher == (shutil.which("nice"),)


def test_with_a_gpu_and_no_toolkit_to_be_had_the_user_is_told(capsys):
    assert cuda_home(replace(target_with(cuda=(9, 2)), gpus=((7, 0),))) is None
    assert "so CUDA_HOME is None" in capsys.readouterr().err


@needs_nvcc
def test_a_missing_compiler_does_not_hide_the_toolkit(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", cuda().cuda.home)
    hide_programs(monkeypatch, tmp_path)
    assert os.path.isfile(f"{cuda_home(real_target())}/bin/nvcc")


def test_a_cpu_only_torch_is_told_so():
    target = target_with(cuda=None)
    assert cuda_home(target) is None
    assert find(Requirements(target, cuda=True)) is None
    with pytest.raises(ToolchainError, match=r"CPU-only build\.\nInstall a CUDA build"):
        provide(Requirements(target, cuda=True))


@needs_nvcc
def test_when_nothing_fits_each_candidate_is_listed_with_the_next_step():
    with pytest.raises(ToolchainError) as raised:
        provide(Requirements(target_with(cuda=(10, 2), root="/nowhere/torch"), cuda=True))
    text = str(raised.value)
    assert f"({shutil.which('nvcc')}): unfit: torch {real_target().torch.version} was built with CUDA 10.2" in text
    assert f"({shutil.which('c++')}): fits" in text
    assert "--toolkitpath=$HOME/cuda-10.2" in text


def test_offline_the_user_learns_what_would_be_installed(tmp_path, monkeypatch):
    hide_programs(monkeypatch, tmp_path)
    with pytest.raises(ToolchainError) as raised:
        provide(Requirements(target_with(cuda=(12, 4)), cuda=True))
    cause, next_step = str(raised.value).splitlines()[-2:]
    assert "would install CUDA 12.4 and gcc" in cause
    assert "FATWOOD_OFFLINE is set" in cause
    assert "`fatwood toolchain install cuda-12.4 gcc-" in next_step


@needs_nvcc
def test_the_usual_folders_are_searched_and_an_installer_beside_them_is_not_run(tmp_path, monkeypatch):
    real, ran = cuda().cuda.nvcc, tmp_path / "ran"
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("FATWOOD_TOOLCHAIN_SEARCH")
    monkeypatch.setenv("CUDA_HOME", str(script(tmp_path / "cuda_11.7.0_linux.run", f": > {ran}")))
    script(tmp_path / "cuda-11.7/bin/nvcc", "exit 1")
    listed = list_toolkits(real_target().python, None, None, read_search_settings(), probe_cache.FileWatch())
    assert str(tmp_path / "cuda-11.7/bin/nvcc") in [candidate.path for candidate in listed]
    assert real in [candidate.found.nvcc for candidate in listed if candidate.found]
    assert not ran.exists()


def test_a_pattern_is_tracked_without_the_rest_of_its_folder(tmp_path):
    before = probe_cache.stamp(f"{tmp_path}/cuda*")
    (tmp_path / ".history").touch()
    assert probe_cache.stamp(f"{tmp_path}/cuda*") == before
    (tmp_path / "cuda-12.4").mkdir()
    assert probe_cache.stamp(f"{tmp_path}/cuda*") != before


@needs_nvcc
def test_an_nvcc_among_the_wheels_beside_torch_is_found(tmp_path, monkeypatch):
    home = cuda().cuda.home
    hide_programs(monkeypatch, tmp_path, "g++", "as", "ld")
    requirements = Requirements(target_with(root=str(tmp_path / "site/torch")), cuda=True)
    assert find(requirements) is None
    (tmp_path / "site/nvidia").mkdir(parents=True)
    (tmp_path / "site/nvidia/cu13").symlink_to(home)
    assert find(requirements).cuda.home == home
