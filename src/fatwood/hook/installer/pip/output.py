"""Captures the output of a failed build, which pip passes to a logger."""

from __future__ import annotations

from typing import Any

from .api import internal


class SubprocessOutput:
    """The output of the latest program that pip has run, or of the first one that failed."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.failed = False
        logger = internal("utils.logging").subprocess_logger
        level = "verbose" if hasattr(logger, "verbose") else "debug"
        self._log = getattr(logger, level)
        setattr(logger, level, self._capture)
        logger.addFilter(self._note_failure)

    def _capture(self, line: Any, *arguments: Any, **keywords: Any) -> None:
        if line == "Running command %s" and not self.failed:
            self.lines.clear()
        elif not arguments and not self.failed:
            self.lines.append(str(line))
        self._log(line, *arguments, **keywords)

    def _note_failure(self, record: Any) -> bool:
        if record.levelname == "ERROR" and not self.failed:
            self.failed = True
            self.lines.append("error: subprocess-exited-with-error")  # The log parser knows this line of pip's.
        return True
