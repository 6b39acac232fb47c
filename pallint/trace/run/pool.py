"""Workers that stay alive between orders, one for each core."""

import contextlib
import itertools
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pallint.cores import usable_cores
from pallint.errors import PallintError
from pallint.trace.run.process import TracingWorker
from pallint.worker.protocol import Order, OrderServed, Record, Request

_POLL_SECONDS = 0.01
_AHEAD = 2  # orders that a worker holds, so that it never waits for the next
_ORDERS_PER_WORKER = 4  # fewer would not repay its import of jax
_MOST_HANGS = 2


class Pool:
    """Close it afterwards."""

    def __init__(self, request: Request, python: str) -> None:
        self._request, self._python = replace(request, takes_orders=True), python
        self._members: list[_Member] = []
        self._grow(2)

    def run(self, orders: Sequence[Order]) -> Iterator[tuple[Order, list[Record]]]:
        """The records of each order, as it ends. Those after a few hangs are dropped."""
        waiting, hangs = deque(orders), 0
        while waiting or any(member.orders for member in self._members):
            self._grow(-(-len(waiting) // _ORDERS_PER_WORKER))
            for _, member in itertools.product(range(_AHEAD), self._members):
                if waiting and member.is_ready and len(member.orders) < _AHEAD:
                    member.give(waiting.popleft())
            time.sleep(_POLL_SECONDS)
            for member in list(self._members):
                is_alive = member.worker.poll()
                yield from member.served()
                if not is_alive:
                    yield from self._bury(member)
                    waiting.extendleft(reversed(member.orders))
                    hangs += member.worker.has_hung
            if hangs >= _MOST_HANGS:
                waiting.clear()

    def close(self) -> None:
        while self._members:
            self._members.pop().resources.close()

    def _grow(self, wanted: int) -> None:
        while len(self._members) < min(wanted, usable_cores()):
            self._members.append(_Member(self._request, self._python))

    def _bury(self, member: "_Member") -> Iterator[tuple[Order, list[Record]]]:
        death = member.worker.cause_of_death()
        self._members.remove(member)
        member.resources.close()
        if not member.is_ready:
            raise PallintError(f"{self._python} cannot import jax: {death.text}")
        if member.orders:
            order = member.orders.popleft()
            yield order, [*member.worker.records, replace(death, attempt=order.attempt.id)]


class _Member:
    def __init__(self, request: Request, python: str) -> None:
        self.orders: deque[Order] = deque()
        self.is_ready = False  # it has imported jax
        with contextlib.ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="pallint-", ignore_cleanup_errors=True)
            own = replace(request, folder=stack.enter_context(folder))
            self.worker = TracingWorker(own, python, None)
            stack.enter_context(self.worker.started())
            self.resources = stack.pop_all()

    def give(self, order: Order) -> None:
        self.orders.append(order)
        self.worker.send(order)

    def served(self) -> Iterator[tuple[Order, list[Record]]]:
        records = self.worker.records
        self.is_ready = self.is_ready or bool(records)
        while self.orders and (end := OrderServed(self.orders[0].attempt.id)) in records:
            count = records.index(end)
            yield self.orders.popleft(), records[:count]
            del records[: count + 1]
