"""Follows loads, stores and copies of the integer refs that steer a kernel."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ...compat import ops
from ...compat.ops import Array, Op, Path, Ref, Shape, Var
from ..casting import Assignment
from ..run import Run
from ..sameness import mixed
from .log import Log
from .numbers import DATA, MOST_ELEMENTS, Number, Unknown, array_of, number_of, settled, unknown
from .roles import is_notebook
from .tables import UNKNOWN, UNWRITTEN, Change, Place, Table
from .windows import window_of


class Memory:
    def __init__(
        self, run: Run, members: Sequence[Assignment], refs: set[Ref], frame: list[Any], log: Log
    ) -> None:
        self._run, self._members, self._frame, self._log = run, members, frame, log
        self._devices = np.array([member.device for member in members])
        self.active = np.ones(len(members), bool)
        self.is_uncertain = False
        self.window = cache(lambda path: window_of(run, path))
        self._data: set[Ref] = set()  # inputs whose values the machine is not given
        self.tables = {ref: table for ref in refs if (table := self._open(ref)) is not None}
        self.notebooks = {ref for ref in self.tables if is_notebook(run, ref)}

    def _open(self, ref: Ref) -> Table | None:
        """Returns None for a ref that another member may change, as the walk has no schedule."""
        run, launch = self._run, self._run.launch
        operand, changers = run.operands.get(ref), launch.changers(ref)
        grids = [grid for grid in run.distinct_grids if grid.blocks]
        given = [launch.argument(operand.source, each) for each in run.grids] if operand else []
        known = [each for each in given if each is not None]
        is_given = operand and len(known) == len(given) and known[0].shape == operand.shape
        first = np.stack(known[: len(launch.values)]) if is_given else None
        if operand and not all(g.blocks[launch.operands.index(operand)].is_known for g in grids):
            return None
        if operand and operand.twin and launch.changers(operand.twin.ref):
            return None
        if operand and not changers:
            self._data |= set() if is_given else {ref}
            return None if first is None else Table(first, self._devices)
        shape = operand.block_shape if operand else ref.shape
        is_global = operand and (ref.is_global or (ref.role != "scratch" and not operand.is_copied))
        owners = {
            (is_global or member.team, *run.owner(ref, member.position).values())
            for member in self._members
        }
        is_private = len(owners) == len(self._members) and not any(
            any(path.detours for path in op.paths if path.ref is ref)
            or any(isinstance(each.action, ops.Warps) for each in op.enclosing)
            for op in changers
        )
        is_small = math.prod(shape) * len(self._members) <= 8 * MOST_ELEMENTS
        if (
            not is_private
            or not is_small
            or run.has_skipped_steps
            or (operand and not operand.is_whole)
        ):
            return None
        start = UNWRITTEN if ref.role == "scratch" else UNKNOWN
        held = start if first is None else first[self._devices % len(first)]
        return Table.private(shape, len(self._members), ref.dtype, held)

    def place(self, path: Path) -> Place | None:
        """Returns the box that a path leads to now, if it is known and plain."""
        window, frame = self.window(path), self._frame
        if window is None or window.frame or window.peers or not window.is_in_order:
            return None
        starts, sizes = [], []
        for length, terms, size, _, listed in window.extents:
            start: Any = 0
            for var, factor in terms:
                if type(item := frame[var.slot]) is not int:
                    if type(item) is Unknown:
                        return None
                    item = item.astype(np.int64)
                start = start + item * factor
            count: Any = length if size is None else size.constant
            if count is None and size is not None:
                count = settled(frame[size.slot], self.active)
            if listed or type(count) is not int:
                return None
            starts.append(start)
            sizes.append(max(count, 0))
        return Place(starts, tuple(sizes), tuple(extent.step for extent in window.extents))

    def read(self, path: Path, shape: Shape | None = None) -> Number:
        """Returns the elements there, in this shape or flat."""
        if path.ref in self._data or not path.ref.is_integer:
            return DATA
        table, place = self.tables.get(path.ref), self.place(path)
        found = None if table is None or place is None else table.read(place, self.active)
        if found is None:
            if path.ref in self.notebooks:  # it may be unwritten
                self._log.note(self.unique(), self._log.mask_number(self.active))
            return self.unique()
        values, is_unwritten = found
        if is_unwritten is not None:  # whose use the machine reports
            self._log.note(unknown(is_unwritten), self._log.mask_number(self.active))
        return values.reshape(len(values), *((-1,) if shape is None else shape))

    def unique(self) -> Unknown:
        """Returns a value that the machine may know, and that is like no other."""
        members = len(self._members)
        return Unknown(mixed(np.arange(members, dtype=np.uint64) + len(self._log.active) * members))

    def write(self, path: Path, values: Number | None) -> None:
        for ref in (each for each in path.refs if each in self.tables):
            place = self.place(path)
            if place is not None and not all(place.sizes):
                continue
            array = None
            if (
                place
                and values is not None
                and type(values) is not Unknown
                and not self.is_uncertain
            ):
                array = np.atleast_1d(values).astype(ref.dtype)
                fits = array[0].size == math.prod(place.sizes)
                array = array.reshape(len(array), *place.sizes) if fits else None
            self.tables[ref].write(place, UNKNOWN if array is None else array, self.active)
            self._log.changes.append(Change(len(self._log.active), ref, self.active, place, array))

    def forget(self, ref: Ref, state: int = UNKNOWN) -> None:
        if ref in self.tables:
            self.tables[ref].write(None, state, self.active)
            self._log.changes.append(Change(len(self._log.active), ref, self.active, None, None))

    def prepare(self, op: Op, wanted: set[Var]) -> list[Callable[[], None]]:
        """Returns what follows the integers that an op loads, stores or copies."""
        action, steps = op.action, list[Callable[[], None]]()
        if isinstance(action, ops.Load | ops.Store) and not wanted.isdisjoint(op.results):
            steps.append(self._loader(op, action))
        elif not wanted.isdisjoint(op.results):
            steps.append(lambda: self._frame.__setitem__(op.results[0].slot, DATA))
        changed = op.changed & self.tables.keys()
        if changed and isinstance(action, ops.Store):
            steps.append(lambda: self._store(action))
        elif changed and isinstance(action, ops.Dma | ops.CopyIn):
            is_plain = not getattr(action, "combiner", None)
            steps.append(
                lambda: self.write(action.target, self.read(action.source) if is_plain else None)
            )
        else:
            steps += [partial(self.forget, ref) for ref in changed]
        return steps

    def _loader(self, op: Op, action: ops.Load | ops.Store) -> Callable[[], None]:
        general = partial(self._load, op, action)
        if not isinstance(action, ops.Load) or action.mask or op.results[0].shape:
            return general
        table, transforms = self.tables.get(action.source.ref), action.source.transforms
        parts = [p for each in transforms for p in (each.parts if type(each) is ops.Index else [0])]
        slots = [part.slot for part in parts if isinstance(part, Var)]
        if table is None or len(slots) != len(parts) or action.source.choice:
            return general
        frame, result = self._frame, op.results[0].slot

        def load() -> None:
            frame[result] = table.scalar([frame[slot] for slot in slots])
            if frame[result] is None:
                general()

        return load

    def _load(self, op: Op, action: ops.Load | ops.Store) -> None:
        result = op.results[0]
        number: Number = DATA
        if isinstance(action, ops.Load):
            number = self.read(action.source, result.shape)
            if action.mask:
                others = (self._frame[var.slot] for var in (action.mask, action.other) if var)
                number = unknown(number, *others)
            elif isinstance(number, np.ndarray):
                number = number_of(number.astype(result.dtype), result)
        self._frame[result.slot] = number

    def _store(self, action: ops.Store) -> None:
        value, var = self._frame[action.value.slot], action.value
        if action.mask or action.combiner or action.is_atomic or type(value) is Unknown:
            return self.write(action.target, None)
        array: Array = array_of(value, var, len(var.shape))
        self.write(action.target, np.broadcast_to(array, (len(array), *var.shape)))
