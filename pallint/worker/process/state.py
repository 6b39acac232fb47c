"""What one worker process knows: its request, the launches in progress, where records go."""

import collections
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..protocol import (
    Attempt,
    CheckedLaunch,
    Context,
    Location,
    Part,
    Record,
    Request,
    StandIn,
    encode,
)


class Mismatch(NamedTuple):
    """The body of an `inline_mgpu` returned something other than it declared."""

    text: str
    declared: Location | None
    correction: tuple[str, str] | None = None


@dataclass(eq=False)
class Call:
    """One call of a launch, from the user's line to its results."""

    site: Location
    callers: tuple[Location, ...]
    backend: str | None = None  # if its arguments or its module show one
    kernel: Location | None = None
    operands: tuple[str, ...] = ()
    parts: list[Part] = field(default_factory=list)
    settings: dict[Any, Any] = field(default_factory=dict)  # JAX's thread-local options
    expects_error: bool = False  # it stands in a block such as `with pytest.raises(...)`
    attempt: Attempt | None = None
    repeats_an_operand: bool = False
    outline: Any = None  # of the last computation that it was lowered in
    roots: dict[tuple[int, Any], Any] = field(default_factory=dict)  # by operand and its shape
    is_dropped: bool = False  # it is traced, but no computation needs its results
    has_failed: bool = False
    stand_in: StandIn | None = None  # it has been lowered to zeros, with no callback
    mismatch: Mismatch | None = None

    @property
    def is_guessed(self) -> bool:
        return self.attempt is not None and self.attempt.is_guessed

    def inside(self, trail: Iterable[Location]) -> tuple[Location, ...]:
        """A trail without the frames that led to the launch."""
        outside = {(each.filename, each.row, each.column) for each in (self.site, *self.callers)}
        return tuple(at for at in trail if (at.filename, at.row, at.column) not in outside)

    def context(self, backend: str | None = None) -> Context:
        backend = backend or self.backend or STATE.request.backend
        return Context(
            self.site,
            backend,
            STATE.request.chips[family_of(backend)]["name"] if backend else None,
            self.operands,
            self.kernel,
            tuple(dict.fromkeys(self.parts)),
            self.callers,
            self.attempt.id if self.attempt else None,
            test=STATE.test,
        )


def family_of(backend: str) -> str:
    return "tpu" if backend == "tpu" else "gpu"


class _ThreadState(threading.local):
    call: Call | None = None
    family: str | None = None  # of the launch that this thread traces or checks
    is_checking: bool = False  # the thread is pallint's own: the hooks stand aside


@dataclass
class Trust:
    """How far the values of the running program, test or entry can be believed."""

    stand_in: StandIn | None = None  # the first result that was made up
    is_lineage_lost: bool = False  # so any array may derive from a made-up one
    repeats: collections.Counter[object] = field(default_factory=collections.Counter)
    ending: str | None = None  # why it was ended
    comparison: Any = None  # the last one that may have failed
    # The last arrays that came of launches and were read.
    fetched: collections.deque[Any] = field(default_factory=lambda: collections.deque(maxlen=4))

    def lose(self, stand_in: StandIn | None) -> StandIn | None:
        """Returns the first."""
        self.stand_in = self.stand_in or stand_in
        return self.stand_in


class State:
    request: Request

    def __init__(self) -> None:
        self.thread = _ThreadState()
        self.is_recording = False
        self.attempt: Attempt | None = None
        self.program_family: str | None = None  # the kind of chip that it has been shown
        self.is_abstract = False  # nothing that is lowered now will run
        self.test: str | None = None
        self.expected_errors = 0  # launches made in order to see them fail
        self.trust = Trust()
        self.exported: StandIn | None = None  # a launch whose zeros have been serialised
        self.has_stood_in = False  # for a launch that failed to trace, which `jit` remembers
        self.show_progress: Callable[[str], None] | None = None  # if no parent process does
        self.differentiating: set[Location] = set()  # the lines that want a kernel's derivative
        self.settled: set[Location] = set()  # the launches that need no further guess

    def emit(self, record: Record) -> None:
        """Appends a record to this process's own file, so that a crash loses nothing."""
        is_real = self.attempt is None or not self.attempt.is_guessed
        if isinstance(record, CheckedLaunch) and (is_real or record.stage not in (None, "trace")):
            self.settled.add(record.context.site)
        path = os.path.join(self.request.folder, f"{os.getpid()}.records")
        with open(path, "ab") as file:
            file.write(f"{encode(record)}\n".encode())

    @contextmanager
    def calling(self, call: Call) -> Iterator[None]:
        thread = self.thread
        before = thread.call, thread.family
        thread.call = call
        thread.family = family_of(call.backend) if call.backend else thread.family
        try:
            yield
        finally:
            thread.call, thread.family = before

    def option(self, name: str) -> str:
        """An option as the user must spell it: pytest's plugin has a prefix."""
        return f"--{name}" if self.request.argv or self.request.jobs else f"--pallint-{name}"

    @contextmanager
    def standing_aside(self) -> Iterator[None]:
        before, self.thread.is_checking = self.thread.is_checking, True
        try:
            yield
        finally:
            self.thread.is_checking = before

    @property
    def is_comparing(self) -> bool:
        """Whether an entry is being held to its reference, on data that pallint has made."""
        return self.attempt is not None and self.attempt.equals is not None

    @property
    def is_watching(self) -> bool:
        return self.is_recording and not self.thread.is_checking


STATE = State()
