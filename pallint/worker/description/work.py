"""Counts the copies and the matrix products of a kernel's body, for all grid steps at once.

What depends on unknown data is left out, so each count is a lower bound.
"""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..compat import ops
from ..compat.launch import Program
from ..compat.ops import Array, AxisKey, Body, DType, Op, Path, Ref, Var
from ..machine.arithmetic import compute
from ..machine.steps import Evaluation, Steps
from ..machine.topology import WARPS

# Bits for each global ref, and FLOPs for each pair of dtypes that are multiplied.
Work = Counter[Ref | tuple[DType | None, DType | None]]
Values = list[Array | None]

_MOST_OPS = 300_000  # a few seconds
_ONCE = np.ones((), bool)


class WorkCounter(Evaluation):
    def __init__(self, steps: Steps, program: Program) -> None:
        super().__init__(steps)
        self.work: Work = Counter()
        self.left_out: list[str] = []
        self._program, self._positions = program, dict[AxisKey, Array]()
        self._is_active = _ONCE  # for each step: whether it runs the current op
        self._ops_left = _MOST_OPS
        self._copied = {operand.ref for operand in steps.launch.operands if operand.is_copied}
        every = list(program.body.walk())
        results = (var for op in every for body in op.bodies for var in body.results)
        self._used = {*(var for op in every for var in op.inputs), *results}
        self._working: set[Op] = set()
        for op in reversed(every):
            if self._is_work(op) or any(e in self._working for b in op.bodies for e in b.ops):
                self._working.add(op)

    def count(self) -> None:
        threads = [axis for axis in self._program.axes if axis.kind == "thread"]
        for point in itertools.product(*(range(axis.size or 1) for axis in threads)):
            self._positions = {
                a.key: np.asarray(at, np.int32) for a, at in zip(threads, point, strict=True)
            }
            self.run(self._program.body)

    def position(self, key: AxisKey, is_size: bool = False) -> Array | None:
        return self._positions[key] if key in self._positions else super().position(key, is_size)

    def run(self, body: Body, arguments: Sequence[Array | None] = ()) -> Values:
        self.known.update(zip(body.parameters, arguments, strict=False))
        self._ops_left -= len(body.ops)
        for op in body.ops:
            if op in self._working or (op.bodies and self._gives_integers(op)):
                results = self._carry_out(op)
            else:
                results = self._apply(op) if self._gives_integers(op) else []
            self.known.update(itertools.zip_longest(op.results, results[: len(op.results)]))
        return self._values(body.results)

    def _is_work(self, op: Op) -> bool:
        match op.action:
            case ops.Compute(contraction=contraction):
                return contraction is not None
            case ops.Product(_, factors):
                return len(factors) > 1
            case ops.Load(end) | ops.Store(end):
                return self._is_global(end.ref)
            case ops.Dma(source, target) | ops.CopyIn(source, target) | ops.CopyOut(source, target):
                return self._is_global(source.ref) or self._is_global(target.ref)
        return False

    def _is_global(self, ref: Ref) -> bool:
        is_in_place = ref.role in ("input", "output") and ref not in self._copied
        return ref.is_global or (is_in_place and ref.space == "default")

    def _gives_integers(self, op: Op) -> bool:
        return any(var.is_integer and not var.shape and var in self._used for var in op.results)

    def _values(self, variables: Sequence[Var]) -> Values:
        return [self._value(var) for var in variables]

    def _carry_out(self, op: Op) -> Values:
        match op.action:
            case ops.Branch(which, cases):
                return self._branch(op, self._value(which), cases)
            case ops.Repeat():
                return self._repeat(op, op.action)
            case ops.While(test, body, initial):
                return self._loop(op, test, body, self._values(initial))
            case ops.Scope(_, body):
                return self.run(body)
            case ops.Warps(axis, body):
                for warp in range(WARPS):
                    self._positions[axis] = np.asarray(warp, np.int32)
                    self.run(body)
            case ops.Compute(_, (left, right, *_), contraction=((axes, _), _)):
                depth = math.prod(left.shape[axis] for axis in axes)
                self._add((left.dtype, right.dtype), 2 * depth * math.prod(op.results[0].shape))
            case ops.Product(total, (left, right, *_), _, _, pair):
                sizes = [*(self._shape(total) or [None]), *(self._shape(left) or [None])[-1:]]
                self._add((_dtype(left), _dtype(right)), _product([2, self._share(pair), *sizes]))
            case ops.Load(source):
                self._add(source.ref, math.prod(op.results[0].shape) * source.ref.bits)
            case ops.Store(target, value):
                self._add(target.ref, math.prod(value.shape) * target.ref.bits)
            case ops.Dma(source, target) | ops.CopyIn(source, target) | ops.CopyOut(source, target):
                self._copy(source, target)
        return []

    def _share(self, pair: Sequence[AxisKey]) -> Array | int | None:
        """Returns this block's share of a product. The first of a pair issues it for both."""
        if not pair:
            return 1
        position = self.position(pair[-1])
        return None if position is None else 2 * (position % 2 == 0)

    def _apply(self, op: Op) -> Values:
        if isinstance(op.action, ops.Stolen):  # stealing moves work, so count as if none succeeds
            return [np.zeros((), var.dtype) for var in op.results]
        return super()._apply(op)

    def _copy(self, source: Path, target: Path) -> None:
        """Counts a copy's bytes. A gather's size shows at the near end."""
        near = target if self._is_global(source.ref) else source
        casts = [each.bits for each in near.transforms if isinstance(each, ops.Bitcast)]
        size = _product([[near.ref.bits, *casts][-1], *(self._shape(near) or [None])])
        for end in (source, target):
            is_remote = any(isinstance(each, ops.Peer) for each in end.transforms)
            if self._is_global(end.ref) and not is_remote:
                self._add(end.ref, size)

    def _shape(self, factor: Path | Var) -> Sequence[Array | int | None] | None:
        if isinstance(factor, Var):
            return factor.shape
        shape = self._shape(factor.choice[1][0]) if factor.choice else factor.ref.shape
        bits = factor.ref.bits
        for transform in factor.transforms:
            match transform:
                case ops.Index(parts) if not any(isinstance(each, ops.Listed) for each in parts):
                    shape = self._values([e.size for e in parts if isinstance(e, ops.Span)]) or [1]
                case ops.Reshape(new) | ops.Member(Ref(shape=new)):
                    shape = new
                case ops.Transpose(order) if shape:
                    shape = [shape[axis] for axis in order]
                case ops.Bitcast(narrower, _) if shape and (last := shape[-1]) is not None:
                    shape, bits = [*shape[:-1], last * bits // narrower], narrower
                case ops.Peer() | ops.Everyone():
                    pass
                case _:
                    shape = None
        return [1] if shape == () else shape

    def _add(
        self, key: Ref | tuple[DType | None, DType | None], amount: Array | int | None
    ) -> None:
        if amount is None:
            self.left_out.append("a copy or a product of unknown size")
        else:
            self.work[key] += over_steps(self.steps, self._is_active * np.asarray(amount, np.int64))

    def _branch(self, op: Op, which: Array | None, cases: Sequence[Body]) -> Values:
        if which is None:
            outcomes = [self._apart(case) for case in cases]
            least = functools.reduce(operator.and_, (work for work, _ in outcomes))
            self.work += least
            if any(work != least or gaps for work, gaps in outcomes):
                self.left_out.append("a branch that depends on data")
            return []
        number, results = np.clip(which.astype(np.int32), 0, len(cases) - 1), None
        for at, case in enumerate(cases):
            if (taken := self._is_active & (number == at)).any():
                own = self._run_where(taken, case, ())
                results = own if results is None else _chosen(taken, own, results, op.results)
        return results or []

    def _repeat(self, op: Op, loop: ops.Repeat) -> Values:
        low, high, step = self._values(loop.bounds)
        if low is None or high is None or step is None:
            return self._give_up(op, "a loop whose length depends on data")
        indices = range(int(low), int(high), int(step))
        work, gaps = self._apart(loop.body)
        if not gaps and not self._gives_integers(op):  # every iteration does the same
            self.work += Counter({key: each * len(indices) for key, each in work.items()})
            return []
        carried = self._values(loop.initial)
        for index in indices:
            if self._ops_left < 0:
                return self._give_up(op, "the end of a long loop")
            carried = self.run(loop.body, [np.asarray(index, np.int32), *carried])
        return carried

    def _loop(self, op: Op, test: Body, body: Body, carried: Values) -> Values:
        going = self._is_active
        while self._ops_left >= 0:
            self.known.update(zip(body.parameters, carried, strict=True))
            if (goes_on := self._run_where(going, test, ())[0]) is None:
                return self._give_up(op, "a loop whose length depends on data")
            if not (going := going & goes_on).any():
                return carried
            carried = _chosen(going, self._run_where(going, body, carried), carried, op.results)
        return self._give_up(op, "the end of a long loop")

    def _give_up(self, op: Op, reason: str) -> Values:
        if op in self._working:
            self.left_out.append(reason)
        return []

    def _run_where(self, is_active: Array, body: Body, arguments: Sequence[Array | None]) -> Values:
        outer, self._is_active = self._is_active, is_active
        results = self.run(body, arguments)
        self._is_active = outer
        return results

    def _apart(self, body: Body) -> tuple[Work, list[str]]:
        """The work of one run with unknown arguments, which is not added to the count."""
        outer, self.work, self.left_out = (self.work, self.left_out), Counter(), []
        self.run(body, [None] * len(body.parameters))
        own, (self.work, self.left_out) = (self.work, self.left_out), outer
        return own


def over_steps(steps: Steps, values: Array) -> int:
    """The sum over the grid of what has length 1 along the axes on which it does not vary."""
    lengths = values.shape or (1,) * len(steps.grid)
    repeats = (size for size, n in zip(steps.grid, lengths, strict=True) if n == 1)
    return int(values.sum(dtype=np.int64)) * math.prod(1 if n is None else n for n in repeats)


def _dtype(factor: Path | Var) -> DType | None:
    return factor.dtype if isinstance(factor, Var) else factor.ref.dtype


def _product(sizes: Sequence[Array | int | None]) -> Array | None:
    known = [np.asarray(size, np.int64) for size in sizes if size is not None]
    return functools.reduce(operator.mul, known) if len(known) == len(sizes) else None


def _chosen(where: Array, new: Values, old: Values, variables: Sequence[Var]) -> Values:
    return [
        None if one is None or other is None else compute("select_n", [where, other, one], v.dtype)
        for one, other, v in zip(new, old, variables, strict=True)
    ]
