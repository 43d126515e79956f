"""The choice itself: a pure function from demands and candidates to a set that fits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fatwood.toolchain.candidate import Candidate, Objection, Package
from fatwood.toolchain.model import Compiler, Toolkit
from fatwood.toolchain.select import rules
from fatwood.toolchain.select.demands import Demands

CCBIN = "-ccbin"
NVCC_HOST_ORIGINS = (CCBIN, "CC", "NVCC_CCBIN", "CUDAHOSTCXX")


@dataclass(frozen=True)
class Choice:
    host: Candidate[Compiler]
    toolkit: Candidate[Toolkit] | None = None
    cuda_host: Candidate[Compiler] | None = None
    accepted: tuple[Objection, ...] = ()  # what stands against it, and no other choice avoids

    @property
    def downloads(self) -> list[Package]:
        """The toolkit first: its own limits, once it is here, may change which compiler is needed."""
        parts = (self.toolkit, self.cuda_host, self.host)
        return list(dict.fromkeys(part.download for part in parts if part and part.download))


def choose(
    demands: Demands, toolkits: Sequence[Candidate[Toolkit]], compilers: Sequence[Candidate[Compiler]]
) -> Choice | None:
    """Candidates come in the order of the search, which settles ties."""
    if not demands.needs.cuda:
        host = _best_host(demands, compilers)
        return Choice(host, accepted=compiler_objections(host, None, demands)) if host else None

    pairs = [
        (toolkit, compiler, against + compiler_objections(compiler, toolkit.found, demands))
        for toolkit in toolkits
        if _possible(against := toolkit_objections(toolkit, demands))
        for compiler in compilers
    ]

    def rank(pair: tuple[Candidate[Toolkit], Candidate[Compiler], tuple[Objection, ...]]) -> tuple[object, ...]:
        toolkit, compiler, against = pair
        return (
            _count(against, "risk"),
            _lead_over_libstdcxx(compiler, demands),
            not toolkit.named,
            bool(toolkit.download),
            _count(against, "override"),
            _gap(toolkit, demands) if toolkit.download else 0,  # torch's own release is worth a compiler's download
            bool(compiler.download),
            _precedence(compiler, (*NVCC_HOST_ORIGINS, "CXX")),
            _distance(toolkit, demands),
            _is_clang(compiler),
        )

    best = min((pair for pair in pairs if _possible(pair[2])), key=rank, default=None)
    if best is None:
        return None
    toolkit, cuda_host, accepted = best
    # As with torch, CC and -ccbin speak for nvcc alone, and CXX for the rest. Where nobody spoke, one compiler does
    # both jobs. MSVC always does, since a toolset brings its own environment.
    alone = not cuda_host.named or cuda_host.origin == "CXX"
    others = [
        compiler
        for compiler in compilers
        if not compiler.download and (compiler.origin == "CXX" or not (alone or compiler.named))
    ]
    host = None if demands.needs.target.python.windows else _best_host(demands, others)
    if host is None or compiler_objections(host, None, demands):
        host = cuda_host
    return Choice(host, toolkit, cuda_host, accepted)


def _best_host(demands: Demands, compilers: Sequence[Candidate[Compiler]]) -> Candidate[Compiler] | None:
    def rank(compiler: Candidate[Compiler]) -> tuple[object, ...]:
        risks = _count(compiler_objections(compiler, None, demands), "risk")
        lead = _lead_over_libstdcxx(compiler, demands)
        return risks, lead, bool(compiler.download), compiler.origin != "CXX", compiler.named, _is_clang(compiler)

    possible = (compiler for compiler in compilers if _possible(compiler_objections(compiler, None, demands)))
    return min(possible, key=rank, default=None)


def toolkit_objections(toolkit: Candidate[Toolkit], demands: Demands) -> tuple[Objection, ...]:
    if toolkit.defect or toolkit.found is None:
        return (toolkit.defect,) if toolkit.defect else ()
    return tuple(rules.against_toolkit(toolkit.found, demands))


def suitable_toolkits(toolkits: Iterable[Candidate[Toolkit]], demands: Demands) -> list[Candidate[Toolkit]]:
    """Those that could serve this torch, given a compiler."""
    return [toolkit for toolkit in toolkits if _possible(toolkit_objections(toolkit, demands))]


def compiler_objections(
    compiler: Candidate[Compiler], toolkit: Toolkit | None, demands: Demands
) -> tuple[Objection, ...]:
    """With a toolkit, as the host compiler of its nvcc."""
    if compiler.defect or compiler.found is None:
        return (compiler.defect,) if compiler.defect else ()
    paired = rules.against_pair(toolkit, compiler.found, demands) if toolkit else ()
    return (*rules.against_compiler(compiler.found, demands), *paired)


def _possible(objections: Iterable[Objection]) -> bool:
    return not _count(objections, "never")


def _count(objections: Iterable[Objection], weight: str) -> int:
    return sum(objection.weight == weight for objection in objections)


def _precedence(compiler: Candidate[Compiler], origins: tuple[str, ...]) -> int:
    return origins.index(compiler.origin) if compiler.named else len(origins)


def _lead_over_libstdcxx(compiler: Candidate[Compiler], demands: Demands) -> int:
    """Where every compiler is newer than Python's libstdc++, the nearest asks for the fewest symbols that it lacks."""
    glibcxx = compiler.found.glibcxx if compiler.found else None
    return max(0, glibcxx - demands.glibcxx) if glibcxx and demands.glibcxx else 0


def _is_clang(compiler: Candidate[Compiler]) -> bool:
    """torch is built with gcc, and projects are tried with it."""
    return bool(compiler.found and compiler.found.family == "clang")


def _gap(toolkit: Candidate[Toolkit], demands: Demands) -> int:
    wanted = demands.needs.target.torch.cuda
    assert toolkit.found and wanted
    return abs(toolkit.found.version[1] - wanted[1])


def _distance(toolkit: Candidate[Toolkit], demands: Demands) -> tuple[bool, bool, int]:
    """How far it is from the ideal, which knows each GPU by name, is no newer than the driver, and is torch's own."""
    target, found = demands.needs.target, toolkit.found
    assert found
    unknown_gpu = any(major * 10 + minor not in found.archs for major, minor in target.gpus)
    return unknown_gpu, bool(target.driver and found.version[:2] > target.driver), _gap(toolkit, demands)


def passed_over(
    choice: Choice, demands: Demands, toolkits: Sequence[Candidate[Toolkit]], compilers: Sequence[Candidate[Compiler]]
) -> tuple[str, ...]:
    """A sentence for each choice of the user's that was not taken."""
    sentences = []
    chosen = choice.toolkit
    for toolkit in toolkits:
        if toolkit.named and chosen and not (chosen.named and chosen.origin == toolkit.origin):
            against = toolkit_objections(toolkit, demands)
            reason = against[0].reason if against else "no host compiler here suits it"
            sentences.append(f"{toolkit} is passed over: {reason}. Using {chosen}.")
    for compiler in compilers:
        if not compiler.named or compiler is choice.cuda_host:
            continue
        for_nvcc = compiler.origin != "CXX" or compiler is choice.host
        used = choice.cuda_host if for_nvcc else choice.host
        against = compiler_objections(compiler, chosen.found if chosen and for_nvcc else None, demands)
        # With no objection it gave way to another choice of the user's, as it would with torch.
        if used and against and not (compiler is choice.host and used.named):
            role = " for CUDA files" if compiler is choice.host else ""
            if used is not compiler:
                sentences.append(f"{compiler} is passed over{role}: {against[0].reason}. Using {used.found}.")
    return tuple(sentences)
