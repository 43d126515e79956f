"""Explains an extension that does not import."""

from __future__ import annotations

import re
import sys
import traceback

from .client import BuildError, Engine, say
from .facts import target_facts

_NAMES_EXTENSION = re.compile(
    r"\.so\b|\.pyd\b|\.dll\b|DLL load failed|cannot import name '_\w+'|No module named '[\w.]+\._\w+'"
)


def explain_import_error(engine: Engine, error: BaseException, path: str | None) -> str:
    """Return the cause and the fix, or an empty string if they are unknown."""
    target = target_facts() if hasattr(sys.modules.get("torch"), "__version__") else None
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return str(engine.ask("explain_import", target=target, text=text, path=path))


def explain_uncaught(error: BaseException, engine_address: str) -> None:
    """Print the cause of an uncaught error, if it concerns an extension and has not been explained yet."""
    if hasattr(error, "fatwood_explained") or not _NAMES_EXTENSION.search(str(error)):
        return
    try:
        text = explain_import_error(Engine(engine_address), error, getattr(error, "path", None))
    except BuildError:
        return
    if text:
        say("the extension does not import\n" + text)
