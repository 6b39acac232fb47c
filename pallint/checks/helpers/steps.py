"""What an index or a condition comes to at one step of the grid, as far as constants show."""

from collections.abc import Callable, Iterable
from typing import Any

from pallint.checks.helpers.blocks import program_axis
from pallint.model.choices import condition_of
from pallint.model.evaluate.operators import COMPARISONS, OPERATOR_FUNCTIONS
from pallint.model.graph import Launch
from pallint.model.values import Const, Guard, Value, int_of, same

Step = Callable[[Value], int | None]  # the value of a grid or loop index

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    **{op: OPERATOR_FUNCTIONS[op] for op in ("+", "-", "*", "&", "|", *COMPARISONS)},
    "jnp.logical_and": lambda first, second: bool(first and second),
    "jnp.logical_or": lambda first, second: bool(first or second),
    "pl.multiple_of": lambda value, _: value,
}


def value_at(value: Value, step: Step) -> int | None:
    if type(value) is Const:
        return value.value if isinstance(value.value, int) else None
    if (index := step(value)) is not None:
        return index
    term = value.term
    if term is None or term.op not in _OPERATIONS or len(term.operands) != 2:
        return None
    first, second = (value_at(operand, step) for operand in term.operands)
    return None if first is None or second is None else _OPERATIONS[term.op](first, second)


def first_step(index: Value) -> int | None:
    return None if program_axis(index) is None else 0


def last_step(launch: Launch) -> Step:
    """The last step of the grid, and the last pass of each loop."""

    def step(index: Value) -> int | None:
        size = int_of(_axis_size(launch, index))
        return size - 1 if size else index.last

    return step


def _axis_size(launch: Launch, index: Value) -> Value | None:
    axis, grid = program_axis(index), launch.grid or ()
    is_own = launch.launcher == "pl.pallas_call" and axis is not None and 0 <= axis < len(grid)
    return grid[axis] if is_own and axis is not None else None


def holds_at(guards: Iterable[Guard], step: Step) -> bool | None:
    """Whether the code under `guards` runs at a step."""
    verdicts = {_verdict(guard, step) for guard in guards}
    return False if False in verdicts else None if None in verdicts else True


def _verdict(guard: Guard, step: Step) -> bool | None:
    if guard.kind != "when" or guard.condition is None:
        return None
    known, (_, sense) = value_at(guard.condition, step), condition_of(guard.condition)
    return None if known is None else bool(known) == (guard.truth == sense)


def tested_step(guard: Guard) -> tuple[Value, Value] | None:
    """The grid index and `n`, for `pl.when(pl.program_id(axis) == n)`."""
    term = guard.condition.term if guard.kind == "when" and guard.condition else None
    if term is None or term.op != "==" or not guard.truth:
        return None
    sides = (term.operands, term.operands[::-1])
    return next(((index, n) for index, n in sides if program_axis(index) is not None), None)


def is_past_the_grid(launch: Launch, guard: Guard) -> bool:
    """Whether a condition waits for the step after the last."""
    index, step = tested_step(guard) or (None, None)
    size = _axis_size(launch, index) if index else None
    return size is not None and step is not None and same(size, step)
