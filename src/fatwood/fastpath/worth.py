"""Decides, before any tool has run, whether a source is for the fast path at all."""

from __future__ import annotations

import re

from fatwood.plan.model import Staged
from fatwood.source.closure import Closure

_LARGE_LIBRARIES = ("torch/", "ATen/", "c10/", "caffe2/", "TH/", "THC/", "thrust/", "cub/")
# Each of these changes the preprocessor's output, reads the source a second time, or names a file after it.
_NEEDS_SOURCE = re.compile(
    r"(?:^|[ ,])(?:-P|-CC?|-d[DMINU]|-g\w*3|-gsplit-dwarf|-f(?:directives-only|preprocessed|input-charset=\S+|modules\S*"
    r"|profile-\S+|test-coverage)|--?(?:coverage|save-temps\S*|keep|traditional\S*)|[-/](?:source-charset:\S+|Y[cu]\S*)"
    r"|-Wp,-M\S*|-MM?D|-include-pch)(?=$|[ ,])"
)


def why_plain(staged: Staged, closure: Closure) -> str | None:
    """Return why the source is compiled as it is, if there is a reason."""
    if staged.language == "c" or not (
        closure.has_computed_include or any(name.startswith(_LARGE_LIBRARIES) for name in closure.outside)
    ):
        return "it includes none of torch's headers"
    if staged.embeds:
        return "its assembly may read other files"
    if flag := _NEEDS_SOURCE.search(" ".join(staged.flags)):
        return f"it is compiled with {flag[0].strip(' ,')}"
    return None
