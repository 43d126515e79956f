"""Patches `torch.utils.cpp_extension`, torch's builder, so that the engine runs its builds."""

if __name__ == "torch":
    # hook/ is on the module path, where this folder hides the real torch. Take it off, and import that one instead.
    import os
    import sys

    _hook = os.path.realpath(os.path.dirname(os.path.dirname(__file__)))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _hook]
    del sys.modules["torch"]
    __import__("torch")
