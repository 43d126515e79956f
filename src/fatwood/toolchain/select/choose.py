"""Chooses a toolkit and compilers that fit. This is a pure function of the constraints and the candidates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fatwood.toolchain.candidate import CCBIN, NVCC_HOST_VARIABLES, Candidate, Package, Problem
from fatwood.toolchain.model import Compiler, Toolkit
from fatwood.toolchain.select import rules
from fatwood.toolchain.select.constraints import Constraints

_NVCC_HOST_ORIGINS = (CCBIN, *NVCC_HOST_VARIABLES, "CXX")  # An earlier origin takes precedence.


@dataclass(frozen=True)
class Choice:
    """The candidates that were chosen. Some of them may still have to be downloaded."""

    host: Candidate[Compiler]
    toolkit: Candidate[Toolkit] | None = None
    cuda_host: Candidate[Compiler] | None = None
    accepted: tuple[Problem, ...] = ()  # The problems of this choice, which no other choice avoids.

    @property
    def downloads(self) -> list[Package]:
        """The packages to install.

        The toolkit comes first, since the limits in its headers may change which compiler is needed.
        """
        parts = (self.toolkit, self.cuda_host, self.host)
        return list(dict.fromkeys(part.download for part in parts if part and part.download))


class _Pair(NamedTuple):
    toolkit: Candidate[Toolkit]
    compiler: Candidate[Compiler]
    problems: tuple[Problem, ...]


def choose(
    constraints: Constraints, toolkits: Sequence[Candidate[Toolkit]], compilers: Sequence[Candidate[Compiler]]
) -> Choice | None:
    """Return the best candidates, or None if no set of them can work. Of equal candidates, the earlier one wins."""
    if not constraints.requirements.cuda:
        host = _best_host(constraints, compilers)
        return Choice(host, accepted=compiler_problems(host, None, constraints)) if host else None

    pairs = []
    for toolkit in suitable_toolkits(toolkits, constraints):
        own_problems = toolkit_problems(toolkit, constraints)
        for compiler in compilers:
            problems = own_problems + compiler_problems(compiler, toolkit.found, constraints)
            if _can_work(problems):
                pairs.append(_Pair(toolkit, compiler, problems))
    if not pairs:
        return None
    best = min(pairs, key=lambda pair: _rank(pair, constraints))
    return Choice(_host_beside(best.compiler, compilers, constraints), best.toolkit, best.compiler, best.problems)


def _rank(pair: _Pair, constraints: Constraints) -> tuple[object, ...]:
    """Return a key that sorts the best pair first."""
    toolkit, compiler, problems = pair
    return (
        _count(problems, "risk"),
        _lead_over_libstdcxx(compiler, constraints),
        not toolkit.named,
        bool(toolkit.download),
        _count(problems, "override"),
        # If a toolkit must be downloaded, torch's own release is worth the download of a compiler too.
        _minor_version_gap(toolkit, constraints) if toolkit.download else 0,
        bool(compiler.download),
        _NVCC_HOST_ORIGINS.index(compiler.origin) if compiler.named else len(_NVCC_HOST_ORIGINS),
        _distance_from_ideal(toolkit, constraints),
        _is_clang(compiler),
    )


def _host_beside(
    cuda_host: Candidate[Compiler], compilers: Sequence[Candidate[Compiler]], constraints: Constraints
) -> Candidate[Compiler]:
    """Return the compiler for the C++ files and the link, given nvcc's host compiler.

    As with torch, CC and -ccbin apply to nvcc alone, and CXX applies to the rest. If the user named no compiler, one
    compiler does both jobs. MSVC always does both, since a toolset brings its own environment.
    """
    if constraints.requirements.target.python.windows:
        return cuda_host
    is_for_nvcc_only = cuda_host.named and cuda_host.origin != "CXX"

    def is_eligible(compiler: Candidate[Compiler]) -> bool:
        return not compiler.download and (compiler.origin == "CXX" or (is_for_nvcc_only and not compiler.named))

    host = _best_host(constraints, list(filter(is_eligible, compilers)))
    return host if host and not compiler_problems(host, None, constraints) else cuda_host


def _best_host(constraints: Constraints, compilers: Sequence[Candidate[Compiler]]) -> Candidate[Compiler] | None:
    def rank(compiler: Candidate[Compiler]) -> tuple[object, ...]:
        risks = _count(compiler_problems(compiler, None, constraints), "risk")
        lead = _lead_over_libstdcxx(compiler, constraints)
        return risks, lead, bool(compiler.download), compiler.origin != "CXX", compiler.named, _is_clang(compiler)

    usable = (compiler for compiler in compilers if _can_work(compiler_problems(compiler, None, constraints)))
    return min(usable, key=rank, default=None)


def toolkit_problems(toolkit: Candidate[Toolkit], constraints: Constraints) -> tuple[Problem, ...]:
    if toolkit.defect or toolkit.found is None:
        return (toolkit.defect,) if toolkit.defect else ()
    return tuple(rules.check_toolkit(toolkit.found, constraints))


def suitable_toolkits(toolkits: Iterable[Candidate[Toolkit]], constraints: Constraints) -> list[Candidate[Toolkit]]:
    """Return the toolkits that could serve this torch, given a suitable compiler."""
    return [toolkit for toolkit in toolkits if _can_work(toolkit_problems(toolkit, constraints))]


def compiler_problems(
    compiler: Candidate[Compiler], toolkit: Toolkit | None, constraints: Constraints
) -> tuple[Problem, ...]:
    """Return the compiler's problems. If a toolkit is given, they include those as its nvcc's host compiler."""
    if compiler.defect or compiler.found is None:
        return (compiler.defect,) if compiler.defect else ()
    paired = rules.check_pair(toolkit, compiler.found, constraints) if toolkit else ()
    return (*rules.check_compiler(compiler.found, constraints), *paired)


def _can_work(problems: Iterable[Problem]) -> bool:
    return not _count(problems, "fatal")


def _count(problems: Iterable[Problem], severity: str) -> int:
    return sum(problem.severity == severity for problem in problems)


def _lead_over_libstdcxx(compiler: Candidate[Compiler], constraints: Constraints) -> int:
    """Return by how many symbol versions the compiler is ahead of the libstdc++ that Python loads.

    If every compiler is ahead, the nearest one asks for the fewest missing symbols.
    """
    glibcxx = compiler.found.glibcxx if compiler.found else None
    return max(0, glibcxx - constraints.glibcxx) if glibcxx and constraints.glibcxx else 0


def _is_clang(compiler: Candidate[Compiler]) -> bool:
    """Return whether the compiler is clang, which ranks last since torch and most projects are built with gcc."""
    return bool(compiler.found and compiler.found.family == "clang")


def _minor_version_gap(toolkit: Candidate[Toolkit], constraints: Constraints) -> int:
    wanted = constraints.requirements.target.torch.cuda
    assert toolkit.found and wanted
    return abs(toolkit.found.version[1] - wanted[1])


def _distance_from_ideal(toolkit: Candidate[Toolkit], constraints: Constraints) -> tuple[bool, bool, int]:
    """Return a key that sorts first a toolkit that knows each GPU, is no newer than the driver, and is torch's own."""
    target, found = constraints.requirements.target, toolkit.found
    assert found
    unknown_gpu = any(major * 10 + minor not in found.archs for major, minor in target.gpus)
    return (
        unknown_gpu,
        bool(target.driver and found.version[:2] > target.driver),
        _minor_version_gap(toolkit, constraints),
    )


def passed_over(
    choice: Choice,
    constraints: Constraints,
    toolkits: Sequence[Candidate[Toolkit]],
    compilers: Sequence[Candidate[Compiler]],
) -> tuple[str, ...]:
    """Return a sentence for each program that the user named and that isn't used, with the reason."""
    sentences = []
    chosen = choice.toolkit
    for toolkit in toolkits:
        if toolkit.named and chosen and not (chosen.named and chosen.origin == toolkit.origin):
            problems = toolkit_problems(toolkit, constraints)
            reason = problems[0].reason if problems else "no host compiler here suits it"
            sentences.append(f"{toolkit} is passed over: {reason}. Using {chosen}.")
    for compiler in compilers:
        if not compiler.named or compiler is choice.cuda_host:
            continue
        for_nvcc = compiler.origin != "CXX" or compiler is choice.host
        used = choice.cuda_host if for_nvcc else choice.host
        problems = compiler_problems(compiler, chosen.found if chosen and for_nvcc else None, constraints)
        # A compiler with no problem gave way to another that the user named, as it would with torch.
        if not problems or used is None or used is compiler or (compiler is choice.host and used.named):
            continue
        role = " for CUDA files" if compiler is choice.host else ""
        sentences.append(f"{compiler} is passed over{role}: {problems[0].reason}. Using {used.found}.")
    return tuple(sentences)
