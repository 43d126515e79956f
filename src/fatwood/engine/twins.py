"""A plain source that several extensions compile with other macros or include folders, which make no difference to it."""

from __future__ import annotations

from collections.abc import Callable

from fatwood.cache.sealed import digest_of
from fatwood.engine.objects import Objects
from fatwood.engine.preprocess import Preprocessed
from fatwood.engine.texts import Compiled
from fatwood.flags.options import INCLUDE_FOLDERS, without
from fatwood.plan.model import Staged

_OF_PREPROCESSOR = (*INCLUDE_FOLDERS, "-D", "-U")


def compiled_once(
    objects: Objects, staged: Staged, preprocessed: Preprocessed, compile_plain: Callable[[], Compiled]
) -> Compiled:
    """Equal preprocessed text and equal other options give the same object. Raise StepFailed or Unsupported."""
    workshop = objects.workshop
    text = "".join(piece for _, piece in preprocessed.files())
    options = without(objects.step(staged).argv, lambda item: item.name in _OF_PREPROCESSOR)
    key = digest_of([part.replace(staged.folder, "") for part in (text, *options)])
    with workshop.object_locks[key]:
        if key in workshop.twins:
            return Compiled(workshop.twins[key], {}, "", is_new=False)
        compiled = compile_plain()
        workshop.twins[key] = compiled.path
        return compiled
