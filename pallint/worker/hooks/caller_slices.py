"""What the function around a launch does with its arrays: what it drops may hold anything."""

import ast
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

from ..compat.frames import location_of
from ..protocol import CallerSlices, Location
from .frames import enclosing_statements, is_user_file

Index = tuple[Any, ...]
_METADATA = ("dtype", "ndim", "shape")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def caller_slices_of(
    caller: FrameType, operands: Sequence[Any], has_one_result: bool
) -> CallerSlices:
    """`caller` is about to call a launch with its operands."""
    repeats = len(set(map(id, operands))) < len(operands)
    at = location_of(caller.f_code, caller.f_lasti)
    if not is_user_file(at.filename) or (found := _call_at(at)) is None:
        return CallerSlices(repeats_an_operand=repeats)
    function, call = found
    names = {**caller.f_globals, **caller.f_locals}
    for name in function.names(ast.Store):
        if name.lineno >= call.lineno:
            names.pop(name.id, None)  # it may have another value by then
    kept = {}
    for position, uses in enumerate(function.uses_of_results(call, has_one_result)):
        try:
            kept[position] = tuple(_index(function.crop_of(use), names) for use in uses)
        except (AttributeError, LookupError, TypeError, ZeroDivisionError):
            continue  # all of it may matter
    return CallerSlices(kept, function.slices_off_a_tail(call), repeats)


class _Function:
    def __init__(self, node: ast.FunctionDef) -> None:
        self.parents = {child: n for n in ast.walk(node) for child in ast.iter_child_nodes(n)}

    def names(self, context: type) -> Iterator[ast.Name]:
        return (n for n in self.parents if isinstance(n, ast.Name) and isinstance(n.ctx, context))

    def _uses(self, target: ast.expr) -> list[ast.expr]:
        if not isinstance(target, ast.Name):
            return [target]
        loads = (name for name in self.names(ast.Load) if name.id == target.id)
        return [n for n in loads if getattr(self.parents[n], "attr", None) not in _METADATA]

    def uses_of_results(self, call: ast.Call, has_one_result: bool) -> list[list[ast.expr]]:
        """Empty if no result is used: the launch is then there for its own sake."""
        targets: list[ast.expr] = getattr(self.parents[call], "targets", [])
        if len(targets) != 1:
            return [[call]] if has_one_result else []
        unpacked = targets if has_one_result else getattr(targets[0], "elts", [])
        uses = (
            []
            if any(isinstance(t, ast.Starred) for t in unpacked)
            else [*map(self._uses, unpacked)]
        )
        return uses if any(uses) else []

    def crop_of(self, use: ast.expr) -> ast.expr:
        """A part that is kept or asserted on counts. One that is printed is just a sample."""
        parent = self.parents[use]
        statement: ast.AST = parent
        while not isinstance(statement, ast.stmt):
            statement = self.parents[statement]
        if not isinstance(parent, ast.Subscript) or parent.value is not use:
            raise LookupError
        called = getattr(getattr(statement, "value", None), "func", None)
        is_asserted = getattr(called, "attr", "").startswith("assert")
        if not is_asserted and not isinstance(statement, ast.Return | ast.Assign):
            raise LookupError
        return parent.slice

    def slices_off_a_tail(self, call: ast.Call) -> bool:
        """Whether it takes `x[start:]` of an operand, to handle a remainder outside the kernel."""
        uses = (use for each in call.args if isinstance(each, ast.Name) for use in self._uses(each))
        subscripts = (self.parents[use] for use in uses)
        parts = (n for s in subscripts if isinstance(s, ast.Subscript) for n in ast.walk(s.slice))
        return any(isinstance(n, ast.Slice) and n.lower and not n.upper for n in parts)


@functools.cache
def _call_at(at: Location) -> tuple[_Function, ast.Call] | None:
    around = [node for node in enclosing_statements(at) if isinstance(node, ast.FunctionDef)]
    for node in ast.walk(around[-1]) if around else ():
        if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == (
            at.end_row,
            at.end_column,
        ):
            return _Function(around[-1]), node
    return None


def _index(node: ast.expr, names: Mapping[str, Any]) -> Index:
    parts = tuple(_value(each, names) for each in getattr(node, "elts", [node]))
    bounds = (b for p in parts for b in ((p.start, p.stop, p.step) if type(p) is slice else (p,)))
    if not all(type(each) is int or each is None or each is ... for each in bounds):
        raise TypeError
    return tuple(part for part in parts if part is not None)


def _value(node: ast.expr | None, names: Mapping[str, Any]) -> Any:
    """Integer arithmetic on names and shapes, which runs none of the user's code."""
    match node:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names[name]
        case ast.Slice(lower, upper, step):
            return slice(*(_value(each, names) for each in (lower, upper, step)))
        case ast.UnaryOp(ast.USub(), operand):
            return -_integer(operand, names)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_integer(left, names), _integer(right, names))
        case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), axis):
            return names[name].shape[_integer(axis, names)]
    raise LookupError


def _integer(node: ast.expr, names: Mapping[str, Any]) -> int:
    if type(value := _value(node, names)) is not int:
        raise TypeError
    return value
