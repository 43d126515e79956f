"""Faults of the machinery around the compilers: ninja, memory, paths, locks."""

from __future__ import annotations

import re

from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Fault, Rank, says
from fatwood.diagnose.finding import Remedy
from fatwood.diagnose.wordings import missing_library

_NO_NINJA = "builds without ninja."
_OUTPUT_MISSING = r"\.o:|lnk1181|dllloadfailed|cannotopensharedobject|nomodulenamed"


def _step_was_killed(clue: Clue) -> bool:
    """The shell's bare `Killed`, in the output of a build step."""
    log, start = clue.scene.log, clue.match.start
    bare = log.text[log.offset(start)] == "K" and not clue.precedes("^(by|with|signal|process)", 8)
    in_step = clue.scene.messages.step_at(start) in clue.scene.failed_steps
    return bare and (in_step or clue.follows(r"nvcc|cc1plus|cicc|-std=c\+\+", 2500))


def _is_ninjas_version(clue: Clue) -> bool:
    """It stands where ninja's first step would."""
    return clue.like("version", r"1\.\d\d?\.\d")


def _object_never_made(clue: Clue) -> bool:
    compiled = clue.scene.failed_steps or clue.mentions("Falling back to using the slow distutils")
    return (clue.windows or clue.follows(r"temp\.linux", 300)) and not (clue.scene.errors_by_step or compiled)


FAULTS = (
    Fault(
        "ninja-not-found",
        signs=[says("Ninja is required to load C++ extension", "Error: [Errno 2] No such file or directory: ninja")],
        cause="`load()` needs the ninja program, and no working one is on PATH. It is often installed in an "
        "environment that was not activated.",
        fix="Run `pip install ninja`, and activate the environment or put its bin (Scripts) folder on PATH.",
        avoid="Compiling ninja by hand.",
        automatic=_NO_NINJA,
    ),
    Fault(
        "ninja-version-edit",
        signs=[
            says(
                "<MAX_JOBS=N)|as the number of workers...|Compiling objects...>{version:number}",
                "Building extension module {module}<...>{version:number}",
                when=_is_ninjas_version,
            ),
            says(
                "1.{minor:number}<.git.kitware.jobserver-1|.git|><Loading extension module|g++ -|creating build/lib>",
                when=lambda clue: clue.like("minor", r"\d\d?\.\d") and clue.precedes(_OUTPUT_MISSING, 20000),
            ),
        ],
        explains=["ninja-version-edit/likely"],
        rank=Rank.MASK,
        cause="torch's cpp_extension.py was edited to run `ninja --version` in place of `ninja -v`. ninja prints its "
        "version[[, {version},]] and compiles nothing, which hides the real error.",
        fix="Undo the edit, or reinstall torch; then build again and read the error that appears.",
        avoid="That edit, which is often recommended: `-v` means verbose.",
        automatic="builds without ninja, and shows the real error.",
    ),
    Fault(
        "ninja-version-edit/likely",
        signs=[
            says(".o: No such file", when=_object_never_made),
            says("error LNK1181: ...temp.win...<.obj>", when=_object_never_made),
        ],
        rank=Rank.MASK,
        cause="The link lacks an object file, yet no compile failed. The usual reason is that torch's cpp_extension.py "
        "was edited to run `ninja --version` in place of `ninja -v`, so that nothing is compiled.",
        fix="Look for `--version` in `_run_ninja_build` of that file. Undo the edit, or reinstall torch; then build "
        "again and read the error that appears.",
        avoid="That edit, which is often recommended: `-v` means verbose.",
        automatic="builds without ninja, and shows the real error.",
    ),
    Fault(
        "compiler-output-decode",
        signs=[
            says(
                "UnicodeDecodeError: {codec} codec can't decode",
                when=lambda clue: clue.follows(r"runninjabuild|output\.decode|cppextension\.py.{0,200}decode", 700),
            )
        ],
        rank=Rank.MASK,
        cause="torch crashed while decoding the compiler's translated output[[ as {codec}]]. If the build had failed, "
        "its real error is not in this log.",
        fix="Pass `verbose=True` to `load()`, or run `ninja` in the build folder, to see the real error. "
        "`set VSLANG=1033` makes MSVC speak English, if that language pack is installed.",
        avoid="Changing the codec's name in torch's source.",
        automatic="reads compiler output in any language, and shows the real error.",
    ),
    Fault(
        "compiler-killed-oom",
        signs=[
            says("died due to signal 9", "<Killed signal terminated program|internal compiler error: Killed>"),
            says("<cc1plus: out of memory|virtual memory exhausted|LLVM ERROR: out of memory>"),
            says("<catastrophic error: out of memory|error C1060|error C1076|error C1002|error C3859>"),
            says(
                "<ptxas fatal: Memory allocation failure|unable to execute command: Killed|ld terminated with signal 9>"
            ),
            says("FAILED: [code=137]", "<nvcc|gcc|g++|c++> failed with exit <code|status> <137|-9>"),
            says("Killed", when=_step_was_killed),
        ],
        remedy=lambda places: Remedy("compiled alone, after running out of memory", alone=True),
        cause="The compiler was killed or could not get memory. In a build that nearly always means that the parallel "
        "jobs need more than the machine, the container or the scheduler allows.",
        fix="Run fewer jobs, with `MAX_JOBS=2` or 1, and build only your GPU's architecture with TORCH_CUDA_ARCH_LIST.",
        avoid="Reinstalling ninja or CUDA.",
        automatic="sizes the jobs to the memory, and retries a killed step alone.",
    ),
    Fault(
        "stale-jit-lock",
        signs=[
            says("file_baton.py<, line |:>{row:number}<,|> in wait", "wait (<torch/utils/|>file_baton.py:"),
            says("file_baton.py<:|>...in <FileBaton.|>wait(self)", "baton.wait() KeyboardInterrupt"),
        ],
        cause="`load()` is waiting for a file named `lock` in the extension's build folder. A build that was killed "
        "leaves that file behind, and later ones wait for ever.",
        fix="Make sure that no other process is building, then delete the `lock` file under ~/.cache/torch_extensions "
        "(or TORCH_EXTENSIONS_DIR).",
        avoid="Deleting the cache while another process, perhaps on another host, is building.",
        automatic="uses locks that end with their process.",
    ),
    Fault(
        "path-too-long",
        signs=[
            says(
                "Filename <longer than 260 characters|too long>",
                "<[WinError 206]|The filename or extension is too long>",
            ),
            says("C1083: Cannot open compiler generated file", "error C1081"),
            says("C1083: ...: Invalid argument", when=lambda clue: not clue.precedes("^nosuchfile", 12)),
            says(
                "<Could not open output file|error LNK1104:|ninja: error: mkdir(|error: could not create>{path:rest}",
                when=lambda clue: clue.windows and bool(re.search(r"\S{240}", clue.fact("path"))),
            ),
        ],
        cause="An object file's path is over Windows' limit of 260 characters: setuptools repeats the source's whole "
        "path under build\\temp, often inside pip's long temporary folder.",
        fix="Build from a short folder such as `C:\\src`, and for pip run `set TMP=C:\\t` and `set TEMP=C:\\t` first.",
        avoid="Relying on LongPathsEnabled, which not all of the tools honour.",
        automatic="gives objects short names.",
    ),
    Fault(
        "space-or-non-ascii-path",
        signs=[
            says("A single input file is required for a non-link phase"),
            missing_library(r"(Program|Files)\.obj"),
            says("UnicodeEncodeError: {codec} codec can't encode", when=lambda c: c.follows("writeninjafile", 900)),
            says("ninja: error: {path}, needed by", when=lambda clue: not clue.fact("path").isascii()),
        ],
        cause="A path or flag didn't reach the tool whole. A space in an unquoted path, or an MSVC `/flag` given "
        "straight to nvcc, counts as a second input file; and torch can't write some non-ASCII paths into build.ninja.",
        fix="Move the project and the environment to a path of plain letters with no spaces, and put `-Xcompiler` "
        "before each MSVC flag in the nvcc flags.",
        avoid="Assuming that it must be the path: check the flags too.",
        automatic="passes paths to the compilers as they are.",
    ),
    Fault(
        "pyd-locked-or-stale-cache",
        signs=[
            missing_library(r".*\.pyd"),
            says("error LNK1168"),
            says("<[WinError 5]|[WinError 32]|Permission denied:|could not delete>...<.pyd>"),
        ],
        cause="The build can't replace the old .pyd. A running Python or notebook still has it loaded, or the build "
        "folder is damaged.",
        fix="Close every Python that imported the module, delete its build folder, and build again.",
        avoid="Changing the library's version.",
        automatic="links each build to a new file.",
    ),
    Fault(
        "disk-full",
        signs=[says("No space left on device", "Disk quota exceeded", when=lambda clue: clue.scene.failed)],
        rank=Rank.SWEEPING,
        cause="A disk filled up during the build. Compilers write large temporary files.",
        fix="Free some space, or point TMPDIR (on Windows, TMP) at a disk that has a few GB.",
    ),
    Fault(
        "deepspeed-probe-noise",
        signs=[
            says(
                "Unable to <pre-compile|JIT load the> <async_io|gds>",
                when=lambda clue: clue.windows and clue.mentions("<aio|cufile>.lib"),
            )
        ],
        cause="DeepSpeed was told to build async_io or gds, which need libraries that only Linux has. In any other "
        "build, the line about aio.lib is a harmless probe.",
        fix="Run `set DS_BUILD_AIO=0` and `set DS_BUILD_GDS=0`, and build again.",
        avoid="Looking for aio.lib, or `pip install libaio`.",
    ),
)
