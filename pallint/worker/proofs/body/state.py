"""What a walk knows at one point of the launch."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...protocol import Problem
from ..kernel import Kernel
from ..places import Related
from ..wording import step_text
from .buffers import Buffer, Ref
from .cells import Box
from .garbage import Origins
from .ledger import Ledger, Moment
from .ops import Op, Value


class OutOfWork(Exception):
    """The walk has done as much as it may."""


@dataclass(eq=False)
class Flight:
    """One end of an asynchronous copy that nothing has waited for."""

    op: Op
    buffer: Buffer
    box: Box | None  # None if the data decides it
    is_destination: bool


class Credit(NamedTuple):
    """One signal or arrival, and the copies that waiting for it completes."""

    amount: int
    op: Op
    when: str
    flights: tuple[Flight, ...] = ()


@dataclass(eq=False)
class Counter:
    """One semaphore or barrier."""

    name: str
    credits: list[Credit] = field(default_factory=list)
    balance: int = 0
    waits: dict[int, list[Op]] = field(default_factory=dict)  # of a barrier, for each thread


class State:
    def __init__(self, kernel: Kernel, work: int) -> None:
        self.kernel, self.work = kernel, work
        self.point: tuple[int, ...] = ()
        self.thread = 0
        self.certain = True  # whether the code runs whatever the data is
        self.is_blind = False  # steps were left out, and may have written or signalled anything
        self.hangs = False  # what comes after a wait that never ends is of no interest
        self.moment = Moment(0, 0, "the kernel")
        self.problems: dict[tuple[str, Hashable], Problem] = {}
        self.origins, self.ledger = Origins(), Ledger()
        self.flights: list[Flight] = []
        self.counters: dict[Buffer, dict[Box, Counter]] = {}
        self.barrier: Buffer | None = None  # of `get_barrier_semaphore`
        self.uncommitted: dict[tuple[Buffer, Box], Op] = {}  # SMEM stores since `commit_smem`
        self.groups: list[list[Flight]] | None = [[]]  # copies to GMEM; the last group is open
        self.multiplying: list[Flight] = []  # what the last `wgmma` may still be reading
        self.last_gpu_wait: Op | None = None
        self.last_wgmma_wait: Op | None = None
        self.last_commit: Op | None = None
        self.inputs: list[Ref] = []  # those that no output aliases
        self.scoped_refs: dict[Op, list[Ref]] = {}
        self.shared: dict[Hashable, Any] = {}  # what the threads of one program have in common

    @property
    def is_threaded(self) -> bool:
        return any(count > 1 for count in self.kernel.threads.values())

    def spend(self, work: int) -> None:
        self.work -= work
        if self.work < 0:
            raise OutOfWork

    def enter_step(self, point: tuple[int, ...]) -> None:
        self.point = point
        self.moment = Moment(self.moment.step + 1, self.moment.iteration + 1, step_text(point))

    def enter_iteration(self, loop: Op, number: int) -> None:
        kind = "pipeline step" if loop.in_pipeline else "loop iteration"
        text = f"{kind} {number}" + (f" of {step_text(self.point)}" if self.point else "")
        self.moment = Moment(self.moment.step + loop.in_pipeline, self.moment.iteration + 1, text)

    def leave_loop(self, before: Moment) -> None:
        self.moment = Moment(self.moment.step, self.moment.iteration + 1, before.text)

    @contextmanager
    def in_doubt(self) -> Iterator[None]:
        """For code that may or may not run."""
        before, self.certain = self.certain, False
        try:
            yield
        finally:
            self.certain = before

    def is_new(self, key: tuple[str, Hashable]) -> bool:
        """Whether a mistake is sure to happen, and is not reported yet."""
        return self.certain and not self.hangs and key not in self.problems

    def use(self, value: Any, op: Op, purpose: str) -> None:
        """An index, mask or condition steers the kernel, so it must not be garbage."""
        if isinstance(value, Value):
            self.ledger.excuse(value.sources)
            if value.garbage is not None and value.garbage.size == 1:
                origin = self.origins[value.garbage.item()]
                if self.is_new(key := (origin.kind, origin.ref)):
                    self.problems[key] = origin.passing("store", op).problem(
                        self.kernel, f"uses it as {purpose}"
                    )

    def misplaced_stores(self) -> list[Related]:
        label = "this stores to the input `{}`, which is discarded"
        return [
            (label.format(ref.name), op.location) for ref in self.inputs for op in ref.unread_stores
        ]

    def land(self, flights: Any) -> None:
        landed = set(flights)
        self.flights = [flight for flight in self.flights if flight not in landed]

    def lose(self, buffer: Buffer) -> None:
        """Gives up on a buffer: from now on it is neither garbage nor out of balance."""
        buffer.tracked, buffer.ref.is_lost = False, True
        buffer.cells.fill(0)
        buffer.forget_numbers()
        self.ledger.excuse(self.ledger.read(buffer, buffer.whole))
        for counter in self.counters.pop(buffer, {}).values():
            self.land(flight for credit in counter.credits for flight in credit.flights)

    def lose_gpu_order(self) -> None:
        """For code that may commit stores and wait for copies unseen."""
        self.uncommitted.clear()
        self.multiplying = []
        self.land(flight for group in self.groups or () for flight in group)
        self.groups = None
