"""What is said when no sign fits. diagnose.py and unexplained.py choose among these from the log's structure."""

from __future__ import annotations

from fatwood.diagnose.entry import Fault, Rank

FAULTS = (
    Fault(
        "user-code-error",
        cause="The compiler rejects the project's own code[[ at {place}]][[: {message}]]",
        fix="Correct {place|that line}; later errors in the file may only follow from it. If the code is someone "
        "else's and builds for them, compare your torch and CUDA versions with theirs.",
        avoid="Reinstalling torch, CUDA or ninja.",
    ),
    Fault(
        "unknown",
        rank=Rank.INFERRED,
        cause="fatwood doesn't know this failure. Its first real error is[[ in {place}]]: {message|quoted from the "
        "log}",
        fix="Start from that error, not from the lines after it. `fatwood doctor` checks the toolchain, and "
        "`fatwood explain --markdown` writes a report for the project's bug tracker.",
    ),
    Fault(
        "unknown/silent",
        cause="{tool|A build step} failed with no message, so the log doesn't show why.",
        fix="Check that TMP and TEMP (on Linux, TMPDIR) name a folder that exists, can be written and has room. Then "
        "run the failed command by hand, with `-v` for nvcc, and see which stage stops.",
        avoid="Changing versions at random: nothing in the log points to one.",
        automatic="runs a silent step again verbosely.",
    ),
    Fault(
        "unknown/cut-off",
        cause="The log says that a build failed, but the error itself is not in it.",
        fix="Capture all of the output, as in `pip install -v ... > build.log 2>&1`, or pass `verbose=True` to "
        "`load()`. The error stands above these lines.",
        avoid="Changing `ninja -v` to `ninja --version` in torch, which hides the error and builds nothing.",
        automatic="shows the first real error, and keeps the full log.",
    ),
)
