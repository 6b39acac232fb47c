"""The buffers that each grid step hands to the kernel, and what is left in the outputs."""

from functools import partial

import numpy as np

from .. import places
from ..blocks import Blocks
from ..grid import out_of_range
from ..places import Related
from .buffers import Buffer, Ref
from .cells import Box, clip
from .dma import padding
from .garbage import Origin
from .interpreter import scratch_buffer
from .state import State


class Supply:
    """The buffers of one operand."""

    def __init__(self, state: State, blocks: Blocks) -> None:
        self.state, self.blocks, self.operand = state, blocks, blocks.operand
        operand, kernel = blocks.operand, state.kernel
        declared = partial(kernel.spec_places, operand)
        self.ref = Ref(operand.name, operand.role, operand.aval, declared, operand.aliased)
        self.ref.block_shape = tuple(axis.size for axis in operand.block)
        self.is_copied = kernel.is_copied(operand)
        self.held: dict[tuple[int, ...], Buffer] = {}
        self.last_step = ""

    def buffer(self, step: int) -> Buffer:
        index = self.blocks.index(step) if self.operand.mapping is not None else ()
        if index not in self.held or not self.blocks.is_known:
            keeps = self.operand.role == "output" and not self.is_copied and self.blocks.is_known
            if not keeps:
                self.flush(finished=True)
            self.held[index] = self._new(step)
        self.last_step = self.state.moment.text
        return self.held[index]

    def _new(self, step: int) -> Buffer:
        state, operand = self.state, self.operand
        if operand.role == "scratch":
            buffer = scratch_buffer(state, self.ref, operand.shape)
            if state.is_blind:
                state.lose(buffer)
            return buffer
        unwritten = Origin("unwritten", self.ref, "") if self._starts_unwritten() else None
        buffer = Buffer(
            self.ref, self.ref.block_shape, state.origins.mark(unwritten) if unwritten else 0
        )
        buffer.squeezed = tuple(axis.squeezed for axis in operand.block)
        buffer.array_shape, buffer.in_place = operand.shape, not self.is_copied
        window = self.blocks.window(step)
        buffer.offset = tuple(0 if span is None else span.start for span in window)
        bounds = [
            whole if span is None else range(-span.start, size - span.start)
            for span, size, whole in zip(window, operand.shape, buffer.whole, strict=True)
        ]
        buffer.valid = clip(buffer.whole, tuple(bounds))
        if self.blocks.outside and not all(buffer.valid):
            state.lose(buffer)
            if not self.is_copied:
                buffer.outside = partial(
                    out_of_range, state.kernel, self.blocks, *self.blocks.outside
                )
        elif operand.role == "input" and buffer.valid != buffer.whole:
            self._pad(buffer)
        is_also_an_output = operand.aliased and operand.role == "input" and not self.is_copied
        if is_also_an_output or (operand.role == "output" and not self.blocks.is_known):
            buffer.cells.fill(0)
            buffer.tracked = False
        return buffer

    def _starts_unwritten(self) -> bool:
        kernel, operand, blocks = self.state.kernel, self.operand, self.blocks
        is_memory = isinstance(operand.aval.dtype, np.dtype)
        if operand.role != "output" or not is_memory or self.state.is_blind or kernel.sized_by_data:
            return False
        if not self.is_copied:
            return not operand.aliased and operand.is_tiled
        # A TPU does not fetch the blocks of an aliased output. A revisit is reported as such.
        resident = operand.is_whole and blocks.steps.count == 1
        return (
            not (operand.aliased and (resident or kernel.backend != "tpu")) and not blocks.revisit
        )

    def _pad(self, buffer: Buffer) -> None:
        if self.state.kernel.backend == "mosaic-gpu":
            return  # the TMA fills in zeros
        for axis, (valid, whole) in enumerate(zip(buffer.valid, buffer.whole, strict=True)):
            stop = buffer.offset[axis] + whole.stop
            after = padding(self.ref, self.ref.name, self.operand.shape, axis, stop)
            before = Origin(
                "padding", self.ref, f"the padding before axis {axis} of `{self.ref.name}`"
            )
            for span, origin in (
                (range(valid.stop, whole.stop), after),
                (range(valid.start), before),
            ):
                if span:
                    box = (*buffer.whole[:axis], span, *buffer.whole[axis + 1 :])
                    buffer.cells.write(
                        box, self.state.origins.uniform(origin, len(box)), None, True
                    )

    def flush(self, finished: bool) -> None:
        """Lets go of the held blocks. An output's are judged if no store is still to come."""
        for buffer in self.held.values():
            if self.operand.role == "output":
                ledger = self.state.ledger
                ledger.deliver(ledger.read(buffer, buffer.whole), (self.ref, buffer.offset))
                if finished:
                    self._judge(buffer)
            elif not finished:
                self.state.ledger.release(buffer)
        self.held.clear()

    def is_workspace(self) -> bool:
        """An output that the kernel reads on its way to another is scratch by another name."""
        has_company = len(self.state.kernel.with_role("output")) > 1
        return has_company and self.ref.is_read and self.state.ledger.may_feed_others(self.ref)

    def _judge(self, buffer: Buffer) -> None:
        state = self.state
        matters = buffer.valid
        if self.operand.kept is not None:
            places_in_array = zip(self.operand.kept, buffer.offset, strict=True)
            matters = clip(
                matters, tuple(range(s.start - at, s.stop - at) for s, at in places_in_array)
            )
        if not all(matters):
            return
        for axis, (valid, whole) in enumerate(zip(matters, buffer.whole, strict=True)):
            for span in (range(valid.start), range(valid.stop, whole.stop)):
                buffer.cells.write(
                    (*buffer.whole[:axis], span, *buffer.whole[axis + 1 :]), None, None, True
                )
        found = buffer.cells.first()
        if found is None:
            return
        origin, box = state.origins[found[0]], found[1]
        if origin.first("load"):
            if state.is_new(key := (origin.kind, origin.ref)):
                state.problems[key] = origin.problem(
                    state.kernel, f"that reaches {buffer.region(box)}"
                )
        elif not self.is_workspace():
            self._report_unwritten(buffer, box, origin)

    def _report_unwritten(self, buffer: Buffer, box: Box, origin: Origin) -> None:
        state, kernel, ref = self.state, self.state.kernel, self.ref
        if not state.is_new(key := ("never written", ref)):
            return
        marks = buffer.cells.read(box)
        region = ("" if marks is None or np.all(marks) else "parts of ") + buffer.region(box)
        pipelines = [op for op in ref.changes if op.in_pipeline]
        if pipelines and origin.ref is ref:
            blamed = places.pipeline_arguments(pipelines[0].location, "grid", "out_specs")
            state.problems[key] = places.problem(
                "grid-coverage", f"no step of the pipeline writes {region}", blamed
            )
            return
        message = f"nothing is stored to {region}"
        if self.is_copied and state.point:
            message += f" by the time that {self.last_step} writes its block out"
        blamed = origin.ref.history("this stores only part of it") + state.misplaced_stores()
        if not ref.changes and not ref.skipped:
            blamed = self.declaration()
        elif not self.is_copied:
            blamed += kernel.grid_places()
        state.problems[key] = places.problem(
            "output-never-written", message, blamed + origin.ref.places()
        )

    def declaration(self) -> list[Related]:
        """What may have been meant as a store to an output that has none."""
        *rebound, declared = places.parameter(self.state.kernel.function[1], self.ref.name) or [
            ("", None)
        ]
        return [*rebound, *self.state.misplaced_stores(), declared]

    def judge_untouched(self) -> None:
        """An output that no code stores to is unwritten, whatever the grid and the data are."""
        ref, is_memory = self.ref, isinstance(self.operand.aval.dtype, np.dtype)
        touched = ref.changes or ref.skipped or ref.is_lost or ref.aliased
        if (
            is_memory
            and not touched
            and all(self.operand.wanted)
            and not self.state.kernel.sized_by_data
        ):
            message = f"nothing is stored to `{ref.name}`"
            found = places.problem("output-never-written", message, self.declaration())
            self.state.problems.setdefault(("never written", ref), found)
