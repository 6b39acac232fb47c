"""Walks a launch's grid through the interpreter, and draws the conclusions at its end."""

import math
from itertools import islice
from typing import NamedTuple

from ...compat.equations import is_ref
from ...protocol import Problem
from .. import places
from ..blocks import Blocks
from ..kernel import Kernel, Operand
from ..steps import Steps
from . import interpreter, tma
from .buffers import Buffer
from .garbage import Origin
from .operands import Supply
from .ops import UNKNOWN, Body
from .schedule import steps_to_walk
from .state import OutOfWork, State
from .swaps import swapped_with_outputs
from .tails import dropped_tails

MOST_WORK = 150_000  # about one unit for each equation that is run


class Outcome(NamedTuple):
    problems: list[Problem]
    stopped_at: str | None  # where the work ran out
    workspaces: list[Operand]  # outputs that serve as scratch


class Walk:
    def __init__(
        self,
        kernel: Kernel,
        steps: Steps,
        operands: list[Blocks],
        body: Body,
        uses_tables: bool = False,
    ) -> None:
        self.kernel, self.steps, self.operands, self.body = kernel, steps, operands, body
        self.state = State(kernel, MOST_WORK)
        self.supplies = [Supply(self.state, blocks) for blocks in operands]
        self.state.inputs = [
            s.ref for s in self.supplies if s.ref.role == "input" and not s.ref.aliased
        ]
        self.uses_tables = uses_tables
        self.previous = -1

    def run(self) -> Outcome:
        state, stopped_at = self.state, None
        if None in self.kernel.grid:
            self._go_blind()
        chosen = steps_to_walk(self.kernel, self.steps, self.operands)
        try:
            for step in chosen:
                self._step(int(step))
        except OutOfWork:
            stopped_at = state.moment.text
            self._go_blind()
            self._try_last_step()
        finished = stopped_at is None and self.steps.is_complete
        self._conclude(finished, skipped=len(chosen) < self.steps.count)
        outputs = [supply for supply in self.supplies if supply.ref.role == "output"]
        workspaces = [supply.operand for supply in outputs if supply.is_workspace()]
        return Outcome(list(state.problems.values()), stopped_at, workspaces)

    def _go_blind(self) -> None:
        """Forgets all that earlier steps did."""
        state = self.state
        for supply in self.supplies:
            supply.flush(finished=False)
        state.counters.clear()
        state.is_blind = True
        state.flights.clear()
        state.lose_gpu_order()
        state.ledger.close()

    def _try_last_step(self) -> None:
        """The last step is where ragged blocks and stray indices show."""
        if self.previous < self.steps.count - 1:
            self.state.work = MOST_WORK // 4
            try:
                self._step(self.steps.count - 1)
            except OutOfWork:
                self._go_blind()

    def _step(self, step: int) -> None:
        state, kernel = self.state, self.kernel
        before = state.point
        state.enter_step(self.steps.point(step))
        state.spend(4 * len(self.supplies))
        self._carry_scratch(before, skipped=step != self.previous + 1)
        self.previous = step
        buffers = [supply.buffer(step) for supply in self.supplies]
        for supply, buffer in zip(self.supplies, buffers, strict=True):
            if self.uses_tables and supply.operand.table is not None and not supply.ref.changes:
                buffer.hold(supply.operand.table)
        arguments = [b if is_ref(b.ref.aval) else UNKNOWN for b in buffers]
        for state.thread in range(math.prod(kernel.threads.values())):
            interpreter.run(state, self.body, arguments)
            if kernel.backend == "mosaic-gpu" and (kernel.is_mesh or all(kernel.parallel)):
                tma.finish_thread(state)
        for shared in state.shared.values():
            for buffer in shared if isinstance(shared, list) else ():
                interpreter.settle(state, buffer)
        state.shared.clear()

    def _carry_scratch(self, before: tuple[int, ...], skipped: bool) -> None:
        """Scratch lasts from step to step, but not from one parallel program to the next."""
        state, kernel = self.state, self.kernel
        leading = (*kernel.parallel, False).index(False)
        moved = [
            axis for axis in range(min(leading, len(before))) if before[axis] != state.point[axis]
        ]
        for supply in self.supplies:
            for buffer in list(supply.held.values()) if supply.ref.role == "scratch" else ():
                if skipped:
                    buffer.forget_numbers()
                if moved and (kernel.is_mesh or kernel.backend != "tpu"):
                    interpreter.settle(state, buffer)
                    supply.flush(finished=True)
                elif moved and buffer.ref.space == "vmem" and "dma_start" not in kernel.primitives:
                    self._orphan(buffer, moved[0])

    def _orphan(self, buffer: Buffer, axis: int) -> None:
        if buffer.tracked:
            witness = (
                f"`{buffer.ref.name}` as an earlier step left it, which ran on another core if "
                f"parallel grid axis {axis} is split"
            )
            buffer.cells.fill(self.state.origins.mark(Origin("inherited", buffer.ref, witness)))

    def _conclude(self, finished: bool, skipped: bool) -> None:
        state = self.state
        swapped = list(swapped_with_outputs(state, self.supplies))
        if finished and state.barrier:
            interpreter.settle(state, state.barrier)
        for supply in self.supplies:
            for buffer in list(supply.held.values()) if finished else ():
                interpreter.settle(state, buffer)
            # Steps that were left out may hold the only stores to a block that several runs share.
            shared = not supply.is_copied and skipped and supply.blocks.revisit is not None
            supply.flush(finished=(finished or state.is_blind) and not shared)
        outputs = [supply for supply in self.supplies if supply.ref.role == "output"]
        if finished or None in self.kernel.grid:
            for supply in outputs:
                supply.judge_untouched()
        if finished and not any(key[0] == "never written" for key in state.problems):
            self._check_inputs()
        if finished and not state.problems:
            state.problems |= {("swap", each.location): each for each in swapped}
        if finished and not state.problems and not self.kernel.launch.caller_slices.handles_tail:
            for problem in islice(dropped_tails(state.inputs, [s.ref for s in outputs]), 1):
                state.problems["tail", None] = problem
        follows_data = any(
            s.blocks.follows_data or s.blocks.revisit or s.blocks.shared for s in outputs
        )
        if not (state.problems or state.is_threaded or follows_data):
            for problem in state.ledger.problems(finished):
                state.problems["sum", problem.location] = problem

    def _check_inputs(self) -> None:
        if self.kernel.setting("has_side_effects"):
            return
        for ref in self.state.inputs:
            if ref.unread_stores and not ref.is_lost and not ref.is_read_back:
                message = (
                    f"`{ref.name}` is an input that no output aliases, and nothing reads back what "
                    "is stored to it, so the result is lost"
                )
                blamed = [place for op in ref.unread_stores for place in op.at("stored here")]
                self.state.problems["input", ref] = places.problem(
                    "result-stored-in-input", message, blamed
                )
