"""The one happens-before relation, for every schedule, from the signals and waits of one.

An event must come before a wait exactly if the wait cannot end without it. So each actor in turn is
held back, and let go one event at a time, while all others run as far as they can: a wait that ends
only then gets that event in its clock. The same run shows the most that each of the held actor's
own waits can have been signalled. A task is surely over after a wait only if the rest of that would
not have been enough. Where that takes an assumption about copies, the task says which.

That is exact as long as each semaphore has one actor that decrements it, since signals then never
stand in one another's way.
"""

from collections import defaultdict
from collections.abc import Hashable

from ..compat.ops import Dma
from .actors import Actor, Assumption, Counter, Signalled, Task, Waited
from .events import Lost, PhaseOverrun
from .run import UNLESS_ASKED, Run

_MOST_WORK = 6_000_000


def establish_order(run: Run) -> None:
    """Fills in the clocks of the waits, and who has seen each task end."""
    for counter in run.counters:
        if counter.is_lost:
            for task in filter(None, (signal.task for signal in counter.signals)):
                task.lose()
        elif counter.consumed and len({wait.actor for wait in counter.waits}) > 1:
            unchecked = "the other orders in which these waits may end"
            run.events.append(
                Lost(counter.waits[0].op, unchecked, "several threads compete in them")
            )
    for actors in _connected(run):
        if len(actors) * sum(len(actor.trace) for actor in actors) > run.budget(_MOST_WORK):
            _give_up(run, actors)
            continue
        for held in actors:
            _HeldBack(run, held, actors).let_go()


def add_next_barrier_signals(run: Run, following: Run) -> None:
    """A device that is done goes on to the next launch, and signals the same barrier semaphore."""
    barriers = {
        tuple(buffer.owner.values()): counter
        for buffer in run.buffers.values()
        for counter in buffer.counters.values()
        if buffer.ref.space == "barrier"
    }
    owners = {
        counter: tuple(buffer.owner.values())
        for buffer in following.buffers.values()
        for counter in buffer.counters.values()
        if buffer.ref.space == "barrier"
    }
    for actor, successor in zip(run.teams, following.teams, strict=False):
        for event in successor.trace:
            if isinstance(event, Waited) and event.counter in owners:
                break
            counter = barriers.get(owners[event.counter]) if event.counter in owners else None
            if counter is not None:
                actor.trace.append(
                    Signalled(*actor.stamp(event.op), counter, event.amount, 0, None)
                )


def _connected(run: Run) -> list[list[Actor]]:
    """The groups of actors that share counters."""
    groups = {actor: [actor] for actor in run.teams}
    for counter in run.counters:
        first, *others = dict.fromkeys(e.actor for e in (*counter.signals, *counter.waits)) or [
            None
        ]
        for other in others:
            if first and other and groups[other] is not groups[first]:
                smaller, larger = sorted((groups[first], groups[other]), key=len)
                larger += smaller
                groups.update(dict.fromkeys(smaller, larger))
    return list({id(group): group for group in groups.values()}.values())


def _give_up(run: Run, actors: list[Actor]) -> None:
    reason = f"{len(actors):,} threads or cores wait for one another, which is too many"
    reason += f" {UNLESS_ASKED}"
    run.events.append(Lost(None, "races", reason, is_limit=True))
    run.has_hidden_order = True
    for event in (event for actor in actors for event in actor.trace):
        if isinstance(event, Signalled) and event.task is not None:
            event.task.lose()


class _HeldBack:
    def __init__(self, run: Run, held: Actor, actors: list[Actor]) -> None:
        self._run, self._held, self._time = run, held, 0
        self._totals: dict[Counter, int] = defaultdict(int)
        self._latest: dict[Counter, Signalled] = {}
        self._pending: dict[Counter, list[Signalled]] = defaultdict(list)  # of tasks not yet seen
        self._weights: dict[Counter, dict[Hashable, int]] = defaultdict(dict)  # of their streams
        self._assumed: dict[Counter, list[Task]] = defaultdict(list)  # seen, but not for sure
        self._sleepers: dict[Counter, list[Actor]] = defaultdict(list)
        self._next = dict.fromkeys(actors, 0)
        self._ready = [actor for actor in actors if actor is not held]

    def let_go(self) -> None:
        self._run_others()
        for event in self._held.trace:
            self._time = event.time
            if isinstance(event, Signalled):
                self._signal(event)
                self._run_others()
            elif not event.counter.is_lost:
                self._credit(event)

    def _run_others(self) -> None:
        while self._ready:
            actor = self._ready.pop()
            at, trace = self._next[actor], actor.trace
            while at < len(trace):
                if isinstance(event := trace[at], Signalled):
                    self._signal(event)
                elif self._totals[event.counter] >= event.threshold or event.counter.is_lost:
                    event.clock[self._held] = self._time
                else:
                    self._sleepers[event.counter].append(actor)
                    break
                at += 1
            self._next[actor] = at

    def _signal(self, event: Signalled) -> None:
        counter = event.counter
        self._totals[counter] += event.amount
        self._latest[counter] = event
        if event.task is not None and event.amount:
            self._pending[counter].append(event)
            weights, stream = self._weights[counter], event.task.stream
            weight = event.amount + (weights.get(stream, 0) if stream else 0)
            weights[stream] = max(weights.get(stream, 0), weight)
        if counter in self._sleepers:
            self._ready += self._sleepers.pop(counter)

    def _credit(self, wait: Waited) -> None:
        counter = wait.counter
        slack = self._totals[counter] - wait.threshold
        if counter.ref and counter.phase and slack >= counter.phase:
            self._run.events.append(PhaseOverrun(wait, self._latest[counter]))
        for task in self._assumed.pop(counter, ()) if slack <= 0 else ():
            task.end(wait.actor, wait.time)
        if slack >= max(self._weights[counter].values(), default=0):
            return  # it could do without any one of them
        # To hold a task back is to hold back those behind it in its stream too.
        if len(self._weights[counter]) == 1 and (only := next(iter(self._weights[counter]))):
            while self._weights[counter][only] > max(slack, 0):
                first = self._pending[counter].pop(0)
                self._end(first, wait, slack)
                self._weights[counter][only] -= first.amount
            return
        behind: dict[Hashable, int] = {}
        kept, weights = [], dict[Hashable, int]()
        for signal in reversed(self._pending[counter]):
            assert signal.task is not None
            stream = signal.task.stream
            weight = behind[stream] = signal.amount + (behind.get(stream, 0) if stream else 0)
            if weight > slack:
                self._end(signal, wait, slack)
            else:
                kept.append(signal)
                weights[stream] = max(weights.get(stream, 0), weight)
        self._pending[counter], self._weights[counter] = kept[::-1], weights

    def _end(self, signal: Signalled, wait: Waited, slack: int) -> None:
        """A copy on a TPU may signal its bytes as they land, and may overtake another."""
        assert signal.task is not None
        assumption: Assumption | None = None
        if isinstance(signal.op.action, Dma) and signal.amount <= slack:
            assumption = "remote-copies" if signal.op.action.target.detours else "sparse-core"
        elif slack > 0 and wait.counter.ref and wait.counter.ref.counts == "bytes":
            assumption = "partial-signal"
        signal.task.end(wait.actor, wait.time, assumption)
        self._assumed[wait.counter] += [signal.task] if assumption else []
