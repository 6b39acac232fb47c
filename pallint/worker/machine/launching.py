"""Deals a launch's grid out to devices, cores and programs, and runs them."""

import contextlib
import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from ..compat import ops
from ..compat.launch import Launch, Program
from ..compat.ops import Array, AxisKey
from . import memory
from .actors import Actor, Moment, Running
from .blocks import Grid
from .buffers import Buffer
from .events import Delivered, Ended, Lost, TaintLeft
from .interpreter import Interpreter
from .ordering import add_greetings, establish_order
from .races import find_races
from .run import MOST_WORK, OutOfWork, Run, Team
from .sameness import steps_to_run
from .scheduler import run_team
from .steps import MOST_STEPS, Steps, device_position
from .taint import Origin
from .topology import SECOND_CORE

_STEP_WORK = 20


def execute(launch: Launch, followed_by: Run | None = None, passes_hangs: bool = False) -> Run:
    """A bug in the machine ends the run early, and what it had observed by then stays."""
    run = Run(launch, passes_hangs)
    with np.errstate(all="ignore"):
        crews = _crews(run)
        try:
            _Launcher(run).launch(crews)
            if followed_by is not None:
                add_greetings(run, followed_by)
            establish_order(run)
            find_races(run)
        except Exception as error:
            run.error, run.is_finished = error, False
    return run


def _crews(run: Run) -> list[list[int]]:
    """The devices to run together. Of those that nothing tells apart, one stands for all."""
    launch = run.launch
    maps = [op for each in launch.operands if each.index_map for op in each.index_map.walk()]
    asked = {op.action.axis for op in (*launch.ops, *maps) if isinstance(op.action, ops.Position)}
    detours = [each for path in run.remote_paths for each in path.detours]
    reached = {axis for each in detours if isinstance(each, ops.Everyone) for axis in each.axes}
    reached |= {
        a for d in detours if isinstance(d, ops.Peer) for axes, _ in d.positions for a in axes
    }
    kinds: dict[object, Grid] = {}
    distinct = []
    for device in range(math.prod(launch.devices.values())):
        position = device_position(launch, device)
        values = launch.values[device % len(launch.values)]
        tables = (None if v is None or v.dtype.kind not in "biu" else v.tobytes() for v in values)
        kind = *(at for axis, at in position.items() if axis in asked), *tables
        kind = kind if launch.observed is None and not launch.given else (device,)
        if kind not in kinds:
            kinds[kind] = Grid(launch, device)
            distinct.append([device])
        run.grids[device] = kinds[kind]
    return [list(run.grids)] if reached & set(launch.devices) else distinct


class _Launcher:
    def __init__(self, run: Run) -> None:
        self._run, self._launch = run, run.launch
        self._interpreter = Interpreter(run)
        self._held: dict[Actor, list[Buffer]] = {}
        self._copies = any(isinstance(op.action, ops.Dma) for op in run.launch.ops)

    def launch(self, crews: list[list[int]]) -> None:
        run, grids = self._run, self._run.distinct_grids
        for grid in grids:
            self._note_unknowns(grid)
        self._note_locks()
        run.is_blind = any(None in grid.steps.grid for grid in grids)
        try:
            ends = [self._run_crew(crew) for crew in crews]
            run.is_finished = all(ends) and all(grid.steps.is_complete for grid in grids)
            self._release_arrays(is_final=run.is_finished)
        except OutOfWork:
            actor = max(run.team.actors, key=lambda each: each.moment.iteration)
            reached = f" after grid step {actor.moment.point}" if actor.moment.point else ""
            run.team.has_lost_order = False
            run.lose(Lost(None, f"the body{reached}", "it takes too long to follow", is_limit=True))
            self._try_last_step(crews[0])

    def _note_unknowns(self, grid: Grid) -> None:
        run, steps = self._run, grid.steps
        if None in steps.grid:
            why = self._launch.withheld.get(0, "it is computed")
            run.lose(Lost(None, "all but one step of the grid", f"its size is not known ({why})"))
        elif steps.total > MOST_STEPS:
            reason = f"the grid has {steps.total:,} steps"
            run.lose(
                Lost(
                    None,
                    f"past {MOST_STEPS:,} steps, all but the last of each axis",
                    reason,
                    is_limit=True,
                )
            )
        for blocks in grid.blocks:
            if not blocks.is_known and not blocks.overrun and None not in steps.grid:
                table, unchecked = next(iter(blocks.tables), None), "which blocks the steps get"
                why = f"pallint cannot evaluate the map of `{blocks.operand.name}`"
                run.lose(Lost(None, unchecked, None if table else why, table=table))

    def _note_locks(self) -> None:
        """An atomic whose result steers the kernel is a lock or a ticket."""
        run = self._run
        for op in self._launch.ops:
            if isinstance(op.action, ops.Branch | ops.While):
                tests = [op] if isinstance(op.action, ops.Branch) else _deciding(op.action)
                makers = (m for test in tests for m in (test, *test.makers(lambda _: True)))
                atomics = (m for m in makers if isinstance(m.action, ops.Store) and m.results)
                if (lock := next(atomics, None)) is not None:
                    reason = "the programs take turns by an atomic operation"
                    run.lose(Lost(lock, "races between programs", reason))
                    run.has_hidden_order = True

    def _run_crew(self, devices: list[int]) -> bool:
        run, launch = self._run, self._launch
        shares = [self._shares(run.grids[device]) for device in devices]
        refs = (ref for op in launch.ops for path in op.paths for ref in path.refs)
        is_one_team = any(ref.counts == "signals" and not ref.scope for ref in refs)
        steals = any(isinstance(op.action, ops.Steal) for op in launch.ops)
        if is_one_team and steals:
            reason = "its programs both steal work and share a semaphore"
            run.lose(Lost(None, "the body", reason))
            return False
        if is_one_team:
            work = zip(devices, shares, strict=True)
            return self._run_team([(d, steps) for d, own in work for steps in own], deque())
        if steals and len(devices) == 1:
            steps = run.grids[devices[0]].steps
            numbers = {steps.point(int(each[0])): each for each in shares[0]}
            # Those that start at once cannot be robbed. In a smaller grid, any may start late.
            wave = launch.chip["cores"] // run.arrival
            first = list(numbers)[:wave] if len(numbers) > wave else []
            unstarted = deque(list(numbers)[len(first) :])
            ends = [self._run_team([(devices[0], numbers[each])], unstarted) for each in first]
            while unstarted:
                ends.append(self._run_team([(devices[0], numbers[unstarted.popleft()])], unstarted))
            return all(ends)
        teams = (list(zip(devices, each, strict=True)) for each in zip(*shares, strict=False))
        return all(self._run_team(team, deque()) for team in teams)

    def _shares(self, grid: Grid) -> Iterator[Array]:
        """The steps of each program on a GPU, and all steps on a TPU."""
        steps, launch = grid.steps, self._launch
        chosen = steps_to_run(launch, grid)
        self._run.has_skipped_steps |= len(chosen) < steps.count
        keys = np.zeros(len(chosen), np.int64)
        for at, axis in enumerate(launch.axes):
            if axis.kind == "parallel" and launch.backend != "tpu":
                keys = keys * steps.shape[at] + _along(steps, chosen, at)
        order = np.argsort(keys, kind="stable")
        edges = [*np.flatnonzero(np.diff(keys[order], prepend=-1)), len(chosen)]
        return (chosen[order[start:stop]] for start, stop in itertools.pairwise(edges))

    def _run_team(
        self, work: Sequence[tuple[int, Array]], unstarted: deque[tuple[int, ...]]
    ) -> bool:
        run = self._run
        run.team = Team(unstarted)
        for (device, steps), program in itertools.product(work, self._launch.programs):
            for position, own in self._members(run.grids[device].steps, program, steps):
                position |= device_position(self._launch, device)
                actor = Actor(position, self._interpreter.first_frame.copy())
                run.enlist([actor])
                run.team.ready.append(self._act(actor, program, run.grids[device], own))
        has_ended = run_team(run)
        for actor in run.team.actors:
            for buffer in self._held.pop(actor, ()) if has_ended else ():
                self._release(buffer, actor)
        return has_ended

    def _members(
        self, steps: Steps, program: Program, share: Array
    ) -> Iterator[tuple[dict[AxisKey, int], Array]]:
        together = [axis.key for axis in program.axes if axis.kind in ("core", "cluster", "thread")]
        if (split := self._split_axis(steps)) is not None:
            halves = _along(steps, share, split) * 2 // steps.shape[split]
            for core in range(2):
                yield {SECOND_CORE: core}, share[halves == core]
            return
        for position in self._run.along(together):
            own = share[:1] if self._launch.is_mesh else share
            for at, axis in enumerate(() if self._launch.is_mesh else program.axes):
                own = (
                    own[_along(steps, own, at) == position[axis.key]]
                    if axis.key in position
                    else own
                )
            yield position, own

    def _split_axis(self, steps: Steps) -> int | None:
        """The parallel axis that the two cores of a TPU share out: an even one, or the longest."""
        launch = self._launch
        is_split = (
            launch.backend == "tpu" and launch.chip["cores"] == 2 and not launch.on_sparse_core
        )
        if not is_split or launch.is_mesh or self._run.axes_of_kind("core"):
            return None
        axes = [at for at, size in enumerate(steps.shape) if steps.parallel[at] and size > 1]
        even = (at for at in axes if steps.shape[at] % 2 == 0)
        return next(even, max(axes, key=steps.shape.__getitem__, default=None))

    def _act(self, actor: Actor, program: Program, grid: Grid, steps: Array) -> Running:
        run, own = self._run, dict(actor.position)
        keys, previous = [axis.key for axis in self._launch.axes], None
        for step in map(int, steps):
            point = grid.steps.point(step)
            known = zip(keys, point, grid.steps.grid, strict=True)
            if program is self._launch.programs[0]:
                actor.position.update(
                    {key: at for key, at, size in known if size is not None} | own
                )
            if previous is not None:
                self._carry_scratch(actor, point, is_next=step == previous + 1)
            shown = tuple(at for key, at in zip(keys, point, strict=True) if key not in own)
            actor.moment = Moment(actor.moment.step + 1, actor.moment.iteration + 1, shown)
            run.spend(_STEP_WORK * len(grid.blocks))
            self._supply(actor, grid, step, is_first=previous is None)
            previous = step
            yield from self._interpreter.execute(actor, program.body)
        run.events.append(Ended(actor))

    def _supply(self, actor: Actor, grid: Grid, step: int, is_first: bool) -> None:
        """Gives the actor its buffers for a step, and lets go of the blocks that it leaves."""
        run, frame = self._run, actor.frame
        if is_first:
            for ref in self._launch.variables:
                if isinstance(ref, ops.Ref) and not ref.scope and ref not in run.operands:
                    frame[ref.slot] = memory.buffer_of(run, ref, actor.position)
        for blocks in grid.blocks:
            operand = blocks.operand
            if not is_first and blocks.is_known and blocks.distinct == 1:
                continue
            key = blocks.index(step) if blocks.is_known else step
            old = frame[operand.ref.slot]
            if old is None or old.key != key:
                if old is not None and (operand.is_copied or not blocks.is_known):
                    self._release(old, actor)
                frame[operand.ref.slot] = memory.buffer_of(run, operand.ref, actor.position, key)
        self._held[actor] = [frame[b.operand.ref.slot] for b in grid.blocks if b.operand.is_copied]

    def _release(self, buffer: Buffer, actor: Actor | None, is_final: bool = True) -> None:
        run = self._run
        memory.discard(run, buffer)
        if buffer.ref.role == "output" or run.operands[buffer.ref].is_aliased:
            run.events.append(
                Delivered(buffer.parts.current(run.flow), (buffer.ref, buffer.offset))
            )
        is_result = buffer.ref in run.launch.result_refs
        if is_result and run.launch.given is not None:
            device = run.number(buffer.owner, tuple(run.launch.devices))
            run.released.append((buffer, buffer.cells.read(buffer.valid), device))
        if is_result and is_final and not buffer.cells.is_clean:
            for mark, box in buffer.cells.marked(buffer.valid):
                run.events.append(
                    TaintLeft(run.origins[mark], buffer, box, actor.moment if actor else None)
                )

    def _release_arrays(self, is_final: bool) -> None:
        run = self._run
        revisited = {
            b.operand.ref
            for g in run.distinct_grids
            for b in g.with_role("output")
            if run.has_skipped_steps and b.revisit
        }
        for buffer in list(run.buffers.values()):
            if buffer.in_place:
                # Steps that were left out may hold the only stores to a block that several share.
                self._release(buffer, None, is_final and buffer.ref not in revisited)

    def _carry_scratch(self, actor: Actor, point: tuple[int, ...], is_next: bool) -> None:
        """Scratch lasts from step to step, but a TPU may run a parallel step on another core."""
        run, launch = self._run, self._launch
        leading = itertools.takewhile(lambda axis: axis.kind != "sequential", launch.axes)
        shown = [axis for axis in launch.axes if axis.kind in ("parallel", "sequential")]
        before = dict(zip(shown, actor.moment.point, strict=False))
        moved = [at for at, axis in enumerate(leading) if before.get(axis, point[at]) != point[at]]
        for operand in launch.with_role("scratch"):
            buffer = actor.frame[operand.ref.slot]
            if not is_next and run.has_skipped_steps:
                buffer.numbers.forget()
            # A copy may fetch ahead for the next step. Two cores are run apart, and show the rest.
            if moved and buffer.is_tracked and operand.ref.space == "vmem" and not self._copies:
                origin = Origin("inherited", operand.ref, grid_axis=moved[0])
                buffer.cells.fill(run.origins.mark(origin))

    def _try_last_step(self, devices: list[int]) -> None:
        """The last step is where ragged blocks and stray indices show."""
        run, steps = self._run, self._run.grids[devices[0]].steps
        self._release_arrays(is_final=False)
        run.buffers.clear()
        run.is_blind, run.work = True, MOST_WORK // 8
        if steps.count > 1 and not self._launch.is_mesh:
            with contextlib.suppress(OutOfWork):
                self._run_team([(devices[0], np.array([steps.count - 1]))], deque())


def _along(steps: Steps, numbers: Array, axis: int) -> Array:
    """The position of each step along one axis."""
    return np.asarray(numbers // math.prod(steps.shape[axis + 1 :]) % max(steps.shape[axis], 1))


def _deciding(loop: ops.While) -> list[ops.Op]:
    """The ops of its test, and those that make the carried values which the test reads."""
    read = {var for op in loop.test.ops for var in op.inputs} | {*loop.test.results}
    carried = zip(loop.body.parameters, loop.body.results, strict=True)
    return [*loop.test.ops, *(new.maker for old, new in carried if old in read and new.maker)]
