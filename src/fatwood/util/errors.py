"""Defines the errors that fatwood reports as a message. Any other exception is a bug and keeps its traceback."""


class FatwoodError(RuntimeError):
    """The build or the command failed. The text names the cause and the next step."""

    exit_status = 1


class UsageError(FatwoodError):
    """The user gave a bad option or setting, or input that can't be read."""

    exit_status = 2


class ToolchainError(FatwoodError):
    """No toolchain on this machine fits, and none could be installed."""
