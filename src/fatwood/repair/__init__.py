"""This package changes what a stale project hands to the compiler: its flags, added headers or edited copies.

The project's own files are never changed. `rules.py` lists the rules, which are under `torch/`, `cuda/`, `language/`,
`headers/` and `windows/`. `model.py` defines what a rule reads and returns, and `stage.py` plans the generated files.
"""
