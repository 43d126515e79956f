"""Turns the problems that were found with compilers and toolkits into the doctor's findings."""

from __future__ import annotations

from dataclasses import replace

from fatwood.diagnose.catalogue import finding
from fatwood.diagnose.finding import Finding
from fatwood.model.target import Target
from fatwood.toolchain.select import refusal
from fatwood.toolchain.select.decision import Decision
from fatwood.toolchain.select.report import Row


def why_nothing_fits(decision: Decision, rows: list[Row]) -> Finding:
    """Return the fault that a build would meet first, with the next step for this machine as its fix."""
    fix = " ".join(line.strip() for line in refusal.next_step(decision))
    if decision.lacking:
        fault = "python-h-missing" if decision.lacking[0].name == "python" else "cuda-headers-missing"
        return replace(finding(fault), fix=fix, automatic="")
    requirements = decision.constraints.requirements
    faults_if_absent = {"toolkit": "cuda-toolkit-not-found"} if requirements.cuda else {}
    faults_if_absent["compiler"] = (
        "msvc-not-installed" if requirements.target.python.windows else "host-compiler-missing"
    )
    for kind, fault in faults_if_absent.items():
        of_kind = [row for row in rows if row.kind == kind]
        if not of_kind:
            return replace(finding(fault), fix=fix, automatic="")
        if all(row.refusal for row in of_kind):
            first_working = next((row for row in of_kind if row.name), of_kind[0])
            return replace(_finding_for(first_working), fix=fix, automatic="")
    return replace(finding("no-toolchain"), fix=fix)


def bad_choices(rows: list[Row], target: Target) -> list[Finding]:
    """Return a finding for each program that is used despite a problem, or that the user named and that is unfit.

    A variable that names an unfit program breaks other tools too. An unfit program that nobody chose is no fault.
    """
    relevant = (row for row in rows if row.kind == "compiler" or target.torch.cuda)
    return [_finding_for(row) for row in relevant if (row.used and row.problems) or (row.named and row.refusal)]


def _finding_for(row: Row) -> Finding:
    problem = row.refusal or row.problems[0]
    return replace(finding(problem.fault), cause=f"{row.title} does not fit: {problem.reason}.")
