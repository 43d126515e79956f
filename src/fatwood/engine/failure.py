"""A failed step: its log, its cause, and the error that the user gets."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

from fatwood.engine.order import BuildFailure
from fatwood.execute.runner import Outcome
from fatwood.faults.finding import Finding
from fatwood.files import publishing
from fatwood.plan.gnu import restore_paths
from fatwood.redact import redact

_KILLED = 137
_EXCERPT_LINES = 6
_LINE_LENGTH = 400


def transcript(outcome: Outcome) -> str:
    """The command, and what it printed."""
    printed = restore_paths(outcome.printed, outcome.step).encode("utf-8", "surrogateescape").decode(errors="replace")
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return f"{join(outcome.step.argv)}\n{printed}" + "Killed\n" * (outcome.status == _KILLED)


class StepFailed(Exception):
    def __init__(self, what: str, outcome: Outcome, note: str = "", appendix: str = "") -> None:
        """`note` is a line for the message, and `appendix` is more text for the full log."""
        self.what = what
        self.outcome = outcome
        self._note = note
        self._appendix = appendix
        self.log = f"FAILED: {what}\n{transcript(outcome)}"

    @property
    def printed(self) -> str:
        return restore_paths(self.outcome.printed, self.outcome.step)

    @cached_property
    def findings(self) -> list[Finding]:
        from fatwood.faults.diagnose import explain

        return explain(self.log)

    @property
    def is_killed(self) -> bool:
        return any(finding.remedy and finding.remedy.alone for finding in self.findings)

    @property
    def first_line(self) -> str:
        from fatwood.faults.diagnose import first_error

        return next((evidence.text[:_LINE_LENGTH] for evidence in first_error(self.log)), "it failed")

    def as_error(self, name: str, preamble: str, folder: Path, key: str) -> BuildFailure:
        """Its last ten lines stand alone, since pip and uv show little else."""
        from fatwood.faults import render
        from fatwood.faults.diagnose import first_error

        excerpt = [evidence.text[:_LINE_LENGTH] for evidence in first_error(self.log)[:_EXCERPT_LINES]]
        lines = [self.log.partition("\n")[0].replace("FAILED:", "failed at"), *excerpt, render.short(self.findings)]
        lines += self.outcome.second_try.splitlines()[-1:] + self._note.splitlines()
        log = redact(preamble + self.log + self.outcome.second_try + self._appendix)
        for place in (folder, Path(tempfile.gettempdir())):
            with contextlib.suppress(OSError):
                path = place / f"fatwood-{os.path.basename(name)}-{key[:8]}.log"
                with publishing(path) as draft:
                    draft.touch(0o600)  # It quotes the source and the flags, and its folder may be shared.
                    draft.write_bytes(log.encode(errors="replace"))
                lines.append(f"full log: {path}")
                break
        return BuildFailure(name, "\n".join(line.rstrip() for line in lines))
