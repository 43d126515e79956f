"""Takes requests to results: from the cache if it has them, else through toolchain, repairs, plan and steps.

A hit has a budget of milliseconds, so what only a real build needs is imported when there is one.
"""

from __future__ import annotations

from collections.abc import Sequence

from fatwood import settings
from fatwood.cache.store import Store
from fatwood.engine.build_folder import cleared_at
from fatwood.engine.lookup import look_up
from fatwood.engine.order import Order, Result, blamed_on
from fatwood.flags.shell import NeedsShell
from fatwood.flags.tidy import tidy
from fatwood.request import Request
from fatwood.target import Target


def build(target: Target, requests: Sequence[Request], started: int | None = None) -> list[Result]:
    """`started` is the time in nanoseconds at which the asking process first asked for a build."""
    orders, store = [], Store()
    for request in requests:
        try:
            with blamed_on(request.name):
                orders.append(Order(tidy(request, target.python.windows), target, settings.FAST.get(), started))
                orders[-1].cleared_at = cleared_at(request.directories[-1], store)
        except NeedsShell as text:  # only `load` has shell text, and it asks for one build
            return [Result(hand_back=f"its flags need a shell: {text}")]
    if settings.CHECK.get():
        from fatwood.engine.checking import build_checked

        return build_checked(orders)
    return fulfil(orders, store)


def fulfil(orders: Sequence[Order], store: Store) -> list[Result]:
    results = {order: look_up(order, store) for order in orders}
    if missing := [order for order, result in results.items() if result is None]:
        with store.locked((order.key for order in missing), missing[0].request.name):
            results.update({order: look_up(order, store) for order in missing})  # another may just have built it
            if missing := [order for order in missing if results[order] is None]:
                from fatwood.engine.schedule import build_all

                results.update(build_all(missing, store))
    return [result for result in results.values() if result]
