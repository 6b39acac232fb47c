"""Deals a launch's grid out to devices, cores and programs, gives them their blocks, runs them."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ..compat.launch import Launch, Operand, Program
from ..compat.ops import Array, Ref
from ..machine.steps import Steps, device_position
from ..machine.topology import Position
from . import memory
from .effects import transfer
from .execution import DataActor, Execution, NotComputed, Running, Window
from .interpreter import DataInterpreter, Watcher, advanced
from .views import OUTSIDE, Coordinate, DataBuffer, DataView
from .work import Meter

_BLOCK_WORK, _POLL_WORK = 8_000, 2_000


def execute(run: Execution, meter: Meter, watcher: Watcher | None = None) -> list[Array]:
    """Returns the launch's results, each with a first axis for the devices."""
    with np.errstate(all="ignore"):
        results = _allocate(run)
        _schedule(run, _Launcher(run, meter, watcher).teams())
    return results


def returned(launch: Launch) -> list[Operand]:
    """Returns the outputs, and then the operands that are refs, for their last contents."""
    refs = [each for each in launch.with_role("input") if each.is_aliased and not each.twin]
    return [*launch.with_role("output"), *refs]


def _allocate(run: Execution) -> list[Array]:
    """Fills in `run.arrays`. An input that nothing can change is the caller's own array."""
    launch, devices = run.launch, math.prod(run.launch.devices.values())

    def given(operand: Operand, device: int) -> Array:
        array = launch.argument(operand.source, device)
        if array is None:
            why = launch.withheld.get(operand.source or 0, "it was not captured")
            raise NotComputed(f"`{operand.name}` has no known values ({why})", "values", False)
        storage = operand.ref.storage
        flat = np.ascontiguousarray(array).reshape(-1)
        return (flat.view(storage) if storage.kind == "V" else flat).reshape(operand.shape)

    results = []
    for operand in returned(launch):
        results.append(result := run.unwritten(operand.ref, (devices, *operand.shape)))
        for device in range(devices):
            buffer = DataBuffer(result[device, ...])
            if operand.source is not None:
                buffer.array[...] = given(operand, device)
            for each in filter(None, (operand, operand.twin)):
                run.arrays[each.ref, device] = buffer
    for operand, device in itertools.product(launch.with_role("prefetch", "input"), range(devices)):
        if (operand.ref, device) not in run.arrays:
            array = given(operand, device)
            is_constant = operand.is_copied or not launch.changers(operand.ref)
            run.arrays[operand.ref, device] = DataBuffer(
                array if is_constant else array.copy(), is_constant
            )
    return results


def _schedule(run: Execution, teams: Iterator[list[Running]]) -> None:
    """The next team starts once those before it have ended, or wait for something to happen."""
    active: list[Running] = []
    while True:
        before, run.is_polling = (run.signals, len(active)), False
        run.spend(_POLL_WORK * len(active))
        active = advanced(active)
        if active and before != (run.signals, len(active)):
            continue
        if (team := next(teams, None)) is not None:
            active += team
        elif not active:
            return
        elif not run.is_polling:
            raise NotComputed("it would never end", is_for_good=False)


class _Launcher:
    def __init__(self, run: Execution, meter: Meter, watcher: Watcher | None) -> None:
        self._run, self._launch, self._meter = run, run.launch, meter
        self._interpreter = DataInterpreter(run, watcher)
        self._windows: dict[Hashable, Window] = {}  # of the next program, on all devices
        self._blocked = [each for each in run.launch.operands if each.index_map]
        if any(each.is_transposed for each in self._blocked):
            raise NotComputed("pallint has no model of a block that its spec transposes")

    def teams(self) -> Iterator[list[Running]]:
        """Yields the actors that run together: all on a TPU, and a program or cluster on a GPU."""
        devices = range(math.prod(self._launch.devices.values()))
        for each in itertools.zip_longest(*map(self._teams_on, devices), fillvalue=[]):
            self._windows = {}
            yield list(itertools.chain.from_iterable(each))

    def _teams_on(self, device: int) -> Iterator[list[Running]]:
        run, launch = self._run, self._launch
        sizes = Steps(launch, device).grid
        grid = run.sizes | {a.key: size or 0 for a, size in zip(launch.axes, sizes, strict=True)}
        apart = () if launch.backend == "tpu" else run.axes_of_kind("parallel")
        for point in itertools.product(*(range(grid[axis]) for axis in apart)):
            place = device_position(launch, device) | dict(zip(apart, point, strict=True))
            windows = run.windows if launch.backend == "tpu" else self._windows
            team = []
            for program in launch.programs:
                together = [a.key for a in program.axes if a.kind in ("core", "cluster", "thread")]
                for position in run.along(together):
                    frame = self._interpreter.first_frame.copy()
                    team.append(
                        self._act(DataActor(place | position, frame, windows, grid), program)
                    )
            yield team

    def _act(self, actor: DataActor, program: Program) -> Running:
        run = self._run
        in_turn = [axis.key for axis in program.axes if axis.key not in actor.position]
        for ref in self._launch.variables:
            if isinstance(ref, Ref) and not ref.scope and self._is_allocated_at_once(ref):
                actor.frame[ref.slot] = memory.window_of(run, actor, ref, actor.position)
        held: dict[Operand, list[Coordinate]] = {}
        for step, point in enumerate(itertools.product(*(range(actor.grid[a]) for a in in_turn))):
            self._supply(actor, dict(zip(in_turn, point, strict=True)), held)
            if not step and run.remote_paths:  # a peer's blocks are there before it is written to
                run.signals += 1
                yield
            yield from self._interpreter.execute(actor, program.body)
            self._meter.steps_done += 1
        for operand, index in held.items():
            self._write_back(actor, operand, index)

    def _is_allocated_at_once(self, ref: Ref) -> bool:
        if operand := self._run.operands.get(ref):
            return operand.index_map is None
        return ref.counts is not None and bool(self._launch.users(ref))

    def _supply(
        self, actor: DataActor, step: Position, held: dict[Operand, list[Coordinate]]
    ) -> None:
        """Moves an actor to a step. As on the chip, a block stays until its index changes."""
        position, frame = actor.position | step, actor.frame
        before, actor.position = actor.position, position
        indices = {}
        for operand in self._blocked:
            index_map = operand.index_map
            assert index_map is not None
            for var, axis in zip(index_map.parameters, self._launch.axes, strict=True):
                frame[var.slot] = position[axis.key]
            for _ in self._interpreter.execute(actor, index_map):
                pass
            index = _block(operand, [frame[var.slot] for var in index_map.results])
            if index != held.get(operand):
                indices[operand] = index
        actor.position = before
        for operand in indices.keys() & held.keys():
            self._write_back(actor, operand, held[operand])
        actor.position = position
        for operand, index in indices.items():
            self._run.spend(_BLOCK_WORK)
            frame[operand.ref.slot], held[operand] = self._fetch(actor, operand, index), index

    def _array(self, actor: DataActor, operand: Operand) -> DataView:
        return self._run.arrays[operand.ref, self._run.device(actor.position)].view

    def _fetch(self, actor: DataActor, operand: Operand, index: list[Coordinate]) -> Window:
        run, array = self._run, self._array(actor, operand)
        if not operand.is_copied:
            return Window(array, index)
        block = array.select(index)
        if array.buffer.is_constant and block.is_direct and not self._launch.changers(operand.ref):
            return Window(block)
        window = memory.window_of(run, actor, operand.ref, actor.position)
        is_tpu = self._launch.backend == "tpu"
        is_resident = operand.is_aliased and (operand.is_whole or not is_tpu)
        if operand.role == "input" or operand.is_read_back or is_resident:
            beyond = None if is_tpu else np.zeros((), block.dtype)  # the TMA fills in zeros
            transfer(run, actor, None, block, window.view, None, beyond)
        else:
            memory.clear(run, window.view)
        return window

    def _write_back(self, actor: DataActor, operand: Operand, index: list[Coordinate]) -> None:
        is_ref = operand.is_aliased and not operand.twin and self._launch.changers(operand.ref)
        if operand.is_copied and (operand.role == "output" or is_ref):
            block = self._array(actor, operand).select(index)
            if (outside := block.where(OUTSIDE)) is not None and outside.all():
                reason = f"a block of `{operand.name}` lies outside its array"
                raise NotComputed(reason, is_for_good=False)
            transfer(self._run, actor, None, actor.frame[operand.ref.slot].view, block)


def _block(operand: Operand, indices: Sequence[int]) -> list[Coordinate]:
    """Returns the elements of an array that its block with these indices stands for."""
    starts = (at * a.stride - a.padding[0] for at, a in zip(indices, operand.block, strict=True))
    return [
        start if axis.squeezed else (start, axis.size, 1)
        for start, axis in zip(starts, operand.block, strict=True)
    ]
