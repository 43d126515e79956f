"""Prints the value of each host probe of a library, and then exits as usual, so that its destructors run.

python probe_host.py LIBRARY PROBE...
"""

import ctypes
import sys

if __name__ == "__main__":
    library = ctypes.CDLL(sys.argv[1])
    for name in sys.argv[2:]:
        probe = library[name]
        probe.restype = ctypes.c_double
        print(f"{name} = {probe()!r}", flush=True)
