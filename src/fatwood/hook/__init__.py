"""The part of fatwood that runs inside the user's Python, which may be as old as 3.7, on the standard library alone.

`watch.py` starts it. `torch/` patches torch's builder, `installer/` acts inside pip and inside a project's build, and
both send their work to the engine, which is the rest of fatwood. `isolated/` reaches a Python that ignores PYTHONPATH.

These modules import each other relatively, and import nothing else of fatwood, because `fatwood run` and
`fatwood enable` load this folder by its path, as the package `_fatwood_hook`.
"""
