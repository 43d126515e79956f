"""Shuffles and votes that were written for GPUs before compute capability 7.0."""

from __future__ import annotations

from collections.abc import Sequence

from fatwood.diagnose.clue import Clue
from fatwood.diagnose.entry import Facts, Fault, Rank, says
from fatwood.diagnose.finding import Remedy
from fatwood.diagnose.wordings import undeclared
from fatwood.model.flags.warps import PASCAL_FLAG, SHUFFLES_HEADER

_SHUFFLE = r"__shfl(_up|_down|_xor)?"
_INSTRUCTIONS = ("shfl", "vote")
_PORT = (
    "Use `__shfl_sync`, `__ballot_sync` and their kin, with a mask of the threads that reach each call: `0xffffffff` "
    "where the whole warp does. With CUDA 12 or older, `-gencode arch=compute_60,code=sm_86`, with your GPU's number "
    "at the end, builds the file as it is."
)
_WRONG_MASK = (
    "`__activemask()` as the mask. After a branch it may hold a part of the warp, and sums come out too small."
)


def _quotes_a_shuffle(clue: Clue) -> bool:
    """nvcc names no function when a project's one overload is all that is left, but it quotes the line."""
    return clue.precedes(r"^(?:(?!error:).)*shfl(?:up|down|xor)?\(", 240)


def _remedy(places: Sequence[Facts]) -> Remedy:
    """Only ptxas names an instruction, and by then no declaration is missing."""
    is_declared = all(facts("instruction") in _INSTRUCTIONS for facts in places)
    return Remedy(
        "its shuffles and votes without _sync get the warp scheduling that they were written for",
        includes=() if is_declared else (SHUFFLES_HEADER,),
        nvcc_flags=(PASCAL_FLAG,),
    )


FAULTS = (
    Fault(
        "warp-intrinsics-removed",
        signs=[
            undeclared(_SHUFFLE),
            says("Instruction {instruction} without .sync is not supported"),
            says(
                "error: no instance of <overloaded function|function template> {name} matches",
                when=lambda clue: clue.like("name", _SHUFFLE),
            ),
            says("error: no suitable constructor exists to convert from", when=_quotes_a_shuffle),
        ],
        remedy=_remedy,
        cause="{place|The source} uses a shuffle or a vote without `_sync`, which CUDA doesn't have for compute "
        "capability 7.0 and later.",
        fix=_PORT,
        avoid=_WRONG_MASK,
        automatic="compiles the file with the warp scheduling that it was written for.",
    ),
    Fault(
        "warp-intrinsics-beside-newer-code",
        signs=[says("The file has shuffles or votes without _sync, and also")],
        rank=Rank.SWEEPING,
        cause="A file has shuffles or votes without `_sync`, which need the warp scheduling of GPUs before compute "
        "capability 7.0. It also has code that can't be compiled for that scheduling, which the error names.",
        fix=f"{_PORT} Or move the kernels that use them to a file of their own.",
        avoid=_WRONG_MASK,
    ),
)
