"""Gets the hook into a Python that ignores PYTHONPATH: one with a `._pth` file, or one that is given `-I` or `-E`.

No variable reaches such a Python, so its command line is changed to name `fatwood_launcher.py` before the program.
`commands.py` makes that change, `program.py` runs the program, and `children.py` treats the program's children alike.
"""

LAUNCHER_NAME = "fatwood_launcher.py"
