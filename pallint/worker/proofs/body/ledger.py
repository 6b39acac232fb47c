"""Follows which loads each stored value depends on, to find sums that are reset wrongly.

Each distinct load from an input and each store gets a token, one bit of an integer. A value carries
the tokens of all that it may depend on, so a token that no output carries is surely lost.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...protocol import Problem
from .. import places
from ..places import Related
from .buffers import Buffer, Ref
from .cells import Box, contains, overlap
from .ops import Op

_MOST_ENTRIES = 24


class Moment(NamedTuple):
    step: int  # counts the steps of the grid and of pipelines
    iteration: int  # counts those and the iterations of all other loops
    text: str


@dataclass(eq=False)
class Total:
    """The stores that build one sum, from its reset on."""

    ref: Ref
    tokens: int
    reset: Op | None
    gained: int = 0  # the loads that were added
    additions: list[tuple[Moment, Op, int]] = field(default_factory=list)
    deliveries: list[tuple[int, Hashable]] = field(default_factory=list)  # after how many steps

    @property
    def steps(self) -> int:
        return len({moment.step for moment, _, _ in self.additions})


class Entry(NamedTuple):
    sources: int
    token: int
    op: Op
    moment: Moment
    total: Total | None


class Ledger:
    def __init__(self) -> None:
        self.loads = 0
        self._count = 0
        self._load_tokens: dict[Hashable, int] = {}
        self._delivered = self._excused = 0
        self._stores: dict[Ref, int] = {}
        self._open: dict[Total, Entry] = {}
        self._ended: list[tuple[Entry, Op, Moment]] = []
        self._results: list[tuple[Ref, Moment, Op, int]] = []
        self._carried: list[Total] = []

    def _token(self) -> int:
        self._count += 1
        return 1 << self._count

    def read(self, buffer: Buffer, box: Box) -> int:
        sources = 0
        if buffer.ref.role in ("input", "prefetch"):
            key = buffer.ref, buffer.offset, box
            if key not in self._load_tokens:
                self._load_tokens[key] = self._token()
                self.loads |= self._load_tokens[key]
            sources = self._load_tokens[key]
        for held, entry in buffer.entries.items():
            sources |= entry.sources if overlap(held, box) else 0
        return sources

    def excuse(self, sources: int) -> None:
        """Counts these as used: they went where the walk cannot follow."""
        self._delivered |= sources
        self._excused |= sources

    def may_feed_others(self, ref: Ref) -> bool:
        """Whether what is stored in an output may go on into another one."""
        stores = self._stores.get(ref, 0)
        others = (sources for target, _, _, sources in self._results if target is not ref)
        return not stores or bool(stores & self._excused) or any(stores & each for each in others)

    def stores_from(self, output: Ref, buffer: Buffer) -> list[Op]:
        """The stores whose values a buffer holds, if they depend on what an output was given."""
        tokens = self._stores.get(output, 0)
        return [entry.op for entry in buffer.entries.values() if entry.sources & tokens]

    def close(self) -> None:
        """Counts the sums in progress as used: the steps that would use them are not walked."""
        for entry in self._open.values():
            self.excuse(entry.sources)
        self._open.clear()

    def release(self, buffer: Buffer) -> None:
        for entry in buffer.entries.values():
            self.excuse(entry.sources)
        buffer.entries.clear()

    def write(self, buffer: Buffer, box: Box, sources: int, op: Op, moment: Moment) -> None:
        """A store that surely replaces all of `box`."""
        if len(buffer.entries) > _MOST_ENTRIES:
            self.release(buffer)
        ref, token, previous = buffer.ref, self._token(), buffer.entries.get(box)
        is_result = not op.in_pipeline and (ref.role == "output" or ref.in_pipeline)
        total, gained = None, sources & self.loads
        if previous is not None and sources & previous.token:
            total, gained = previous.total, gained & ~previous.sources
            if total is None and gained:
                total = Total(ref, previous.token, previous.op)
        elif is_result and gained:
            total = Total(ref, 0, None)
        for held in [held for held in buffer.entries if contains(box, held)]:
            ended = buffer.entries.pop(held)
            if ended.total is not None and ended.total is not total:
                self._open.pop(ended.total, None)
                self._ended.append((ended, op, moment))
        buffer.entries[box] = Entry(sources | token, token, op, moment, total)
        if total is not None:
            total.tokens |= token
            total.gained |= gained
            total.additions += [(moment, op, gained)] if gained else []
            self._open[total] = buffer.entries[box]
        if is_result:
            self._stores[ref] = self._stores.get(ref, 0) | token
            self._results.append((ref, moment, op, sources))

    def deliver(self, sources: int, destination: Hashable) -> None:
        """Records what has reached one block of an output for good."""
        self._delivered |= sources
        for total, entry in list(self._open.items()):
            if sources & entry.token and (total.ref.role == "output" or total.ref.in_pipeline):
                del self._open[total]
            elif sources & entry.token:
                total.deliveries.append((total.steps, destination))
                if len(total.deliveries) == 2:
                    self._carried.append(total)

    def problems(self, finished: bool) -> Iterator[Problem]:
        ended: list[tuple[Entry, Op | None, Moment | None]] = [*self._ended]
        if finished:
            ended += [(entry, None, None) for entry in self._open.values()]
        totals = [(entry.op, entry.total) for entry, _, _ in ended if entry.total]
        useful = {op for _, _, op, _ in self._results}
        useful |= {op for op, total in totals if total.tokens & self._delivered}
        seen = set()
        for entry, reset, moment in ended:
            total = entry.total
            if total is None or total.ref in seen or not total.gained & ~self._delivered:
                continue
            if problem := self._lost(total, entry, reset, moment, entry.op in useful):
                seen.add(total.ref)
                yield problem
        for total in self._carried:
            if total.ref not in seen and (problem := self._never_reset(total)):
                seen.add(total.ref)
                yield problem

    def _uses(self, total: Total) -> dict[Moment, Op]:
        """The stores of results, to other refs, that depend on a sum."""
        return {
            moment: op
            for ref, moment, op, sources in self._results
            if ref is not total.ref and sources & total.tokens
        }

    def _lost(
        self, total: Total, last: Entry, reset: Op | None, moment: Moment | None, useful: bool
    ) -> Problem | None:
        name, uses = total.ref.name, self._uses(total)
        lost, added, _ = next(each for each in total.additions if each[2] & ~self._delivered)
        adding = added.at(f"stored in `{name}` here")
        if len(uses) == 1 and len(total.additions) > 1:
            ((when, use),) = uses.items()
            message = (
                f"{when.text} stores the sum in `{name}`, and what {lost.text} adds is never stored"
            )
            blamed = use.at("the sum is stored here") + use.context() + adding
            return places.problem("accumulator-reset", message, blamed + _resetting(reset))
        replaced_later = moment != last.moment or total.reset is not None
        if reset and moment and not uses and useful and replaced_later:
            message = f"{moment.text} overwrites `{name}`, and what {lost.text} put there is lost"
            blamed = _resetting(reset) + adding + total.ref.places()
            return places.problem("accumulator-reset", message, blamed)
        return None

    def _never_reset(self, total: Total) -> Problem | None:
        (first, here), (second, there) = total.deliveries[:2]
        # A scan hands out its running total on every step. A reduction does so once for a block.
        once_each = len(self._uses(total)) <= len(total.deliveries) + 1
        if first < 2 or second != 2 * first or here == there or not once_each:
            return None
        steps = sorted({moment.step for moment, _, _ in total.additions})
        moment, added, _ = next(each for each in total.additions if each[0].step == steps[first])
        message = (
            f"{moment.text} starts another output block, but `{total.ref.name}` is not reset "
            "and still holds the sum for the block before"
        )
        blamed = [*(total.reset.context()[:1] if total.reset else []), *_resetting(total.reset)]
        return places.problem("accumulator-reset", message, blamed + added.at("added to here"))


def _resetting(op: Op | None) -> list[Related]:
    return op.at("overwritten here") + op.context() if op else []
