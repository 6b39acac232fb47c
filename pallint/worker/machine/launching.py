"""Runs a launch: team by team, and each actor step by step."""

import contextlib
import gc
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..compat import ops
from ..compat.launch import Launch
from ..compat.ops import Array
from . import casting, memory
from .actors import Actor, LoopPosition, Running
from .alike import Alike
from .blocks import Grid
from .buffers import Buffer
from .casting import Assignment
from .computing import large_masks
from .events import Delivered, Ended, Lost, TaintLeft
from .interpreter import Interpreter, work_of
from .ordering import add_next_barrier_signals, establish_order
from .races import find_races
from .run import MOST_WORK, UNLESS_ASKED, OutOfWork, Run, Team
from .scheduler import run_team
from .skipping import Skipper
from .steps import MOST_STEPS, Steps
from .survey.kinds import Survey
from .survey.numbers import Unsurveyable
from .taint import Origin
from .tiles import Itinerary

QUICK_WORK = 100_000  # after which a survey pays; only the time depends on it
_SHORT_KERNEL = 25_000  # the work of all its ops; a longer one takes longer to survey too
_MOST_TEAMS = 2**17  # in a survey
_STEP_WORK = 20


def execute(
    launch: Launch,
    followed_by: Run | None = None,
    passes_hangs: bool = False,
    is_stepwise: bool = False,
) -> Run:
    """A bug in the machine ends the run early, and what it had observed by then stays.

    A launch that turns out to be long is surveyed, and run again without what repeats.
    """
    may_skip = not is_stepwise and launch.observed is None and _keeps_holes(launch)
    run = Run(launch, passes_hangs)
    quick_work = QUICK_WORK * max(sum(map(work_of, launch.ops)) // _SHORT_KERNEL, 1)
    with np.errstate(all="ignore"), _without_collection():
        try:
            if not _Launcher(run).launch(quick_work if may_skip else None):
                run = Run(launch, passes_hangs)
                _Launcher(run, surveys=True).launch(None)
            if followed_by is not None:
                add_next_barrier_signals(run, followed_by)
            establish_order(run)
            find_races(run)
        except Exception as error:
            run.error, run.is_finished = error, False
    return run


def _keeps_holes(launch: Launch) -> bool:
    """Whether skipping leaves what a caller is told of holes as it is, if one has asked."""
    if launch.given is None:
        return True
    holed = [each for each in launch.operands if each.source in launch.given]
    is_only_filled = all(
        isinstance(op.action, ops.Wait) or (each.ref in op.changed and not op.is_update)
        for each in holed
        for op in launch.users(each.ref)
    )
    marks = (each for shards in launch.given.values() for each in shards if each is not None)
    is_whole = all(e.is_whole and not e.is_copied for e in (*holed, *launch.with_role("output")))
    return is_whole and is_only_filled and all(each.min() == each.max() for each in marks)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A run frees next to nothing, and each collection would go through all that JAX has made."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Launcher:
    def __init__(self, run: Run, surveys: bool = False) -> None:
        self._run, self._launch, self._surveys = run, run.launch, surveys
        run.masks = large_masks(run.launch) if surveys else set()
        self._interpreter = Interpreter(run)
        self._held: dict[Actor, list[Buffer]] = {}
        self._copies = any(isinstance(op.action, ops.Dma) for op in run.launch.ops)

    def launch(self, limit: int | None) -> bool:
        """Returns False if that would take more work than the limit."""
        run, groups = self._run, casting.device_groups(self._run)
        grids = run.distinct_grids
        for grid in grids:
            self._note_unknowns(grid)
        self._note_locks()
        run.is_blind = any(None in grid.steps.grid for grid in grids)
        run.work = run.work if limit is None else min(limit, run.work)
        try:
            ends = [self._run_group(group) for group in groups]
            run.is_finished = all(ends) and all(grid.steps.is_complete for grid in grids)
            self._release_arrays(is_final=run.is_finished)
        except OutOfWork:
            if limit is not None:
                return False
            actor = max(run.team.actors, key=lambda each: each.loop_position.iteration)
            reached = (
                f" after grid step {actor.loop_position.point}" if actor.loop_position.point else ""
            )
            run.team.has_lost_order = False
            reason = f"it takes too long to follow {UNLESS_ASKED}"
            run.lose(Lost(None, f"the body{reached}", reason, is_limit=True))
            self._try_last_step(groups[0][0])
        return True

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

    def _run_group(self, devices: list[int]) -> bool:
        run = self._run
        if casting.is_one_team(self._launch) and casting.steals(self._launch):
            reason = "its programs both steal work and share a semaphore"
            run.lose(Lost(None, "the body", reason))
            return False
        if self._surveys and not run.is_blind and (surveyed := self._survey(devices)):
            return self._run_surveyed(*surveyed)
        returned = deque[casting.Point]()
        for members in casting.teams(run, devices, returned):
            if not self._run_team(members):
                return False
            returned.extendleft(reversed(run.team.unstarted))
        return True

    def _survey(self, devices: list[int]) -> tuple[Survey, list[list[Assignment]]] | None:
        """The survey has a budget of its own."""
        run, work = self._run, self._run.work
        teams = list(itertools.islice(casting.teams(run, devices, deque()), _MOST_TEAMS + 1))
        try:
            return (Survey(run, teams), teams) if 0 < len(teams) <= _MOST_TEAMS else None
        except (Unsurveyable, OutOfWork):
            return None
        finally:
            run.work = work

    def _run_surveyed(self, survey: Survey, teams: list[list[Assignment]]) -> bool:
        run, alike, first = self._run, Alike(self._run, survey), 0
        run.covered |= survey.covered
        run.spans.append(survey.spans)
        for members in teams:
            numbers, first = range(first, first + len(members)), first + len(members)
            for itinerary in alike.once(numbers):
                if not self._run_team(members, alike, numbers, itinerary):
                    return False
        return True

    def _run_team(
        self,
        members: list[Assignment],
        alike: Alike | None = None,
        numbers: Sequence[int] = (),  # of the members, in the survey
        itinerary: Itinerary | None = None,
    ) -> bool:
        run, interpreter = self._run, self._interpreter
        run.team = Team(members[0].loot if members else ())
        skipper = interpreter.skipper = Skipper(run, alike.survey, itinerary) if alike else None
        for at, member in enumerate(members):
            actor = Actor(dict(member.position), interpreter.first_frame.copy())
            run.enlist([actor])
            running = self._act(actor, member)
            if alike and skipper:
                skipper.enlist(actor, numbers[at])
                running = alike.alone(running, numbers[at])
            run.team.ready.append(running)
        has_ended = run_team(run)
        for actor in run.team.actors:
            for buffer in self._held.pop(actor, ()) if has_ended else ():
                self._release(buffer, actor)
        return has_ended

    def _act(self, actor: Actor, member: Assignment) -> Running:
        run, own, steps = self._run, member.position, member.steps
        keys, grid = [axis.key for axis in self._launch.axes], run.grids[member.device]
        rounds = self._interpreter.rounds(actor, None, partial(_may_land, grid, steps))
        for count in itertools.takewhile(len(steps).__gt__, rounds):
            point = grid.steps.point(step := int(steps[count]))
            known = zip(keys, point, grid.steps.grid, strict=True)
            if member.program is self._launch.programs[0]:
                actor.position.update(
                    {key: at for key, at, size in known if size is not None} | own
                )
            if count:
                self._carry_scratch(actor, grid.steps, int(steps[count - 1]), step)
            shown = tuple(at for key, at in zip(keys, point, strict=True) if key not in own)
            actor.loop_position = LoopPosition(
                actor.loop_position.step + 1, actor.loop_position.iteration + 1, shown
            )
            run.spend(_STEP_WORK * len(grid.blocks))
            self._supply(actor, grid, step, is_first=not count)
            yield from self._interpreter.execute(actor, member.program.body)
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
                    TaintLeft(
                        run.origins[mark], buffer, box, actor.loop_position if actor else None
                    )
                )

    def _release_arrays(self, is_final: bool) -> None:
        run = self._run
        revisited = {
            b.operand.ref
            for g in run.distinct_grids
            for b in g.with_role("output")
            if (run.has_skipped_steps or run.has_skipped_rounds) and b.revisit
        }
        for buffer in list(run.buffers.values()):
            if buffer.in_place:
                # Steps that were left out may hold the only stores to a block that several share.
                self._release(buffer, None, is_final and buffer.ref not in revisited)

    def _carry_scratch(self, actor: Actor, steps: Steps, previous: int, step: int) -> None:
        """Scratch lasts from step to step, but a TPU may run a parallel step on another core."""
        run, launch, is_next = self._run, self._launch, step == previous + 1
        leading = itertools.takewhile(lambda axis: axis.kind != "sequential", launch.axes)
        places = zip(leading, steps.position(previous), steps.position(step), strict=False)
        moved = [at for at, (_, before, now) in enumerate(places) if before != now]
        for operand in launch.with_role("scratch"):
            buffer = actor.frame[operand.ref.slot]
            if not is_next and run.has_skipped_steps:
                buffer.numbers.forget()
            # A copy may fetch ahead for the next step. Two cores are run apart, and show the rest.
            if moved and buffer.is_tracked and operand.ref.space == "vmem" and not self._copies:
                origin = Origin("inherited", operand.ref, grid_axis=moved[0])
                buffer.cells.fill(run.origins.mark(origin))

    def _try_last_step(self, device: int) -> None:
        """The last step is where ragged blocks and stray indices show."""
        run, steps = self._run, self._run.grids[device].steps
        self._release_arrays(is_final=False)
        run.buffers.clear()
        run.is_blind, run.work = True, MOST_WORK // 8
        if steps.count > 1 and not self._launch.is_mesh:
            with contextlib.suppress(OutOfWork):
                self._run_team(casting.team(run, [(device, np.array([steps.count - 1]))]))


def _may_land(grid: Grid, steps: Array, count: int, landing: int) -> bool:
    """Whether skipping to a step leaves no output block half done."""
    last, before, after = (int(steps[at]) for at in (count - 1, landing - 1, landing))
    return all(
        each.index(before) != each.index(after) or each.index(last) == each.index(after)
        for each in grid.blocks
        if grid.steps.launch.changers(each.operand.ref)
    )


def _deciding(loop: ops.While) -> list[ops.Op]:
    """The ops of its test, and those that make the carried values which the test reads."""
    read = {var for op in loop.test.ops for var in op.inputs} | {*loop.test.results}
    carried = zip(loop.body.parameters, loop.body.results, strict=True)
    return [*loop.test.ops, *(new.maker for old, new in carried if old in read and new.maker)]
