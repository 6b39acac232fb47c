"""The callback that takes a launch's place: it gathers each device's operands, and answers."""

import collections
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..checking.checker import CHECKER
from ..checking.visits import Prepared, Visit
from ..compat import arrays
from ..process import endings
from ..process.frames import user_stack
from ..process.state import STATE, Call
from ..protocol import StandIn
from ..results import stand_ins
from . import operands, runs

_MOST_REPEATS = 128  # of a launch with made-up results, which is more than a model has layers
_MOST_BYTES = 2**31  # of operands and results, within the budget
_MEETING_SECONDS = 30.0  # after which a device that has not made the launch is given up
_FROM_STAND_IN = "it may derive from a stand-in result"
_NOT_EVERYWHERE = "some devices do not make this launch"
_NOT_COMPUTED = "the launch could not be computed"
_TOO_LARGE = f"its operands and results take over {_MOST_BYTES >> 30} GiB, which needs `--simulate`"


@dataclass(eq=False)
class _Meeting:
    """One run of a launch, on all its devices. The first to come decides for all."""

    runs: list[runs.ComputationRun]
    is_trusted: bool
    shards: dict[int, list[Any]] = field(default_factory=dict)
    is_over: threading.Event = field(default_factory=threading.Event)
    results: list[Any] | None = None
    error: BaseException | None = None


class Repeats:
    """Ends a loop that keeps asking for a made-up result, since zeros may never end it."""

    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in = stand_in

    def __call__(self, device: int) -> Sequence[Any]:
        _count((self._stand_in, device), self._stand_in, runs.runs_of(None))
        return [np.False_]


def _count(launch: object, stand_in: StandIn, running: list[runs.ComputationRun]) -> None:
    STATE.trust.repeats[launch] += 1
    if STATE.trust.repeats[launch] > _MOST_REPEATS:
        callers = running[-1].callers if running else ()
        endings.end(stand_in, f"has made one launch {_MOST_REPEATS} times", callers)


class Receiver:
    """Each device calls it with the `wanted` operands, whenever it makes the launch.

    It returns the results if it `gives_results`, and else one flag for their zeros to wait for.
    """

    def __init__(self, prepared: Prepared, result_avals: Sequence[Any]) -> None:
        launch = prepared.launch
        self._prepared, self._result_avals = prepared, result_avals
        self._devices = getattr(launch.mesh, "size", 1)
        avals = map(arrays.physical, (*launch.in_avals, *result_avals))
        size = self._devices * sum(math.prod(a.shape) * a.dtype.itemsize for a in avals)
        self._obstacle = _obstacle(prepared, size)
        self._is_interpreted = bool(launch.params["interpret"])
        self.gives_results = bool(result_avals) and not (self._obstacle or self._is_interpreted)
        self.wanted = [
            index
            for index, aval in enumerate(launch.in_avals)
            if operands.is_table(aval) or not self._obstacle
        ]
        self._lock = threading.Lock()
        self._meetings: collections.deque[_Meeting] = collections.deque()
        self._patience = _MEETING_SECONDS
        # The frames that led to the computation. Those of a later run take their place.
        self._outside = set(user_stack())

    @property
    def _call(self) -> Call:
        return self._prepared.call

    def __call__(self, device: int, *given: Any) -> Sequence[Any]:
        """Returns a device's results. `given` is XLA's memory, and lasts only for this call."""
        meeting, is_last = self._join(device, given)
        try:
            if is_last:
                self._conclude(meeting)
            elif self.gives_results and not meeting.is_over.wait(self._patience):
                self._give_up(meeting)
                meeting.is_over.wait()
        except BaseException as error:
            meeting.error = error
            for run in meeting.runs:
                run.interruption = run.interruption or error
        finally:
            if is_last:
                meeting.is_over.set()
        if meeting.error:
            raise meeting.error
        if not self.gives_results:
            return [np.False_]
        if meeting.results is not None:
            return [each[device] for each in meeting.results]
        return stand_ins.arrays_for(self._prepared.launch.params, self._result_avals, given)

    def _join(self, device: int, given: Sequence[Any]) -> tuple[_Meeting, bool]:
        """The meeting that the device comes to, and whether it is the last."""
        values: list[Any] = [None] * len(self._prepared.launch.in_avals)
        with self._lock:
            meeting = next((each for each in self._meetings if device not in each.shards), None)
            if meeting is None:
                self._meetings.append(meeting := self._open())
            is_last = len(meeting.shards) + 1 == self._devices
            for index, array in zip(self.wanted, given, strict=False):
                stays = self.gives_results or (is_last and not self._obstacle)
                if meeting.is_trusted or self._is_genuine_table(meeting, index):
                    values[index] = array if stays else np.array(array)
            meeting.shards[device] = values
            if is_last:
                self._meetings.remove(meeting)
        return meeting, is_last

    def _is_genuine_table(self, meeting: _Meeting, index: int) -> bool:
        avals = self._prepared.launch.in_avals
        is_followed = meeting.runs and not STATE.trust.is_lineage_lost
        return bool(is_followed and operands.is_table(avals[index])) and all(
            run.is_genuine(self._call, len(avals), index) for run in meeting.runs
        )

    def _open(self) -> _Meeting:
        running = runs.runs_of(self._call)
        given = next(filter(None, (run.stand_in for run in running)), None)
        meeting = _Meeting(running, is_trusted=not (given or STATE.trust.is_lineage_lost))
        meeting.error = next(filter(None, (run.interruption for run in running)), None)
        for run in running:
            run.afterwards.add(self._offer_the_rest)
        try:
            if self._obstacle or not meeting.is_trusted:
                self._make_up(meeting, self._obstacle or "its operands may be made up too")
        except endings.EndedEarly as ended:
            meeting.error = ended
        return meeting

    def _conclude(self, meeting: _Meeting) -> None:
        visit = self._visit(meeting, _FROM_STAND_IN)
        for run in meeting.runs:
            run.launches[self._call] = visit.context
        if meeting.error:
            return
        if self._obstacle or not meeting.is_trusted:
            CHECKER.offer(visit)
            if self._obstacle in (None, _TOO_LARGE):
                CHECKER.skip(visit, self._obstacle or "an operand may derive from a stand-in")
            return
        meeting.results = CHECKER.results_of(
            visit, lambda: any(run.interruption for run in meeting.runs)
        )
        if meeting.results is None:
            self._make_up(meeting, _NOT_COMPUTED)

    def _make_up(self, meeting: _Meeting, reason: str) -> None:
        if self._is_interpreted or not self._result_avals:
            return
        own = StandIn(self._call.site, reason)
        for run in meeting.runs:
            run.stand_in = run.stand_in or own
        first = STATE.trust.lose(own) or own
        _count(self._prepared.context.key, first, meeting.runs)

    def _give_up(self, meeting: _Meeting) -> None:
        """Makes up the results of a meeting, unless all devices have come by now."""
        with self._lock:
            if meeting not in self._meetings:
                return
            self._meetings.remove(meeting)
        self._patience = 0
        try:
            CHECKER.offer(visit := self._visit(meeting, _NOT_EVERYWHERE))
            CHECKER.skip(visit, _NOT_EVERYWHERE)
            self._make_up(meeting, _NOT_EVERYWHERE)
        finally:
            meeting.is_over.set()

    def _offer_the_rest(self) -> None:
        with self._lock:
            while self._meetings:
                meeting = self._meetings.popleft()
                if meeting.error is None:
                    CHECKER.offer(self._visit(meeting, _NOT_EVERYWHERE))

    def _visit(self, meeting: _Meeting, reason: str) -> Visit:
        inside = [at for at in self._call.callers if at not in self._outside]
        outside = [at for run in meeting.runs[-1:] for at in run.callers]
        visit = operands.visit_with(self._prepared, meeting.shards, reason)
        return visit.called_from((*inside, *outside))


def _obstacle(prepared: Prepared, size: int) -> str | None:
    """Why no run of the launch is computed."""
    if not prepared.known.is_accepted:
        return stand_ins.REJECTED
    if not (STATE.request.computes_results or STATE.is_comparing):
        return "nothing is simulated" + " without `--simulate`" * bool(STATE.request.jobs)
    return _TOO_LARGE if size > _MOST_BYTES and not STATE.request.simulate else None
