"""Prepares each op that touches no ref for being run often, most of all those on scalars."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compat.launch import Launch, place_of
from ..compat.ops import Compute, Op, Var
from . import values
from .actors import Actor
from .arithmetic import limits, on_integers
from .events import Assumed, Lost, Wrapped
from .run import Run
from .survey.relevance import claim, steering
from .topology import SECOND_CORE
from .values import ABSORBING, Given, Item, Value, as_value

Instruction = Callable[[Actor, list[Any]], Any]
_LARGE = 2**12


def prepare(run: Run, op: Op, action: Compute) -> Instruction:
    general = _general(run, op, action)
    variables = (*action.operands, *op.results)
    if any(var.shape or not var.is_integer for var in variables) or len(op.results) != 1:
        return _once(op, general) if op.results[0] in run.launch.fixed else general
    (result,), slots = op.results, [var.slot for var in action.operands]
    assert result.dtype is not None
    low, high, out = limits(result.dtype)[0], limits(result.dtype)[-1], result.slot
    function = on_integers(action.name, result.dtype)
    if function is None:
        return general

    def on_scalars(actor: Actor, frame: list[Any]) -> None:
        operands = [frame[slot] for slot in slots]
        kinds = set(map(type, operands))
        try:
            if Value not in kinds and low <= (number := function(*operands)) <= high:
                frame[out] = Given(number) if Given in kinds else int(number)
                return
        except (ValueError, ZeroDivisionError):
            pass  # the hardware decides
        general(actor, frame)

    if len(slots) != 2 or action.name in ("div", "rem") or action.name.startswith("shift"):
        return on_scalars
    first, second = slots

    def on_two_scalars(actor: Actor, frame: list[Any]) -> None:
        left, right = frame[first], frame[second]
        if (
            type(left) is Value
            or type(right) is Value
            or not low <= (number := function(left, right)) <= high
        ):
            general(actor, frame)
        else:
            frame[out] = number + 0 if type(left) is type(right) is int else Given(number)

    return on_two_scalars


def _once(op: Op, instruction: Instruction) -> Instruction:
    """For a function of constants."""
    made: list[Item] = []

    def once(actor: Actor, frame: list[Any]) -> None:
        if not made or actor.unknown_condition is not None:
            instruction(actor, frame)
            made[:] = [frame[var.slot] for var in op.results if actor.unknown_condition is None]
        for var, item in zip(op.results, made, strict=False):
            frame[var.slot] = item

    return once


def large_masks(launch: Launch) -> set[Var]:
    """Returns the large arrays of integers that do no more than select among floats."""
    made = [op for op in launch.ops if isinstance(op.action, Compute)]
    needed = {var for op in launch.ops if type(op.action) is not Compute for var in op.inputs}
    needed |= {var for op in launch.ops for body in op.bodies for var in body.results}
    for op in reversed(made):
        needed.update(op.results if claim(op) else ())
        if any(v.is_integer and (v in needed or not v.shape) for v in op.results):
            needed.update(op.inputs)
    masks = (var for op in made for var in op.results if var.is_integer and var not in needed)
    return {var for var in masks if math.prod(var.shape) >= _LARGE and var not in launch.fixed}


def informed(run: Run, op: Op, instruction: Instruction) -> Instruction:
    """Returns the instruction, with the results of a data run in place of those that it lacks."""
    observed = run.launch.observed or {}

    def inform(actor: Actor, frame: list[Any]) -> None:
        instruction(actor, frame)
        key = op, place_of({a: at for a, at in actor.position.items() if a != SECOND_CORE})
        if actor.unknown_condition is not None:  # so it is no longer in step with that run
            observed.pop(key, None)
        for var, data in zip(
            op.results, observed[key].popleft() if observed.get(key) else (), strict=False
        ):
            item = frame[var.slot]
            if var.is_integer and type(item) is Value and item.data is None:
                frame[var.slot] = as_item(run, item._replace(data=data), var, is_given=True)

    return inform


def _general(run: Run, op: Op, action: Compute) -> Instruction:
    name, flow = action.name, run.flow
    salt = hash((name, repr(action.parameters), *((v.shape, v.dtype) for v in op.results)))

    slots, outs = [var.slot for var in action.operands], [var.slot for var in op.results]
    is_plain = bool(slots) and (name != "select_n" or action.operands[0] in run.masks)
    is_put_off = not run.masks.isdisjoint(op.results)
    absorbs = name in ABSORBING and op.results[0].is_integer

    def on_data(actor: Actor, frame: list[Any]) -> None:
        """Most ops work on floats, of which only the dependencies are known."""
        source, digests, is_unknown = 0, [salt], False
        for slot in slots:
            if type(item := frame[slot]) is not Value:
                item = as_value(item, action.operands[slots.index(slot)])
            elif item[1] is not None:
                return instruction(actor, frame)
            is_unknown |= item[0] is None
            digests.append(item[3])
            if item[2] and item[2] != source:
                source = flow.node(source, item[2]) if source else item[2]
        if not is_put_off and (not is_unknown or absorbs):
            return instruction(actor, frame)
        digest = hash(tuple(digests))
        for at, out in enumerate(outs):
            frame[out] = tuple.__new__(Value, (None, None, source, digest + at))

    def instruction(actor: Actor, frame: list[Any]) -> None:
        operands = [as_value(frame[var.slot], var) for var in action.operands]
        if run.masks and any(each.taint is not None for each in operands):
            operands = [_made_up_for(run, actor, var) for var in action.operands]
        if name == "select_n" and (chosen := _chosen(run, op, operands)) is not None:
            frame[op.results[0].slot] = chosen
            return
        source, known, tainted = 0, 0, 0
        for each in operands:
            source = flow.join(source, each.source)
            known += each.data is not None
            tainted += each.taint is not None
        outcomes = None
        if tainted:
            masks = (
                each
                for each, var in zip(operands, action.operands, strict=True)
                if var not in run.launch.fixed
            )
            run.taints += any(each.data is not None and each.taint is None for each in masks)
        if tainted or known == len(operands) or (known and name in ABSORBING):
            outcomes = values.apply(run.origins, op, action, operands)
            if tainted and (outcomes is None or _drops_taint(name, operands)):
                _lose_taint(run, actor, op, operands[0] if outcomes else None)
        digest = hash((salt, *[each.digest for each in operands]))
        for at, var in enumerate(op.results):
            data, taint = outcomes[at] if outcomes else (None, None)
            if data is None and taint is None:
                frame[var.slot] = Value(None, None, source, digest + at)
                continue
            frame[var.slot] = as_item(run, Value(data, taint, source, digest + at), var)
            run.work -= 20 + (0 if data is None else data.size >> 9)
            run.work -= 0 if taint is None else 100 + (taint.size >> 6)
        if known and name in _OBSERVED and run.is_sure(actor):
            _OBSERVED[name](run, actor, op, action, operands[0])

    return on_data if is_plain else instruction


def _made_up_for(run: Run, actor: Actor, var: Var) -> Value:
    """Returns a variable's value, with the numbers of a mask that has been put off."""
    value, op = as_value(actor.frame[var.slot], var), var.maker
    if var not in run.masks or value.data is not None or value.taint is not None or op is None:
        return value
    assert isinstance(op.action, Compute)
    operands = [_made_up_for(run, actor, each) for each in op.action.operands]
    if outcomes := values.apply(run.origins, op, op.action, operands):
        value = actor.frame[var.slot] = value._replace(data=outcomes[op.results.index(var)][0])
        run.work -= 20 + (0 if value.data is None else value.data.size >> 9)
    return value


def _chosen(run: Run, op: Op, operands: list[Value]) -> Item | None:
    """The result of a `select` whose mask is the same everywhere."""
    which, *cases = operands
    if which.data is None or which.taint is not None or which.data.min() != which.data.max():
        return None
    run.flow.used.add(which.source)
    is_surveyed = op.inputs[0] in run.launch.fixed or steering(op)
    run.taints += not is_surveyed and any(each.taint is not None for each in cases)
    chosen = cases[min(max(int(which.data.max()), 0), len(cases) - 1)]
    chosen = chosen._replace(taint=run.origins.passing(chosen.taint, "mask", op))
    return as_item(run, chosen, op.results[0], run.flow.has_input[which.source])


def as_item(run: Run, value: Value, var: Var, is_given: bool = False) -> Item:
    if value.data is None or value.taint is not None or var.shape or not var.is_integer:
        return value
    run.flow.used.add(value.source)
    number = int(value.data.item())
    return Given(number) if is_given or run.flow.has_input[value.source] else number


def _drops_taint(name: str, operands: list[Value]) -> bool:
    """An unknown mask gets the benefit of the doubt."""
    return name == "select_n" and operands[0].data is None and operands[0].taint is None


def _lose_taint(run: Run, actor: Actor, op: Op, mask: Value | None) -> None:
    unchecked = "whether unwritten elements or padding get past this line"
    if mask is None:
        run.lose(Lost(op, unchecked, f"pallint has no model of `{op.name}`"), actor)
    else:
        run.lose(Lost(op, unchecked, source=mask.source), actor)


def _assumed(run: Run, actor: Actor, op: Op, action: Compute, value: Value) -> None:
    if value.data is not None and value.data.size == 1 and not value.data.shape:
        number, (factor,) = int(value.data), action.numbers[:1] or (1,)
        belied = (number, factor) if factor and number % factor else None
        run.events.append(Assumed(*actor.stamp(op), belied))


def _cast(run: Run, actor: Actor, op: Op, action: Compute, value: Value) -> None:
    (before,), (after,) = action.operands, op.results
    if value.data is None or not value.data.size or not (before.is_integer and after.dtype):
        return
    if after.dtype.kind in "iu" and after.dtype.itemsize < value.data.itemsize:
        for number in (int(value.data.max()), int(value.data.min())):
            if number not in limits(after.dtype):
                wrapped = int(np.asarray(number).astype(after.dtype))
                run.events.append(Wrapped(*actor.stamp(op), number, wrapped))
                return


_OBSERVED = {"convert_element_type": _cast, "multiple_of": _assumed}
