"""A sum that is reset too often, never reset, or stored too early.

A load from an input that no output depends on is surely lost. If it went into a sum, that is wrong.
"""

import itertools
import operator
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..compat.ops import Op, Ref
from ..machine.actors import LoopPosition
from ..machine.buffers import Buffer
from ..machine.cells import Box, contains
from ..machine.events import Access, Delivered, Lost
from ..machine.run import UNLESS_ASKED, OutOfWork, Run
from ..protocol import Problem
from .helpers import MISPLACING
from .helpers.places import Places, at, conditions, context, declaration, problem
from .helpers.taints import is_steered
from .helpers.wording import loop_position_text, ref_text

FOLLOWS_FROM = (
    *MISPLACING,
    "output-never-written",
    "read-before-init",
    "result-stored-in-input",
    "result-stored-in-scratch",
)
_MOST_WORK = 3_000_000  # in boxes and nodes that are looked at; beyond that, a note


@dataclass(eq=False)
class _Sum:
    """The stores that build one sum, from its reset on."""

    ref: Ref
    reset: Access | None
    last: Access
    additions: list[Access] = field(default_factory=list)  # those that bring in a load
    ended_by: Access | None = None
    deliveries: list[tuple[int, Hashable]] = field(default_factory=list)  # after how many steps

    @property
    def steps(self) -> list[int]:
        return sorted({each.loop_position.step for each in self.additions})


class _Held(NamedTuple):
    store: Access
    total: _Sum | None


def prove(run: Run) -> Iterator[Problem]:
    launch = run.launch
    outputs = [blocks for grid in run.distinct_grids for blocks in grid.with_role("output")]
    stores = (op for each in launch.with_role("output") for op in launch.changers(each.ref))
    # Where a table decides what is stored, it may mean to leave something out.
    if not run.is_finished or any(b.tables or b.revisit or b.shared for b in outputs):
        return
    if any(is_steered(run, op) for op in stores):
        return
    judged = {
        ref
        for ref in {each.buffer.ref for each in run.all(Access)}
        if not any(is_steered(run, op) for op in launch.changers(ref))
    }
    try:
        sums = _Sums(run, judged)
        for total, found in itertools.chain(sums.lost(), sums.carried()):
            judged.remove(total.ref)
            yield found
        sums.check_fineness()
    except OutOfWork:
        unchecked = "whether its sums are reset and stored in time"
        reason = f"the kernel has too many sums to follow {UNLESS_ASKED}"
        run.events.append(Lost(None, unchecked, reason, is_limit=True))


class _Sums:
    def __init__(self, run: Run, judged: set[Ref]) -> None:
        self._run, self._flow, self._judged = run, run.flow, judged
        self._work = run.budget(_MOST_WORK)
        self._tiles: dict[Buffer, set[tuple[int, ...]]] = {}  # the shapes of what it holds
        self._held: dict[Buffer, dict[Box, _Held]] = {}
        self._all: list[_Sum] = []
        self._open: dict[_Sum, None] = {}  # those in scratch that may yet be handed out
        self._results: list[Access] = []
        delivered = list(run.flow.used)
        for event in run.events:
            if isinstance(event, Delivered):
                delivered.append(event.source)
                self._deliver(event)
            elif isinstance(event, Access) and event.kind == "write" and _replaces(event):
                self._write(event)
        self._live = run.flow.ancestors(delivered)
        self._spoilt = run.flow.descendants(set(run.flow.inputs) - self._live)

    def check_fineness(self) -> None:
        """A lost addition would not show in a buffer whose parts have been taken together."""
        judged = (each for each in self._all if each.reset and each.ref in self._judged)
        if any(each.last.buffer.parts.is_coarse for each in judged):
            raise OutOfWork

    def _spend(self, work: int) -> None:
        self._work -= work
        if self._work < 0:
            raise OutOfWork

    def _replaced(self, store: Access) -> list[Box]:
        """Returns the boxes that a store covers. One as large as itself can only be its own."""
        held, tiles = self._held[store.buffer], self._tiles.setdefault(store.buffer, set())
        tile = tuple(map(len, store.box))
        tiles.add(tile)
        if not any(each != tile and all(map(operator.le, each, tile)) for each in tiles):
            return [store.box] if store.box in held else []
        self._spend(len(held))
        return [box for box in held if contains(store.box, box)]

    def _write(self, store: Access) -> None:
        ref, held = store.buffer.ref, self._held.setdefault(store.buffer, {})
        is_result = not store.op.in_pipeline and (ref.role == "output" or ref.is_internal)
        previous, total, gains = held.get(store.box), None, self._flow.has_input[store.source]
        since = previous.store.source if previous and store.op.is_update else store.source
        behind = self._flow.ancestors([store.source], since)
        if previous and previous.store.source in behind:
            leaves = (n for n in behind if n < since or n in self._flow.inputs)
            total, gains = previous.total, any(self._flow.has_input[node] for node in leaves)
            if total is None and gains:
                self._all.append(total := _Sum(ref, previous.store, store))
        elif is_result and gains:
            self._all.append(total := _Sum(ref, None, store))
        for box in self._replaced(store):
            ended = held.pop(box).total
            if ended is not None and ended is not total:
                ended.ended_by = store
                self._open.pop(ended, None)
        held[store.box] = _Held(store, total)
        if total is not None:
            total.last = store
            total.additions += [store] if gains else []
            if not is_result:
                self._open[total] = None
        self._results += [store] if is_result else []

    def _deliver(self, event: Delivered) -> None:
        if waiting := {
            total.last.source: total for total in self._open if len(total.deliveries) < 3
        }:
            behind = self._flow.ancestors([event.source], min(waiting))
            self._spend(len(waiting) + len(behind) // 8)
            for total in (waiting[node] for node in behind & waiting.keys()):
                total.deliveries.append((len(total.steps), event.destination))

    def _uses(self, total: _Sum) -> dict[LoopPosition, Access]:
        """The stores of results, to other refs, that depend on a sum."""
        self._spend((len(self._flow.parents) - total.last.source) // 8 + len(self._results) // 8)
        stores = filter(None, (total.reset, *total.additions))
        derived = self._flow.descendants(each.source for each in stores)
        others = (each for each in self._results if each.buffer.ref is not total.ref)
        return {each.loop_position: each for each in others if each.source in derived}

    def lost(self) -> Iterator[tuple[_Sum, Problem]]:
        useful = {each.op for each in self._results}
        useful |= {t.last.op for t in self._all if any(a.source in self._live for a in t.additions)}
        spoilt = [
            t
            for t in self._all
            if t.last.source in self._spoilt and t.last.source not in self._live
        ]
        handed_to: set[Op] = set()  # the stores of a sum that is told as lost
        for total in (s for s in spoilt if s.ref in self._judged and s.last.op not in handed_to):
            name, uses, reset = ref_text(total.ref), self._uses(total), total.ended_by
            added = next((a for a in total.additions if a.source in self._spoilt), total.last)
            when, adding = (
                loop_position_text(added.loop_position),
                at(added.op, f"stored in {name} here"),
            )
            is_replaced_later = reset and (
                reset.loop_position != total.last.loop_position or total.reset
            )
            # A running total may be stored on every step. Its condition then says when it starts.
            is_stored_in_vain = (
                reset
                and conditions(reset.op)
                and self._live.isdisjoint(each.source for each in uses.values())
            )
            if len(uses) == 1 and len(total.additions) > 1 and not is_stored_in_vain:
                ((loop_position, store),) = uses.items()
                use = store.op
                blamed = [*at(use, "the sum is stored here"), *context(use), *adding]
                label = f"{loop_position_text(loop_position)} stores it, and {when} adds more"
                last = self._on_step("pl.num_programs({}) - 1", loop_position, added.loop_position)
                help = f"Store it after the last addition{last and ', under '}{last}."
                message = f"the sum in {name} is stored before it is complete"
                yield total, problem(message, blamed + _resetting(reset), label=label, help=help)
            elif (
                reset
                and is_replaced_later
                and (is_stored_in_vain or not uses)
                and total.last.op in useful
            ):
                handed_to |= {each.op for each in uses.values()}
                label = (
                    f"{loop_position_text(reset.loop_position)} overwrites what {when} has stored"
                )
                blamed = [*_resetting(reset), *adding, *declaration(self._run, total.ref)]
                if not self._flow.has_input[reset.source]:  # one condition may reset several sums
                    blamed[:0] = conditions(reset.op)[:1]
                message = f"{name} is overwritten in the middle of its sum"
                yield (
                    total,
                    problem(message, blamed, label=label, help=self._for_a_reset(reset, added)),
                )

    def _for_a_reset(self, reset: Access, added: Access) -> str:
        first = self._on_step("0", reset.loop_position, added.loop_position)
        when = f"only under {first}" if first else "once, before the first addition"
        if self._flow.has_input[reset.source]:
            return f"Add with `+=` here, and zero {ref_text(reset.buffer.ref)} {when}."
        return f"Reset it {when}."

    def _on_step(self, index: str, one: LoopPosition, other: LoopPosition) -> str:
        """Returns a `pl.when` for one end of the axes that a sum with these steps runs along."""
        grid = self._run.distinct_grids[0]
        axes = [
            axis
            for axis, size in enumerate(grid.steps.shape)
            if size > 1 and not any(each.moves_along(axis) for each in grid.with_role("output"))
        ]
        tests = [f"pl.program_id({axis}) == {index.format(axis)}" for axis in axes]
        both = " & ".join(f"({each})" for each in tests) if tests[1:] else "".join(tests)
        return f"`pl.when({both})`" if both and one.point != other.point else ""

    def carried(self) -> Iterator[tuple[_Sum, Problem]]:
        """A scan hands out its total on every step. A reduction does so once for a block."""
        for total in (t for t in self._all if len(t.deliveries) > 1 and t.ref in self._judged):
            (first, here), (second, there) = total.deliveries[:2]
            if min(first, second - first) < 2 or here == there:
                continue
            if len({each.step for each in self._uses(total)} & set(total.steps[:second])) > 2:
                continue
            added = next(a for a in total.additions if a.loop_position.step == total.steps[first])
            name = ref_text(total.ref)
            message = (
                f"{name} is not reset for the next output block, and still holds the last one's sum"
            )
            label = f"{loop_position_text(added.loop_position)} starts another block"
            when = self._on_step("0", *(each.loop_position for each in total.additions[:2]))
            help = f"Zero {name} at the start of every block{when and ', under '}{when}."
            blamed = [
                *(context(total.reset.op)[:1] if total.reset else []),
                *_resetting(total.reset),
                *at(added.op, "added to here"),
            ]
            yield total, problem(message, blamed, label=label, help=help)


def _replaces(store: Access) -> bool:
    return store.is_sure and store.mask is None and store.buffer.is_tracked


def _resetting(store: Access | None) -> Places:
    return at(store.op, "overwritten here") + context(store.op) if store else []
