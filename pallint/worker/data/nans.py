"""Leads a NaN or an infinity in a launch's results back to the op that made it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..compat import elements, ops
from ..compat.launch import Launch
from ..compat.ops import Array, Op
from ..machine.rearranging import MOVES
from ..proofs.helpers.places import at
from ..protocol import Problem
from .execution import DataActor, Execution, NotComputed
from .launching import execute
from .operations import array_of
from .work import Meter

Test = Callable[[Array], Array]  # marks the elements that are amiss


class NanOrigin(NamedTuple):
    op: Op
    operands: list[float]  # of the first such element, if the op is elementwise
    spoilt: int  # elements of the results

    def text(self, what: str) -> str:
        operands = " and ".join(f"{np.float32(each):g}" for each in self.operands)
        return f"`{self.op.name}` makes {what}{operands and ' of '}{operands}"


def is_not_finite(array: Array) -> Array:
    return np.asarray(~np.isfinite(array))


def from_finite_inputs(launch: Launch, results: list[Array], budget: int | None) -> list[Problem]:
    """Returns the finding for a NaN that comes neither from an input nor from unwritten memory."""
    kept = _kept(results)
    if not any(np.any(np.isnan(each) & ~elements.is_poison(each)) for each in _with_nans(kept)):
        return []
    given = (each for shard in launch.values for each in shard if each is not None)
    if any(is_not_finite(each).any() for each in given if elements.is_float(each.dtype)):
        return []

    def count(results: list[Array]) -> int:
        return sum(int(np.isnan(each).sum()) for each in _kept(results))

    if (found := origin(launch, np.isnan, count, budget)) is None:
        return []
    message = f"{found.text('a NaN')}, which spoils {found.spoilt:,} of the results"
    places = at(found.op, "the NaN is made here")
    is_infinite = any(map(math.isinf, found.operands))
    overflow = origin(launch, is_not_finite, count, budget) if is_infinite else None
    if overflow:
        places += at(overflow.op, overflow.text("the infinity"))[:1]
    message += ", although all inputs are finite"
    help = _remedy(found, overflow)
    return [Problem("nan-from-finite-inputs", message, tuple(places), "simulated", help=help)]


def _remedy(found: NanOrigin, overflow: NanOrigin | None) -> str | None:
    maker = overflow or found
    if maker.op.name == "div" and maker.operands[1:] == [0]:
        return (
            "If the divisor can rightly be 0, use `jnp.where(divisor == 0, 1, divisor)`. "
            "If it is a sum that should not be empty, mend what skips its terms."
        )
    if maker.op.name in ("sqrt", "rsqrt", "log"):
        return f"Keep the operand of `{maker.op.name}` above 0, as with `jnp.maximum`."
    if overflow:
        is_power = overflow.op.name in ("exp", "exp2")
        advice = "subtract the largest value first" if is_power else "use a wider dtype there"
        return f"Keep `{overflow.op.name}` from overflowing: {advice}."
    if -math.inf in found.operands:
        return "Where the kernel masks or starts with `-inf`, use a finite number such as `-1e30`."
    return None


def _with_nans(arrays: Sequence[Array]) -> list[Array]:
    return [each for each in arrays if each.size and np.isnan(each.max())]


def _kept(results: Sequence[Array]) -> list[Array]:
    """Returns the floating-point results."""
    return [result for result in results if elements.is_float(result.dtype)]


def origin(
    launch: Launch, test: Test, count: Callable[[list[Array]], int], budget: int | None
) -> NanOrigin | None:
    """Returns the first op that spoils more of the results when it alone is left unmended.

    So a NaN that a `where` discards has no origin, and nor has one that is written on purpose.
    Each try costs a run, so the suspects are searched by halves.
    """
    try:
        mender = _Mender(test)
        anyway = count(mender.run(launch, budget))

        def first_of(suspects: list[Op]) -> NanOrigin | None:
            spoilt = suspects and count(_Mender(test, suspects).run(launch, budget)) - anyway
            if not spoilt or spoilt < 0:
                return None
            if half := len(suspects) // 2:
                return first_of(suspects[:half]) or first_of(suspects[half:])
            return NanOrigin(suspects[0], mender.makers[suspects[0]], spoilt)

        return first_of(list(mender.makers))
    except NotComputed:  # what was mended has led the kernel another way
        return None


class _Mender:
    """Notes each op that makes such an element out of sound ones, and puts 1 in its place."""

    def __init__(self, test: Test, spared: Sequence[Op] = ()) -> None:
        self.makers: dict[Op, list[float]] = {}  # in the order in which they first did
        self._test, self._spared = test, spared

    def run(self, launch: Launch, budget: int | None) -> list[Array]:
        meter = Meter(launch, budget)
        return execute(Execution(launch, meter.spend, is_poisoned=False), meter, self._watch)

    def _watch(self, op: Op) -> Callable[[DataActor], None] | None:
        operands = [var for var in op.inputs if var.dtype and elements.is_float(var.dtype)]
        is_float = all(var.dtype and elements.is_float(var.dtype) for var in op.results)
        if op in self._spared or not (isinstance(op.action, ops.Compute) and is_float and operands):
            return None
        return functools.partial(self._mend, op, op.action, operands)

    def _mend(self, op: Op, action: ops.Compute, operands: list[ops.Var], actor: DataActor) -> None:
        result = array_of(actor.frame, op.results[0])
        if not (is_new := self._test(result)).any():
            return
        arrays = [array_of(actor.frame, var) for var in operands]
        is_elementwise = not (action.numbers or action.contraction or action.name in MOVES)
        is_elementwise &= all(len(var.shape) in (0, result.ndim) for var in operands)
        for each in arrays:
            is_new = is_new & ~(self._test(each) if is_elementwise else self._test(each).any())
        if is_new.any():
            shown = (np.broadcast_to(each, is_new.shape) for each in arrays if is_elementwise)
            self.makers.setdefault(op, [float(each.flat[is_new.argmax()]) for each in shown])
            actor.frame[op.results[0].slot] = np.where(is_new, np.ones((), result.dtype), result)
