"""Compiles a plain source once for several extensions, if their macros and include folders make no difference to it."""

from __future__ import annotations

from collections.abc import Callable

from fatwood.cache.checksums import digest_of
from fatwood.fastpath.context import Compiled, FastPathContext, ObjectFacts
from fatwood.fastpath.preprocess import Preprocessed
from fatwood.model.flags.options import INCLUDE_FOLDERS
from fatwood.model.steps import StagedSource

_OF_PREPROCESSOR = (*INCLUDE_FOLDERS, "-D", "-U")


def compile_once(
    context: FastPathContext, staged: StagedSource, preprocessed: Preprocessed, compile_plain: Callable[[], Compiled]
) -> Compiled:
    """Return the object of an earlier compile with the same preprocessed text and options, or else compile the source.

    Raise StepFailed or Unsupported.
    """
    text, step = preprocessed.text(), context.steps.compile_step(staged)
    options = step.arguments.without(lambda item: item.name in _OF_PREPROCESSOR)
    key = digest_of([part.replace(staged.folder, "") for part in (text, step.argv[0], *options)])
    with context.locks[key]:
        if key in context.shared.duplicates:
            return Compiled(context.shared.duplicates[key], ObjectFacts(), "", is_new=False)
        compiled = compile_plain()
        context.shared.duplicates[key] = compiled.path
        return compiled
