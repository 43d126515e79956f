"""Runs the device probes of one library after another. They share a process, since a CUDA context is slow to make."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from typing import Any

_DEVICE_TO_HOST = 2
_Numbers = ctypes.c_double * 32


class CudaError(Exception):
    pass


def run(path: str, probes: list[str]) -> dict[str, Any]:
    library = ctypes.CDLL(path)  # This handle finds the functions of the CUDA runtime too.

    def call(function: str, *arguments: Any) -> None:
        if status := library[function](*arguments):
            raise CudaError(f"{function} gave CUDA error {status}")

    out, size, lines = ctypes.c_void_p(), ctypes.c_size_t(ctypes.sizeof(_Numbers)), []
    call("cudaMalloc", ctypes.byref(out), size)
    for name in probes:
        numbers = _Numbers()
        try:
            call("cudaMemset", out, 0, size)
            call("cudaDeviceSynchronize")  # A probe may use another stream.
            library[name](out)
            call("cudaGetLastError")
            call("cudaDeviceSynchronize")
            call("cudaMemcpy", numbers, out, size, _DEVICE_TO_HOST)
        except CudaError as error:
            raise CudaError(f"{name}: {error}") from None
        written = {index: number for index, number in enumerate(numbers) if number}
        lines.append(f"{name} = {written}")
    call("cudaFree", out)
    return {"lines": lines}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What the libraries print is compared in the host's probes.
    for line in sys.stdin:
        try:
            answer = run(**json.loads(line))
        except (CudaError, OSError, AttributeError) as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
