"""Holds one call to its reference: runs both on seeded data, and tells of the first difference."""

import contextlib
import functools
import itertools
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from ..entry_syntax import DATA, parse, parse_equals
from ..errors import failures
from ..process import endings, frames
from ..process.state import STATE
from ..protocol import Attempt, Compared, Context, Failure, Location, Witness, error_text
from ..references import contents, gradients, oracle, witnesses
from ..references.arguments import TOO_LARGE, Arguments, NotCompared, on_mesh
from ..references.evaluation import Function, is_inexact
from ..references.oracle import Oracle, OutsideDomain
from ..references.rounding import Factors
from ..references.terms import BadReference, Terms, terms_of
from ..results import mismatches, stand_ins, uncaught
from .tracing import NEEDS_VALUES, entry_names, trace

_MOST_ELEMENTS = 2**25  # of the operands, and of each array that the reference makes
_MOST_WORK = 2**29  # of the reference, in elements: about ten seconds
_MOST_FOR_ALL_DATA = 2**25  # with more work than this, only ordinary data is tried
_DATA_FOR_GRADIENTS = ("normal", "zeros", "positive")
_NOT_FINITE = "the reference is not finite for any of the data"


class _Pair(NamedTuple):
    """The function and its reference, or their gradients."""

    actual: Function
    jaxpr: Any  # of that function, unless it needs values
    oracle: Oracle
    shapes: list[Any]  # of the results
    labels: list[str]
    cotangents: Sequence[Any] = ()
    wanted: tuple[int, ...] = ()  # the arrays whose gradients these are


def compare(module: ModuleType, attempt: Attempt) -> None:
    """Emits the outcome of a call's comparison. What cannot be compared is still traced."""
    assert attempt.equals is not None
    sys.path += [each for each in STATE.request.project_folders if each not in sys.path]
    comparison = None
    try:
        terms = terms_of(attempt.equals, entry_names(module, parse_equals(attempt.equals)))
        if STATE.request.simulate is False:
            raise NotCompared("`--no-simulate` computes nothing")
        limit = math.inf if STATE.request.simulate else _MOST_ELEMENTS
        arguments = Arguments(attempt.call, entry_names(module, parse(attempt.call)), limit)
        comparison = _Comparison(attempt, arguments, terms)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            STATE.emit(comparison.outcome())
    except NotCompared as reason:
        STATE.emit(Compared(gap=str(reason)))
    except BadReference as error:
        trail = uncaught.failure_of(error.__cause__).trail if error.__cause__ else ()
        trail = trail or (_definitions(terms.reference, arguments.function) if comparison else ())
        failure = Failure("program", str(error), trail, attempt=attempt.id, rule="trace-failed")
        STATE.emit(replace(failure, cause=error.cause))
    if not (comparison and comparison.has_run):
        trace(module, attempt)


class _Comparison:
    def __init__(self, attempt: Attempt, arguments: Arguments, terms: Terms) -> None:
        self._attempt, self._arguments, self._terms = attempt, arguments, terms
        self._remarks: list[str] = []
        self._left_out: list[str] = []
        self._reference_needs_mesh = self.has_run = False

    def outcome(self) -> Compared:
        actual: Function = self._actual
        try:
            with self._on_the_mesh():
                traced = (jitted := jax.jit(actual)).trace(self._arguments.arrays("normal"))
            actual, jaxpr, result = jitted, traced.jaxpr, traced.out_info
        except NEEDS_VALUES:
            jaxpr, result = None, self._run(actual, self._arguments.arrays("normal"))
        if STATE.has_stood_in:
            raise NotCompared(stand_ins.REJECTED)
        inputs = self._arguments.arrays("normal")
        # A reference in NumPy is taken to be affordable if the launches are within their budget.
        reference = self._oracle(
            self._expected, inputs, lambda: self._run(actual, self._arguments.arrays("normal"))
        )
        self._terms.require_alike(result, reference.result)
        paths, shapes = zip(*jax.tree.leaves_with_path(result), strict=True)
        labels = [f"result{jax.tree_util.keystr(path)}" for path in paths]
        pair = _Pair(actual, jaxpr, reference, list(map(_with_dtype, shapes)), labels)
        witness = self._first_witness(pair, self._terms.kinds)
        if self._terms.grad and jaxpr and contents.has_custom_gradient(jaxpr):
            kinds = [each for each in self._terms.kinds if each in _DATA_FOR_GRADIENTS]
            try:
                if (backward := self._backward(pair, inputs)) and witness:  # only for its proofs
                    self._run(backward.actual, [*inputs, *backward.cotangents])
                elif backward:
                    witness = self._first_witness(backward, kinds or self._terms.kinds)
            except NotCompared as reason:
                self._left_out.append(f"its gradient was not compared, since {reason}")
        elif (
            self._terms.grad and not jaxpr and isinstance(self._arguments.function, jax.custom_vjp)
        ):
            self._left_out.append("its gradient was not compared, since `jit` cannot trace it")
        left_out = () if witness else tuple(self._left_out)
        return Compared(None, witness, tuple(dict.fromkeys(self._remarks)), left_out)

    def _actual(self, arrays: Sequence[Any]) -> Any:
        args, kwargs = self._arguments.given(arrays)
        return self._terms.counted(self._arguments.function(*args, **kwargs), args, kwargs)

    def _expected(self, arrays: Sequence[Any]) -> Any:
        return self._terms.expected(*self._arguments.given(arrays))

    def _on_the_mesh(self) -> Any:
        return on_mesh(self._arguments.mesh)

    def _oracle(
        self,
        function: Function,
        inputs: Sequence[Any],
        check_size: Callable[[], object] = lambda: None,
    ) -> Oracle:
        """Returns the reference, on whole arrays unless it works only on the operands' mesh."""
        with _unless_made_up():
            try:
                return Oracle(function, inputs, jax.device_put, contextlib.nullcontext, check_size)
            except BadReference:
                if self._arguments.mesh is None:
                    raise
            self._reference_needs_mesh = True
            shardings = [each.sharding if each.committed else None for each in inputs]
            place = functools.partial(jax.device_put, device=shardings)
            return Oracle(function, inputs, place, self._on_the_mesh, check_size)

    def _backward(self, forward: _Pair, inputs: Sequence[Any]) -> _Pair | None:
        """Returns the two gradients, unless there is none. Raises NotCompared."""
        cotangents = gradients.cotangents_for(forward.shapes)
        wanted = [at for at, each in enumerate(inputs) if is_inexact(each.dtype)]
        if not (cotangents and wanted):
            return None
        if not contents.is_differentiable(forward.jaxpr):
            raise NotCompared("one of its launches has no `custom_vjp`")
        if forward.oracle.jaxpr is None or not contents.is_differentiable(forward.oracle.jaxpr):
            raise NotCompared("JAX cannot differentiate the reference")
        both, names = [*inputs, *cotangents], self._arguments.labels()
        pulled = jax.jit(gradients.pulled_back(self._actual, len(inputs), wanted))
        try:
            with self._on_the_mesh():
                jaxpr = pulled.trace(both).jaxpr
        except Exception as error:
            if not failures.is_deliberate(error):
                raise
            self._remarks.append(f"it refuses to be differentiated ({error_text(error)})")
            return None

        def reference(chosen: Sequence[int]) -> Oracle:
            made = self._oracle(gradients.pulled_back(self._expected, len(inputs), chosen), both)
            if made.jaxpr is None:
                raise NotCompared("JAX cannot trace that of the reference")
            return made

        def nonzero(body: Any) -> list[int]:
            marks = [at >= len(inputs) for at in range(len(both))]
            return list(itertools.compress(wanted, contents.depends(body, marks)))

        # A function may declare that it has no gradient for an operand, such as a mask.
        kept = nonzero(jaxpr)
        try:
            expected = reference(wanted)
            if absent := [f"`{names[at]}`" for at in nonzero(expected.jaxpr) if at not in kept]:
                text = f"it gives no gradient for {', '.join(absent)}, although the reference does"
                self._left_out.append(text)
            expected = expected if kept == wanted else reference(kept)
        except NotCompared:
            raise
        except Exception as error:
            raise NotCompared(f"that of the reference raises {error_text(error)}") from None
        floats = [at for at, each in enumerate(forward.shapes) if is_inexact(each.dtype)]
        is_kept = [at in kept for at in wanted] + [True] * len(floats)
        pair = _Pair(
            lambda arrays: list(itertools.compress(pulled(arrays), is_kept)),
            jaxpr,
            expected,
            [jax.typeof(inputs[at]) for at in kept] + [forward.shapes[at] for at in floats],
            [f"the gradient of {names[at]}" for at in kept]
            + [f"the forward rule's {forward.labels[at]}" for at in floats],
            cotangents,
            tuple(kept),
        )
        return pair if kept else None

    def _first_witness(self, pair: _Pair, kinds: Sequence[str]) -> Witness | None:
        is_large = pair.oracle.work > _MOST_WORK or pair.oracle.most_elements > _MOST_ELEMENTS
        if is_large and not STATE.request.simulate:
            raise NotCompared(TOO_LARGE)
        is_chosen = self._terms.data is not None or STATE.request.simulate
        factors = Factors.of(
            (each.dtype for each in self._arguments.arrays("normal")),
            contents.factor_types(pair.jaxpr) if pair.jaxpr else (),
        )
        compared = []
        for kind in dict.fromkeys([*kinds, *["positive"] * (self._terms.data is None)]):
            if kind not in kinds and "normal" in compared:
                break  # positive data is for a reference such as a logarithm
            with contextlib.suppress(OutsideDomain):
                if witness := self._witness(pair, kind, factors):
                    return witness
                compared.append(kind)
            if compared and pair.oracle.work > _MOST_FOR_ALL_DATA and not is_chosen:
                self._remarks.append("it got only one kind of data, for its size")
                break
        if not compared:
            raise NotCompared(_NOT_FINITE)
        if factors.by_kernel and not (factors.by_operands or self._terms.is_stated):
            name = np.dtype(factors.by_kernel).name
            self._remarks.append(f"it multiplies in {name}, and the tolerance allows for that")
        return None

    def _witness(self, pair: _Pair, kind: str, factors: Factors) -> Witness | None:
        arrays = [*self._arguments.arrays(kind), *pair.cotangents]
        inputs, terms = [np.array(each) for each in arrays], self._terms
        with _unless_made_up():
            exact = pair.oracle.exact(inputs)
        if not oracle.are_finite(exact, pair.shapes):
            raise OutsideDomain
        results = jax.tree.leaves(self._run(pair.actual, arrays))
        actual = list(map(np.asarray, results))
        if terms.is_stated:
            found = oracle.stated_difference(exact, actual, terms.rtol or 0, terms.atol or 0)
        else:
            is_gradient = bool(pair.wanted)
            with _unless_made_up():
                found = pair.oracle.difference(inputs, exact, actual, kind, factors, is_gradient)
        if found is None:
            return None
        leaf, excess = found
        if pair.oracle.has_launches:  # the history must end with the function's own launches
            self._run(pair.actual, [*self._arguments.arrays(kind), *pair.cotangents])
        text = witnesses.sentence(pair.labels[leaf], actual[leaf], exact[leaf], excess, terms)
        home = _definitions(self._arguments.function, terms.reference) or [Location(sys.argv[0], 1)]
        context = Context(home[0], attempt=self._attempt.id)
        mismatches.report_elements(
            results[leaf], excess.wrong, f"with {DATA[kind]}, {text}", context
        )
        call = kind, pair.wanted, factors != (None, None), self._reference_needs_mesh
        tolerance = excess.rtol, excess.atol, excess.spread
        where = excess.wrong.shape, *witnesses.counts(excess.wrong)
        return Witness(pair.labels[leaf], leaf, *call, *tolerance, *where)

    def _run(self, function: Function, arrays: Sequence[Any]) -> Any:
        self.has_run = True
        with self._on_the_mesh(), _unless_made_up():
            return jax.block_until_ready(function(arrays))  # type: ignore[no-untyped-call]


def _definitions(*functions: Any) -> tuple[Location, ...]:
    """Returns the first of their definitions that is the user's, if there is one."""
    return tuple(filter(None, map(frames.definition_of, functions)))[:1]


def _with_dtype(leaf: Any) -> Any:
    return leaf if hasattr(leaf, "dtype") else np.asarray(leaf)


@contextlib.contextmanager
def _unless_made_up() -> Any:
    with contextlib.suppress(endings.EndedEarly):
        yield
    if stand_in := STATE.trust.stand_in:
        raise NotCompared(f"a launch has no result ({stand_in.reason})")
