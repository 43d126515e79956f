"""The doctor's round: torch, the GPU, each candidate, and the proof. It downloads nothing."""

from __future__ import annotations

import os
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from fatwood.commands.doctor import checks, smoke_test
from fatwood.commands.doctor.probe_process import ProbeProcess
from fatwood.diagnose.catalogue import finding
from fatwood.diagnose.finding import Evidence, Finding
from fatwood.execute.scratch import temporary_root
from fatwood.model.target import Target, show_version
from fatwood.toolchain import Requirements, Toolchain, probe_cache
from fatwood.toolchain.candidate import describe
from fatwood.toolchain.select import refusal, report, survey
from fatwood.toolchain.select.decision import Decision, decide


@dataclass
class Examination:
    setting: dict[str, str]  # python, torch, gpu
    outcome: dict[str, str] = field(default_factory=dict)  # install, proof
    rows: list[report.Row] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def examine(visit: ProbeProcess) -> Examination:
    description = visit.describe()
    python, target = description.python, description.target
    result = Examination({"python": f"{show_version(python.version)} ({python.executable})"})
    if target is None:
        problem = description.torch_problem
        result.setting["torch"] = "does not import" if problem else "not installed"
        result.rows = survey.unjudged(python)
        broken = finding("torch-broken", [Evidence(0, problem)], problem=problem.rstrip(".")) if problem else None
        result.findings.append(broken or finding("torch-missing", python=python.executable))
        return result

    decision = decide(Requirements(target, cuda=bool(target.torch.cuda)), probe_cache.FileWatch(fresh=True))
    result.setting.update(_facts(target))
    result.rows = survey.judged(decision)
    # On a machine with no trace of CUDA, a CPU-only torch is what its user wants.
    has_cuda = shutil.which("nvidia-smi") or any(row.kind == "toolkit" and row.name for row in result.rows)
    if not target.torch.cuda and not target.torch.rocm and has_cuda:
        result.findings.append(finding("cpu-only-torch", torch=target.torch.version))
    result.findings += checks.gpu_findings(target)

    if decision.ready:
        result.outcome["proof"], failures = _prove(decision.ready, target, visit, run=not result.findings)
        result.findings += failures
    elif decision.downloads:
        what = " and ".join(map(describe, decision.downloads))
        result.outcome["install"] = f"the first build will download {what}; `fatwood toolchain install` does it now"
        result.outcome["proof"] = "waits for that"
    else:
        result.outcome["proof"] = "no toolchain fits"
        result.findings.append(_nothing_fits(decision, result.rows))
    result.findings += _about_choices(result.rows, target)
    result.findings += checks.edit_findings(target.torch)
    result.findings = _first_of_each(result.findings)
    return result


def _facts(target: Target) -> dict[str, str]:
    torch = target.torch
    if not torch.cuda:
        kind = "ROCm: its builds go to torch's own builder" if torch.rocm else "CPU-only: C++ extensions only"
        return {"torch": f"{torch.version}, {kind}"}
    gpus = ", ".join(map(checks.sm_name, target.gpus)) or "none visible"
    return {
        "torch": f"{torch.version}, CUDA {show_version(torch.cuda)}, C++{torch.standard}",
        "gpu": f"{gpus}, driver for CUDA {show_version(target.driver)}" if target.driver else gpus,
    }


def _prove(toolchain: Toolchain, target: Target, visit: ProbeProcess, run: bool) -> tuple[str, list[Finding]]:
    run = run and bool(toolchain.cuda and target.gpus)
    with tempfile.TemporaryDirectory(dir=temporary_root(), ignore_cleanup_errors=True) as scratch:
        built = smoke_test.build(toolchain, target, Path(scratch))
        if built.library is None:
            return "a tiny build failed", _explained(built.log)
        dll_folders = [os.path.dirname(toolchain.cuda.nvcc)] if toolchain.cuda else []
        problem = visit.load(
            built.library, [smoke_test.HOST_CHECK, *([smoke_test.GPU_CHECK] if run else [])], dll_folders
        )
    if problem:
        smoke_test.forget(built.library)
        return "a tiny library was built, and failed here", _explained(problem)
    if toolchain.cuda is None:
        return "compiled, loaded and called a C++ function", []
    return "compiled, loaded and ran a kernel" if run else "compiled and loaded a kernel; it was not run", []


def _explained(log: str) -> list[Finding]:
    from fatwood.diagnose.explain import explain

    findings = explain(log) or [finding("unknown", [Evidence(0, log.strip().splitlines()[-1])])]
    # The lines are of a log that the user never sees, and the source is ours, so an error in it isn't theirs.
    return [
        replace(
            finding("unknown") if one.id == "user-code-error" else one,
            evidence=tuple(Evidence(0, evidence.text) for evidence in one.evidence),
        )
        for one in findings
    ]


def _nothing_fits(decision: Decision, rows: list[report.Row]) -> Finding:
    """Named after the fault that a build would meet first."""
    fix = " ".join(line.strip() for line in refusal.next_step(decision))
    if decision.lacking:
        fault = "python-h-missing" if decision.lacking[0].name == "python" else "cuda-headers-missing"
        return replace(finding(fault), fix=fix, automatic="")
    target = decision.demands.needs.target
    absent = {"compiler": "msvc-not-installed" if target.python.windows else "host-compiler-missing"}
    if decision.demands.needs.cuda:
        absent = {"toolkit": "cuda-toolkit-not-found", **absent}
    for kind, fault in absent.items():
        of_kind = [row for row in rows if row.kind == kind]
        if not of_kind:
            return replace(finding(fault), fix=fix, automatic="")
        if all(row.refusal for row in of_kind):
            return replace(_about(next((row for row in of_kind if row.name), of_kind[0])), fix=fix, automatic="")
    return replace(finding("no-toolchain"), fix=fix)


def _about_choices(rows: list[report.Row], target: Target) -> list[Finding]:
    """A variable that names something unfit breaks every other tool too. An unfit bystander is no fault."""
    at_fault = [row for row in rows if row.objections and (row.used or (row.named and row.refusal))]
    return [_about(row) for row in at_fault if row.kind == "compiler" or target.torch.cuda]


def _about(row: report.Row) -> Finding:
    objection = row.refusal or row.objections[0]
    return replace(finding(objection.fault), cause=f"{row.title} does not fit: {objection.reason}.")


def _first_of_each(findings: list[Finding]) -> list[Finding]:
    first: dict[str, Finding] = {}
    for one in findings:
        first.setdefault(one.id, one)
    return list(first.values())
