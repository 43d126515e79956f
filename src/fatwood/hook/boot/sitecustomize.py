"""Starts the hook in every Python under `fatwood run`, which puts this folder on PYTHONPATH.

The folder must hold nothing else. Any Python may read this file, including 2.7.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

# Import the sitecustomize that this one hides, such as Debian's. It must run first, because pip's rewrites the path.
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
    if sys.version_info >= (3, 4):  # noqa: UP036
        sys.modules.setdefault("_fatwood_hook", type(sys)("_fatwood_hook")).__path__ = [os.path.dirname(_here)]
        __import__("_fatwood_hook.watch").watch.start()
