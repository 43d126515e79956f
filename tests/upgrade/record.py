"""Records the snapshots in 067f476/ by running the code of that release. It needs g++, nvcc and torch with CUDA.

    git archive 067f476 src | tar -x -C FOLDER
    python tests/upgrade/record.py FOLDER/src

The snapshots stand for what users have on their disks. If one fails a test, change fatwood and not the snapshot.
"""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
from pathlib import Path

import snapshots

# The release installs these small imitations of conda-forge's packages from a channel in a folder.
NVCC = """#!/bin/sh
case "$1" in
--version) echo 'Cuda compilation tools, release 12.4, V12.4.131' ;;
--list-gpu-arch) echo compute_80 compute_90 ;;
*) echo "the stored nvcc got $*" ;;
esac
"""
CUDA = "targets/x86_64-linux"
HEADERS = ("crt/host_config.h", "cuda_runtime.h", "thrust/complex.h", "cublas_v2.h", "cusparse.h", "cusolverDn.h")
PACKAGES = {
    ("cuda-version", "12.4"): {},
    ("cuda-nvcc-impl", "12.4"): {
        "bin/nvcc": NVCC,
        "bin/nvcc.profile": "",
        **dict.fromkeys(("bin/cudafe++", "bin/ptxas", "bin/fatbinary", "nvvm/bin/cicc"), "#!/bin/sh\n"),
    },
    ("cuda-cudart-dev", "12.4"): {f"{CUDA}/lib/libcudart.so": "", **{f"{CUDA}/include/{name}": "" for name in HEADERS}},
    ("libcurand-dev", "12.4"): {f"{CUDA}/include/curand_kernel.h": "", f"{CUDA}/lib/stubs/libcurand.so": ""},
    ("sysroot_linux-64", "2.17"): {},
    ("gxx_impl_linux-64", "12.4"): {
        f"bin/x86_64-conda-linux-gnu-{name}": f'#!/bin/sh\nexec /usr/bin/{name} "$@"\n' for name in ("g++", "gcc")
    },
}
TORCH = """from types import SimpleNamespace as _
__version__ = "2.5.1"
version = _(cuda="12.4", hip=None, git_version="")
_C = _(_GLIBCXX_USE_CXX11_ABI=True)
cuda = _(is_available=lambda: False, is_initialized=lambda: True)
"""
# This does what a build does with the store, which leaves a stand-in, views and probe records in it.
USE_STORE = """
import sys
from fatwood import interpreter, toolchain
target = interpreter.describe(sys.executable).target
toolchain.provide(toolchain.Needs(target, cuda=True, libraries=("cudart", "curand")))
assert toolchain.cuda_home(target)
"""
PROJECT = {
    "setup.py": """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

nvcc_flags = [
    "-gencode", "arch=compute_35,code=sm_35",
    "-gencode", "arch=compute_90,code=sm_90",
    "-ccbin=/no/such/g++",
]
flags = {"cxx": ["-std=c++11"], "nvcc": nvcc_flags}
setup(
    name="old",
    ext_modules=[CUDAExtension("old", ["src/module.cpp", "src/kernel.cu"], extra_compile_args=flags)],
    cmdclass={"build_ext": BuildExtension},
)
""",
    "src/module.cpp": """#include <Python.h>
#include <c10/util/Exception.h>
#include "launch.h"
int checked(int x) { AT_CHECK(x > 0, "not positive"); return THCCeilDiv(x, 2); }
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "old"};
PyMODINIT_FUNC PyInit_old() { return PyModuleDef_Init(&definition); }
""",
    "src/launch.h": "#pragma once\r\n#include <TH/TH.h>\r\nvoid launch();\r\n",
    "src/kernel.cu": """__global__ void kernel(int* out) { *out = 1; }
void launch() { kernel<<<1, 1>>>(nullptr); cudaThreadSynchronize(); }
""",
}
# The release gave these calls the mask of the active threads, which can give a wrong result.
WARP_PROJECT = {
    "setup.py": """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

extension = CUDAExtension("warps", ["warps.cu"], extra_compile_args={"nvcc": ["-arch=sm_90"]})
setup(name="warps", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
""",
    "warps.cu": """__global__ void kernel(int* out) { *out = __shfl(*out, 0) + __any(*out); }
void launch() { kernel<<<1, 1>>>(nullptr); cudaThreadSynchronize(); }
""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def make_channel(folder):
    records = {}
    write(folder, {"linux-64/repodata.json": '{"packages": {}}', "noarch/repodata.json": ""})
    for (name, version), files in PACKAGES.items():
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
        paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in files]}
        members = {**files, "info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths)}
        archive = folder / "noarch" / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for path, text in members.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755 if text.startswith("#!") else 0o644
                tar.addfile(member, io.BytesIO(text.encode()))
        content = archive.read_bytes()
        records[archive.name] = {**index, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    write(folder, {"noarch/repodata.json": json.dumps({"packages": records})})


def release_python(sources):
    return sources.with_name("venv") / "bin" / "python"


def install_release(sources):
    """Make a venv that has the release and this Python's other packages, and that can't import today's fatwood."""
    prefix = release_python(sources).parents[1]
    venv.create(prefix, symlinks=True, clear=True)
    (site,) = prefix.glob("lib/*/site-packages")
    (site / "release.pth").write_text(f"{sources}\n{sysconfig.get_path('purelib')}\n")


def run_release(home, sources, *arguments, cwd=None, **variables):
    """Run the release's Python, and return its standard output."""
    environment = {
        "HOME": home,
        "PATH": f"{Path(shutil.which('nvcc')).parent}:/usr/bin:/bin",
        "FATWOOD_CACHE_DIR": home / "cache",
        "FATWOOD_TOOLCHAIN_SEARCH": "0",
        "FATWOOD_OFFLINE": "1",
    }
    return subprocess.check_output([release_python(sources), *arguments], cwd=cwd or home, env=environment | variables)


def record_enable(home, sources):
    venv.create(home / "env", symlinks=True)
    run_release(home, sources, "-m", "fatwood", "enable", "--python", home / "env")
    (site,) = home.glob("env/lib/*/site-packages")
    snapshots.save("enable", site, site.iterdir(), sources)


def record_toolchains(home, sources):
    make_channel(home / "channel")
    write(home, {"site/torch/__init__.py": TORCH})
    (home / "bin").mkdir()
    for name in ("as", "ld"):
        (home / "bin" / name).symlink_to(f"/usr/bin/{name}")
    channel = {"FATWOOD_CONDA_CHANNEL": (home / "channel").as_uri(), "FATWOOD_OFFLINE": "0"}
    run_release(home, sources, "-m", "fatwood", "toolchain", "install", "cuda-12.4", "gcc-12", "curand-12.4", **channel)
    run_release(home, sources, "-c", USE_STORE, PATH=home / "bin", PYTHONPATH=home / "site")
    paths = [*home.glob("cache/toolchains/**/*"), *home.glob("bin/*"), home / "site/torch/__init__.py"]
    snapshots.save("toolchains", home, paths, sources)


def record_repairs(home, sources):
    paths = []
    for name, files in {"project": PROJECT, "warps": WARP_PROJECT}.items():
        folder, diff = home / name, home / f"{name}.diff"
        write(folder, files)
        run_release(home, sources, "-m", "fatwood", "run", release_python(sources), "setup.py", "build_ext", cwd=folder)
        diff.write_bytes(run_release(home, sources, "-m", "fatwood", "patch", cwd=folder))
        paths += [diff, *(folder / file for file in files)]
    snapshots.save("repairs", home, [*paths, *home.glob("cache/builds-v1/repairs/*")], sources)


if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    install_release(release)
    for record in (record_enable, record_toolchains, record_repairs):
        with tempfile.TemporaryDirectory() as folder:
            record(Path(folder), release)
