"""The errors that fatwood reports as a message. Anything else is a bug of ours and keeps its traceback."""


class FatwoodError(RuntimeError):
    """A failure whose text names the cause and the next step."""

    exit_status = 1


class UsageError(FatwoodError):
    """The user's mistake: a bad option or setting, or input that can't be read."""

    exit_status = 2


class ToolchainError(FatwoodError):
    """The machine's: no toolchain fits, and none could be installed."""
