"""Which actors must skip rounds together, and how many, so that no count changes."""

import collections
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from ..compat import ops
from .actors import Actor, Counter, Signalled, Waited

# What rounds do to each count. The actor is the one that waits, and None for the signals.
Ledger = collections.Counter[tuple[Hashable, Actor | None]]
_MOST_CYCLES = 16  # of one actor's for one of another's


def ledger_of(events: Iterable[Signalled | Waited]) -> Ledger:
    """Each use of a named barrier takes one arrival of each party, whoever waits."""
    ledger = Ledger()
    for event in events:
        counter, is_signal = event.counter, isinstance(event, Signalled)
        if counter.name is None:
            ledger[counter.identity, None if is_signal else event.actor] += event.amount
        elif is_signal:
            ledger[counter.identity, event.actor] += 1
    return ledger


class Parties:
    """The actors of one team that have waited on each count so far."""

    def __init__(self, actors: list[Actor]) -> None:
        self._actors, self._read = actors, dict[Actor, int]()
        self.counters: dict[Hashable, Counter] = {}
        self._parties: dict[Hashable, dict[Actor, None]] = collections.defaultdict(dict)

    def _learn(self) -> None:
        for actor in self._actors:
            for event in actor.trace[self._read.get(actor, 0) :]:
                counter = self.counters[event.counter.identity] = event.counter
                if isinstance(event, Waited) or counter.name is not None:
                    self._parties[counter.identity][actor] = None
            self._read[actor] = len(actor.trace)

    def are_balanced(self, ledgers: Sequence[Ledger]) -> bool:
        return self.cycles(ledgers) == [1] * len(ledgers)

    def cycles(self, ledgers: Sequence[Ledger]) -> list[int] | None:
        """Returns how often each must be skipped for all counts to stay, if there is a way."""
        self._learn()
        counts = dict.fromkeys(identity for ledger in ledgers for identity, _ in ledger)
        rows = [
            row
            for identity in counts
            for row in zip(*(self._surplus(each, identity) for each in ledgers), strict=True)
        ]
        surplus = np.array(rows, np.float64).reshape(-1, len(ledgers))
        if not surplus.sum(1).any():
            return [1] * len(ledgers)
        scaled = surplus / np.maximum(np.abs(surplus).max(1, keepdims=True), 1)
        ratios = np.linalg.eigh(scaled.T @ scaled)[1][:, 0]
        if len(ledgers) < 2 or np.abs(ratios).min() * _MOST_CYCLES < np.abs(ratios).max():
            return None
        parts = [Fraction(each / ratios[0]).limit_denominator(_MOST_CYCLES) for each in ratios]
        cycles = [int(each * math.lcm(*(part.denominator for part in parts))) for each in parts]
        return cycles if min(cycles) > 0 and not (surplus @ cycles).any() else None

    def _surplus(self, ledger: Ledger, identity: Hashable) -> Iterator[int]:
        """Yields the amounts that must each add up to 0 over the actors that skip."""
        parties, counter = list(self._parties[identity]), self.counters.get(identity)
        if isinstance(identity, ops.Op):  # threads meet in their nth visit to a scope
            parties = [actor for actor in self._actors if identity in actor.visits]
        if counter is None or counter.name is not None:
            yield from (ledger[identity, each] - ledger[identity, parties[0]] for each in parties)
        elif counter.phase and parties:
            for party in parties:
                others = [party.parent] if party.parent else party.warps
                seen = ledger[identity, party] + max(
                    (ledger[identity, e] for e in others), default=0
                )
                yield ledger[identity, None] - seen
        else:
            yield ledger[identity, None] - sum(ledger[identity, each] for each in parties)
