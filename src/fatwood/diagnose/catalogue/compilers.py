"""Faults of gcc or clang as the host compiler, and of the headers that the system should supply."""

from __future__ import annotations

from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Fault, Rank, says
from fatwood.diagnose.wordings import in_file, missing_header, on_linux, package_from

_CHOOSES = "finds or installs a compiler that fits."
_COMPILER = r"(.*[/-])?(gcc|g\+\+|c\+\+|cc|clang|clang\+\+)(-[\d.]+)?"
_SYSTEM_HEADERS = {  # and the package that has them, on Debian and Ubuntu
    r"(EGL|KHR)/.*": "libegl1-mesa-dev",
    r"GL/glew\.h": "libglew-dev",
    r"GL/glu\.h": "libglu1-mesa-dev",
    r"GL/.*": "libgl1-mesa-dev",
    r"GLES\d?/.*": "libgles2-mesa-dev",
    r"GLFW/.*": "libglfw3-dev",
    r"X11/.*": "libx11-dev",
    r"pybind11/.*": "pybind11-dev",
    r"(eigen3/)?(unsupported/)?Eigen/.*": "libeigen3-dev",
    r"boost/.*": "libboost-dev",
    r"(google|sparsehash)/(dense|sparse).*": "libsparsehash-dev",
    r"google/protobuf/.*": "libprotobuf-dev",
    r"opencv2?/.*": "libopencv-dev",
    r"c?blas\.h": "libopenblas-dev",
    r"libaio\.h": "libaio-dev",
    r"mpi\.h": "libopenmpi-dev",
    r"omp\.h": "libomp-dev",
    r"numa\.h": "libnuma-dev",
    r"zlib\.h": "zlib1g-dev",
    r"png\.h": "libpng-dev",
    r"jpeglib\.h": "libjpeg-dev",
    r"gmp(xx)?\.h": "libgmp-dev",
    r"CGAL/.*": "libcgal-dev",
    r"tbb/.*": "libtbb-dev",
    r"glog/.*": "libgoogle-glog-dev",
    r"gflags/.*": "libgflags-dev",
    r"sox\.h": "libsox-dev",
    r"libav(codec|format|util)/.*": "libavformat-dev",
    r"infiniband/.*": "libibverbs-dev",
}


def _names_a_compiler(clue: Clue) -> bool:
    return clue.like("compiler", _COMPILER)


def _cannot_meet_standard(clue: Clue) -> bool:
    """The command did ask for the standard, or the compiler is older than the standard."""
    needed, gcc = clue.version("needed"), clue.version("gcc")
    predates = bool(gcc) and gcc[0] < {14: 5, 17: 7, 20: 10}.get(needed[0], 0)
    return not clue.windows and (
        predates or (clue.follows("-std=", 2500) and (98,) > clue.version("standard") >= needed)
    )


def _ccbin_failed(clue: Clue) -> bool:
    """Windows has no shell to expand `$(which ...)`. Elsewhere it expands to nothing, and nvcc takes the next flag."""
    silent = clue.windows and clue.scene.failed and not clue.scene.errors_by_step
    return silent or clue.mentions("host compiler properties", ": No such file or directory nvcc", "which: no")


FAULTS = (
    Fault(
        "host-compiler-missing/ccbin",
        signs=[says("<-ccbin|--compiler-bindir><=|>$<$|>(which {compiler})", when=_ccbin_failed)],
        explains=["host-compiler-missing"],
        cause="The project passes `-ccbin=$(which {compiler|gcc-7})` to nvcc, and this machine has no "
        "{compiler|such compiler}, so nvcc is left without a host compiler.",
        fix="Remove the `-ccbin` flag from the project's nvcc flags (extra_cuda_cflags), so that nvcc uses the "
        "default compiler.",
        avoid="Compiling an old gcc by hand, or switching to another library to get round the build.",
        automatic="drops the flag and uses a compiler that fits.",
    ),
    Fault(
        "host-compiler-missing",
        signs=[
            says("Command [which, {compiler}] returned non-zero", when=_names_a_compiler),
            says("<cannot execute|error trying to exec> cc1plus{front:before}"),
            says(
                "{compiler:before}<: No such file or directory|: not found|: command not found| failed: No such file>",
                "Error: [Errno 2] No such file or directory: {compiler:word}",
                when=_names_a_compiler,
            ),
            says("Failed to <preprocess|detect> host compiler properties", when=on_linux, last_resort=True),
            says("<No working C++ compiler found|Failed to find C compiler>"),
        ],
        cause="The build can't run its C++ compiler[[, {compiler}]][[: gcc is there, but not its C++ part, {front}]]. "
        "Either g++ of gcc's version is not installed, or CC, CXX or `-ccbin` names a program that doesn't exist.",
        fix="Install g++ (`apt install g++`, or conda-forge's `gxx`), check that `gcc --version` and `c++ --version` "
        "agree, and remove any `-ccbin` that names another.",
        avoid="Installing a g++ of a different version from the gcc in use.",
        automatic=_CHOOSES,
    ),
    Fault(
        "gcc-too-new",
        signs=[
            says(
                "unsupported GNU version! gcc versions later than {limit:number}",
                "unsupported GNU version! gcc {above:number} and up",
                "unsupported clang version",
                "({gcc:number}<+|>) is greater than the maximum required version by CUDA {cuda:number}",
            ),
            says("is greater than the maximum required version by CUDA", last_resort=True),
            says("error: identifier _Float<32|64|128> is undefined", when=lambda clue: clue.in_library and clue.leads),
        ],
        rank=Rank.SWEEPING,
        cause="The host compiler[[, gcc {gcc},]] is newer than CUDA[[ {cuda}]] accepts[[: its limit is gcc {limit}]].",
        fix="Install gcc and g++ {limit|of an older version}, and select both: "
        "`export CC=gcc-{limit|N} CXX=g++-{limit|N}`. Or use a newer toolkit.",
        avoid="`-allow-unsupported-compiler`, which only removes the check. Conda's `gxx` with no version.",
        automatic=_CHOOSES,
    ),
    Fault(
        "gcc-too-old",
        signs=[
            says(
                "with a too old version of GCC. We need GCC {limit:number}",
                "({gcc:number}) is less than the minimum required version by CUDA",
            ),
            says("error: unrecognized command<-|>line option -std=<c|gnu>++{standard:number}"),
            says("error: invalid value c++{standard:number} in -std"),
            says("C++{needed:number} or later compatible compiler is required", when=_cannot_meet_standard),
        ],
        rank=Rank.SWEEPING,
        explains=["cxx-standard-too-low"],
        cause="The compiler that the build runs[[, gcc {gcc},]] is too old for this torch"
        "[[, which needs gcc {limit} or later]].",
        fix="Install or `module load` a newer gcc, within your CUDA's limit, and select it with CC and CXX. Check with "
        "`c++ --version`.",
        avoid="Installing a newer gcc without selecting it.",
        automatic=_CHOOSES,
    ),
    Fault(
        "nvcc-gcc11-parameter-packs",
        signs=[
            says("error: parameter packs not expanded with", when=lambda clue: clue.in_library),
            says("parameter packs not expanded with", when=lambda clue: clue.mentions("std_function.h:")),
        ],
        rank=Rank.SWEEPING,
        cause="nvcc {cuda|11.5 or early 11.6} can't compile the standard headers of gcc {gcc|11}. Ubuntu 22.04 ships "
        "this pair.",
        fix="Use gcc 10 (`export CC=gcc-10 CXX=g++-10`), or a toolkit of 11.7 or later.",
        avoid="Reading the 11 in the path as C++11.",
        automatic=_CHOOSES,
    ),
    Fault(
        "nvcc-pybind11-cast",
        signs=[says("error: expected template-name before", when=in_file(r"cast\.h"))],
        rank=Rank.SWEEPING,
        cause="A bug in nvcc {cuda|up to about 12.2}, with gcc 12 or later, rejects cast.h of the pybind11 in use.",
        fix="Use gcc 11 (`export CC=gcc-11 CXX=g++-11`) or a toolkit of 12.4 or later. Or include torch/types.h in "
        "place of torch/extension.h in the .cu files.",
        avoid="Switching between gcc 12 and 13.",
        automatic="keeps pybind11 away from nvcc, or picks another compiler.",
    ),
    Fault(
        "python-h-missing",
        signs=[missing_header(r"(Python|pyconfig)\.h|.*python3.*/pyconfig\.h", on_linux)],
        cause="The C headers of Python[[ {python}]] are not installed.",
        fix="Install them: `apt install python{python|3.X}-dev`, or `python{python|3.X}-devel` with dnf. A Python from "
        "conda or uv has them already.",
        avoid="`python3-dev`, when your Python is not the distribution's default version.",
        automatic="installs the headers into its own store.",
    ),
    Fault(
        "crypt-h-missing",
        signs=[missing_header(r"crypt\.h")],
        cause="Python {python|3.8 or older} includes crypt.h, which conda's compiler doesn't have.",
        fix="Run `conda install -c conda-forge libxcrypt` and `export CPATH=$CONDA_PREFIX/include`, or use the "
        "system's compiler.",
        avoid="libgcrypt, which is unrelated. The system's libcrypt-dev, which conda's compiler doesn't see.",
        automatic="supplies the header.",
    ),
    Fault(
        "system-dev-header-missing",
        signs=[missing_header("|".join(_SYSTEM_HEADERS), last_resort=True)],
        derive=package_from(_SYSTEM_HEADERS),
        cause="{header|A header} belongs to a system library whose development package is not installed.",
        fix="Install it: on Debian or Ubuntu, `apt install {package|PACKAGE}`. Without root, take the library from "
        "conda-forge and add its include folder to CPATH.",
        avoid="Updating the graphics driver or CUDA.",
    ),
)
