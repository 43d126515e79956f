"""Builds libraries with fatwood or with torch's builder, and never loads one. It imports torch once.

It uses only fatwood's public interface, so PYTHONPATH may lead to any version of fatwood.
"""

from __future__ import annotations

import contextlib
import importlib.util
import io
import json
import os
import sys
from types import ModuleType
from typing import Any

import torch

import fatwood


def unpatched_builder() -> ModuleType:
    """Return a second copy of torch's builder module, which fatwood doesn't know of."""
    path = os.path.join(os.path.dirname(torch.__file__), "utils", "cpp_extension.py")
    spec = importlib.util.spec_from_file_location("torch.utils.unpatched_cpp_extension", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build(request: dict[str, Any], oracle: ModuleType) -> dict[str, Any]:
    loaded: list[str] = []
    notices = io.StringIO()
    torch.ops.load_library = loaded.append
    vars(oracle)["CUDA_HOME"] = request["cuda_home"]
    load = oracle.load if request["by_torch"] else fatwood.load
    try:
        with contextlib.redirect_stderr(notices):
            load(**request["arguments"], is_python_module=False)
    except Exception as error:  # Whatever goes wrong is the outcome of this build.
        return {"error": f"{type(error).__name__}: {error}", "notices": notices.getvalue()}
    return {"library": str(loaded[-1]), "notices": notices.getvalue(), "fatwood": os.path.dirname(fatwood.__file__)}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    oracle = unpatched_builder()
    for line in sys.stdin:
        print(json.dumps(build(json.loads(line), oracle)), file=answers, flush=True)


if __name__ == "__main__":
    main()
