"""FATWOOD_CHECK: after each build, the plain one, and an error if they differ."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from fatwood import console, toolchain
from fatwood.engine import fulfil
from fatwood.engine.order import BuildFailure, Order, Result, blamed_on
from fatwood.fastpath.verify.compare import differences
from fatwood.target import Target

_SHOWN = 6


def check_against_plain(orders: Sequence[Order], results: Sequence[Result]) -> None:
    pairs = [
        (order, result)
        for order, result in zip(orders, results, strict=True)
        if order.fast and order.request.kind == "library"
    ]
    if not pairs:
        return
    console.say("building again with the full headers, to compare")
    with tempfile.TemporaryDirectory(prefix="fatwood-check-") as folder:
        plain_orders = [
            Order(
                replace(
                    order.request, output=os.path.join(folder, str(number), os.path.basename(order.request.output))
                ),
                order.target,
                fast=False,
            )
            for number, (order, _) in enumerate(pairs)
        ]
        for (order, fast), plain in zip(pairs, fulfil(plain_orders), strict=True):
            with blamed_on(order.request.name):
                found = differences(
                    fast.load, plain.load, find_cuobjdump(order.target) if order.request.with_cuda else None
                )
            if found:
                more = [f"and {len(found) - _SHOWN} more"] * (len(found) > _SHOWN)
                advice = (
                    "This is a fault of fatwood's: please report it, and build with FATWOOD_FAST=0 until it is fixed."
                )
                raise BuildFailure(
                    order.request.name, "\n".join(["its fast and plain builds differ:", *found[:_SHOWN], *more, advice])
                )
            console.say(f"checked {order.request.name}: the fast and the plain build don't differ")


def find_cuobjdump(target: Target) -> str | None:
    """NVIDIA's nvcc wheel has none, but Triton, which comes with torch, does."""
    found = toolchain.find(toolchain.Needs(target, cuda=True))
    packages = os.path.dirname(target.torch.root)
    folders = [os.path.dirname(found.cuda.nvcc)] if found and found.cuda else []
    folders += [os.path.join(packages, "nvidia", f"cu{(target.torch.cuda or [0])[0]}", "bin")]
    folders += [
        os.path.join(packages, "triton", *place, "bin") for place in (("backends", "nvidia"), ("third_party", "cuda"))
    ]
    return shutil.which("cuobjdump", path=os.pathsep.join([*folders, *os.get_exec_path()]))
