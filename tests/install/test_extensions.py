"""These tests install real extensions, with the real torch and compilers."""

import json
import sys

import pytest
from support import light_module

from fatwood.binary.fatbin import device_code

SHY = {
    "shy/setup.py": """
        import os, torch
        from setuptools import setup
        from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

        if torch.cuda.is_available() and CUDA_HOME or os.getenv("FORCE_CUDA"):
            flag = "-DGPU=%d%d" % torch.cuda.get_device_capability()
            extension = CUDAExtension("shy", ["shy.cpp", "kernel.cu"], extra_compile_args=[flag])
        else:
            extension = CppExtension("shy", ["shy.cpp"], extra_compile_args=["-DGPU=0"])
        setup(name="shy", version="1", install_requires=["torch"], ext_modules=[extension],
              cmdclass={"build_ext": BuildExtension})
    """,
    "shy/pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch"]',
    "shy/shy.cpp": light_module("GPU"),
    "shy/kernel.cu": "__global__ void fill(int* out) { *out = 1; }",
}


@pytest.mark.usefixtures("cuda_torch")
def test_the_cuda_part_is_built_with_no_gpu_in_sight(make_installation, local):
    here = make_installation("pip")
    here.write(SHY)
    done = here.install("./shy", *local)
    assert here.installed() == ["shy-1"]
    assert here.value("torch, shy", "shy.value(), torch.cuda.is_available()") == "90 False"
    assert [device_code(library) for library in here.site.glob("*.so")] == [("sm_90",)]
    assert done.stderr.count("so it is told of sm_90") == 1
    assert "no device code" not in done.stderr


@pytest.mark.usefixtures("cuda_torch")
def test_without_repairs_the_missing_device_code_is_reported(make_installation, local):
    here = make_installation("uv")
    here.write(SHY)
    done = here.install("-e", "./shy", *local, FATWOOD_REPAIR=0, FATWOOD_CACHE_DIR=here.site.parent / "cache")
    assert here.installed() == ["shy-1"]
    assert here.value("torch, shy", "shy.value()") == "0"
    notices = [line for line in done.stderr.splitlines() if line.startswith("fatwood: ")]
    assert [line.split()[1] for line in notices] == ["not", "building", "built", "shy", "your"]
    assert notices[-2].endswith("no device code: setup.py left its .cu files out (it reads FORCE_CUDA)")


def test_a_failure_from_a_git_url_ends_with_cause_fix_and_log(make_installation, local):
    here = make_installation("pip")
    here.write({**SHY, "shy/shy.cpp": "int broken() { return undeclared; }"})
    git = ["git", "-C", "shy", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "start"]):
        here.project.command(*git, *words)
    here.write({"requirements.txt": f"git+{(here.project.folder / 'shy').as_uri()}"})
    done = here.install("-r", "requirements.txt", *local, FATWOOD_REPAIR=0, status=1)
    last = done.stderr.splitlines()[-10:]
    assert any("shy.cpp:1" in line and "undeclared" in line for line in last)
    assert [line.split()[0] for line in last[-3:]] == ["cause", "fix", "full"]
    with open(last[-1].removeprefix("full log: ")) as log:
        assert "undeclared" in log.read()


ASKING = """
    import json, os, sys, torch
    from setuptools import setup
    from torch import cuda

    def answers():
        facts = __import__("_fatwood_hook.facts").facts
        if not cuda.is_available():
            return None
        return {
            "capabilities": [cuda.get_device_capability(index) for index in range(cuda.device_count())],
            "name": cuda.get_device_name("cuda:1"),
            "major": cuda.get_device_properties(cuda.current_device()).major,
            "bf16": cuda.is_bf16_supported(),
            "real": facts.target_facts()["gpus"],
        }

    listed = answers()
    del os.environ["TORCH_CUDA_ARCH_LIST"]
    print(json.dumps([listed, answers()]))
"""


@pytest.mark.usefixtures("cuda_torch")
def test_only_setup_py_is_told_of_the_gpus(make_installation):
    here = make_installation()
    here.write({"setup.py": ASKING, "train.py": ASKING})
    variables = {"TORCH_CUDA_ARCH_LIST": "7.5;8.6+PTX"}
    listed, default = json.loads(here.project.fatwood("run", here.python, "setup.py", "build", **variables).stdout)
    name = "NVIDIA GeForce RTX 3090"
    assert listed == {"capabilities": [[7, 5], [8, 6]], "name": name, "major": 7, "bf16": False, "real": []}
    assert default["capabilities"][:2] == [[8, 0], [9, 0]] and default["bf16"] and not default["real"]
    assert json.loads(here.project.fatwood("run", here.python, "train.py", **variables).stdout) == [None, None]


USING = """
    import os, subprocess, sys, threading, torch
    from setuptools import setup
    {before}
    print("started")
    result = "no GPU"
    if torch.cuda.is_available():
        properties = torch.cuda.get_device_properties(0)
        result = {use}
    print(result)
"""
A_THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"


@pytest.mark.usefixtures("cuda_torch")
@pytest.mark.parametrize(
    ("archs", "before", "use", "expected"),
    [
        ("9.0", "", "properties.shared_memory_per_block_optin", ["started", "232448"]),
        ("9.0;8.6", "", "properties.shared_memory_per_block_optin", ["started", "no GPU"]),
        ("9.0", "", "getattr(properties, 'multi_processor_count', 1)", ["started", "no GPU"]),
        ("9.0", "", "torch.ones(1, device='cuda')", ["started", "no GPU"]),
        ("9.0", "", "sys.exit('the driver is too old')", ["started", "no GPU"]),
        ("9.0", A_THREAD, "properties.major", ["started", "started", "9"]),
        ("9.0", A_THREAD, "torch.cuda.mem_get_info()", ["started", "started", "no GPU"]),
    ],
)
def test_setup_py_gets_the_truth_when_the_simulated_gpu_is_not_enough(project, archs, before, use, expected):
    project.write({"setup.py": USING.format(before=before, use=use)})
    done = project.fatwood("run", sys.executable, "setup.py", TORCH_CUDA_ARCH_LIST=archs, CUDA_VISIBLE_DEVICES="")
    assert done.stdout.splitlines() == expected
    assert ("is told that there is none" in done.stderr) == (expected[-1] == "no GPU")


@pytest.mark.usefixtures("cuda_torch")
def test_a_package_that_uses_the_simulated_gpu_is_installed_as_without_one(make_installation, local):
    here = make_installation("pip")
    using = SHY["shy/setup.py"].replace("flag = ", "torch.cuda.synchronize(); flag = ")
    here.write({**SHY, "shy/setup.py": using})
    done = here.install("./shy", *local)
    assert here.value("torch, shy", "shy.value()") == "0"
    assert done.stderr.count("is told that there is none") == 1
    assert "no device code" in done.stderr
