"""Runs a reference: as exactly as it can be run, and with the rounding of its own types."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..compat import options
from ..compat.ops import Array
from ..entry_syntax import ORDINARY_DATA
from . import contents, evaluation, rounding, tolerance
from .evaluation import Function, is_inexact, widened
from .tolerance import Allowance, BeyondTolerance

# The errors of a small result are few, so it takes more trials to learn their size.
_FEWEST_TRIALS, _MOST_TRIALS, _WORK_FOR_TRIALS = 2, 24, 2**23
_FEW = 256  # elements, among which one that cancels sets the spread
_SHARE_NUDGED = 1 / 16  # which moves an array as far as rounding it would
_UNIT_AT_THE_EDGES = 2.0**-11  # unusual data is there to show gross mistakes


class Difference(NamedTuple):
    leaf: int
    excess: BeyondTolerance


class OutsideDomain(Exception):
    """The reference is not finite for this data."""


class Oracle:
    """A reference that JAX can trace is followed operation by operation. Any other is called."""

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Any],
        place: Callable[[list[Array]], Any],
        context: Callable[[], Any],
        check_size: Callable[[], object],
    ) -> None:
        """`place` puts arrays on the devices, and the function runs inside `context`.

        `check_size` may raise, before a function is called whose cost cannot be counted.
        """
        self._function, self._jitted = function, jax.jit(function)
        self._place, self._context = place, context
        inputs = place(list(map(np.asarray, inputs)))
        try:
            with context():
                traced = self._jitted.trace(inputs)
        except Exception:  # it needs values, as NumPy does; any other error will come again
            self.jaxpr, self.has_launches, sizes = None, False, []
            check_size()
            with context():
                self.result = function(inputs)
        else:
            self.jaxpr, self.result = traced.jaxpr, traced.out_info
            self.has_launches = contents.has_launch(self.jaxpr)
            sizes = list(contents.sizes(self.jaxpr))
        self._is_followed = self.jaxpr is not None and not self.has_launches
        self.most_elements = max((elements for elements, _ in sizes), default=0)
        self.work = sum(work for _, work in sizes) + sum(each.size for each in inputs)

    def exact(self, inputs: Sequence[Array]) -> list[Array]:
        if self._is_followed:
            with contextlib.suppress(Exception):
                return evaluation.evaluate(self.jaxpr, inputs)
            self._is_followed = False
        if not self.has_launches:
            with contextlib.suppress(Exception), options.with_64_bits():
                return self._called(list(map(widened, inputs)))
        return self._called(inputs)

    def difference(
        self,
        inputs: Sequence[Array],
        exact: list[Array],
        actual: list[Array],
        kind: str,
        factors: rounding.Factors,
        is_gradient: bool,
    ) -> Difference | None:
        """Returns the first leaf that no rounding explains. Raises OutsideDomain."""
        least = 0 if kind in ORDINARY_DATA else _UNIT_AT_THE_EDGES
        count = evaluation.inexact_operations(self.jaxpr) if self._is_followed else math.inf
        allowances = [
            Allowance(e, a.dtype, least, count) for e, a in zip(exact, actual, strict=True)
        ]

        def first() -> Difference | None:
            pairs = enumerate(zip(allowances, actual, strict=True))
            return next((Difference(i, e) for i, (one, a) in pairs if (e := one.excess(a))), None)

        weights = [_weight_of_nudges(each, actual) for each in actual]
        own_types = [getattr(each, "dtype", float) for each in jax.tree.leaves(self.result)]
        trials = self._trials(inputs, kind, factors, is_gradient)
        while (found := first()) and (trial := next(trials, None)):
            results, is_for_all = trial
            if not are_finite(results, actual):  # the drawn errors alone may have done that
                if not are_finite(self._called(inputs), actual):
                    raise OutsideDomain
                pairs = zip(results, exact, actual, strict=True)
                results = [np.where(_is_finite(r, a.dtype), r, e) for r, e, a in pairs]
            for at, (result, each) in enumerate(zip(results, actual, strict=True)):
                is_rounded = self._is_followed and own_types[at] == each.dtype
                is_stored = is_inexact(each.dtype) and not is_rounded
                stored = result.astype(each.dtype) if is_stored else result
                allowances[at].widen(stored, 1 if is_for_all else weights[at])
        return found

    def _trials(
        self, inputs: Sequence[Array], kind: str, factors: rounding.Factors, is_gradient: bool
    ) -> Iterator[tuple[list[Array], bool]]:
        """Yields rounded results, and whether they excuse errors all over, and not just a few."""
        share = _SHARE_NUDGED if kind == "normal" else 1
        # A reference that is only called cannot round its factors, so its inputs move that far.
        coarse = None if self._is_followed or factors.by_operands else factors.by_kernel

        def run(values: Sequence[Array], trial: int) -> list[Array]:
            if not self._is_followed:
                return self._called(values)
            return evaluation.evaluate(self.jaxpr, values, rounding.OwnTypes(trial, factors))

        count = min(max(_FEWEST_TRIALS, int(_WORK_FOR_TRIALS / (self.work + 1))), _MOST_TRIALS)
        for trial in range(count):
            if self._is_followed or not trial:
                yield run(inputs, trial), True
            results = run([rounding.nudged(each, trial, share, coarse) for each in inputs], trial)
            if all(np.isfinite(each).all() for each in results):
                yield results, kind != "normal" or not self._is_followed
        # At a kink, as that of `maximum(x, 0)`, the slope of either side is a right gradient.
        for side in (1, -1) if is_gradient and self._is_followed else ():
            yield self.exact([rounding.off_the_kinks(each, side) for each in inputs]), True

    def _called(self, inputs: Sequence[Array]) -> list[Array]:
        function = self._function if self.jaxpr is None else self._jitted
        arrays = self._place(list(inputs))
        with self._context():
            return list(map(widened, jax.tree.leaves(function(arrays))))


def _weight_of_nudges(result: Array, results: Sequence[Array]) -> float:
    """Returns how far errors all over a result are excused by what moving the inputs changes."""
    if rounding.unit_of(result.dtype) < max(rounding.unit_of(each.dtype) for each in results):
        return 1  # it shares the roundings of a narrower one, as a log-sum-exp does
    if result.itemsize >= 4:
        return 0  # a wide result promises more than its narrow operands hold
    # A kernel may scale an operand and round it again. This share counts only where errors grow.
    return 1 if result.size < _FEW else 0.35


def stated_difference(
    exact: list[Array], actual: list[Array], rtol: float, atol: float
) -> Difference | None:
    found = (tolerance.beyond(a, e, rtol, atol) for e, a in zip(exact, actual, strict=True))
    return next((Difference(leaf, each) for leaf, each in enumerate(found) if each), None)


def are_finite(results: Sequence[Array], like: Sequence[Any]) -> bool:
    """Returns whether they are, also in the types that the kernel gives them."""
    return all(_is_finite(e, other.dtype).all() for e, other in zip(results, like, strict=True))


def _is_finite(result: Array, dtype: Any) -> Array:
    return np.asarray(np.isfinite(widened(result.astype(dtype)) if is_inexact(dtype) else result))
