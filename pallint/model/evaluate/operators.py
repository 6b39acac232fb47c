"""Arithmetic and comparisons on abstract values."""

import operator
from collections.abc import Callable
from typing import Any

from pallint.model.choices import is_none
from pallint.model.definitions import Instance
from pallint.model.dtypes import named_dtype, promoted_kind
from pallint.model.escape import escape
from pallint.model.evaluate.arrays import consume, elementwise
from pallint.model.evaluate.budget import LONGEST_SEQUENCE
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Array, Ref
from pallint.model.shapes import broadcast, shape_of
from pallint.model.values import (
    Arguments,
    Const,
    Dict,
    Item,
    Kind,
    Number,
    Seq,
    Symbol,
    Text,
    Unknown,
    Value,
    int_of,
    is_const,
    str_of,
)
from pallint.source.site import Site

OPERATOR_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_BITWISE = frozenset({"&", "|", "^"})
_LARGEST_INT = 2**128
_LONGEST_STRING = 4096


def binary(machine: Machine, op: str, left: Item, right: Item, site: Site) -> Value:
    """`left op right`, for arithmetic and for ordering. Neither operand is a Choice."""
    result = _binary(machine, op, left, right, site)
    if result.origin is None:
        result.origin = site
    return result


def _binary(machine: Machine, op: str, left: Item, right: Item, site: Site) -> Value:
    first, second = left.value, right.value
    types = (type(first), type(second))
    if op == "@":
        return machine.call(Symbol("jnp.matmul"), Arguments([left, right]), site)
    if type(first) is Const and type(second) is Const:
        folded = _fold(op, first.value, second.value)
        if folded is not None:
            return folded.computed(op, first, second)
    if Array in types and Seq not in types:
        return _on_arrays(machine, op, left, right, site).computed(op, first, second)
    if Ref in types:
        consume(machine, site, (left, right) if op not in ("==", "!=") else ())
        return Unknown()
    if op in COMPARISONS:
        return _compare(op, first, second)
    if Seq in types:
        return _on_sequences(machine, op, first, second)
    if Text in types or str_of(first) is not None or str_of(second) is not None:
        parts = [part for text in (first, second) if type(text) is Text for part in text.parts]
        return Text(parts) if op == "+" else Unknown()
    kind = None if Instance in types else _result_kind(op, first, second)
    if kind and {*types} <= {Const, Number}:
        return Number(kind).computed(op, first, second)
    escape(first)
    escape(second)
    return Unknown(kind).computed(op, first, second)


def _fold(op: str, first: Any, second: Any) -> Value | None:
    """The constant result, unless it is an error or would take long to compute."""
    if isinstance(first, str) or isinstance(second, str):
        if op != "+" and op not in COMPARISONS:
            return None
    elif op in ("**", "<<") and isinstance(second, int | float) and abs(second) > 256:
        return None
    try:
        result = OPERATOR_FUNCTIONS[op](first, second)
    except (ArithmeticError, TypeError, ValueError):
        return None
    if isinstance(result, str):
        return Const(result) if len(result) <= _LONGEST_STRING else None
    too_large = isinstance(result, int) and abs(result) > _LARGEST_INT
    return None if too_large or isinstance(result, complex) else Const(result)


def _result_kind(op: str, first: Value, second: Value) -> Kind | None:
    if op in COMPARISONS:
        return "bool"
    if op == "/":
        return "float"
    kind = promoted_kind(first.kind, second.kind)
    if op == "**" and kind != "float" and (int_of(second) or 0) <= 0:
        return None
    return "int" if kind == "bool" and op not in _BITWISE else kind


def _on_arrays(machine: Machine, op: str, left: Item, right: Item, site: Site) -> Value:
    operands = (left.value, right.value)
    kind = _result_kind(op, *operands)
    if all(operand.numpy for operand in operands if type(operand) is Array):
        shape = broadcast(*map(shape_of, operands))
        return Array(shape, kind=kind, numpy=True) if shape else Unknown(kind)
    consume(machine, site, (left, right))
    result = elementwise(machine, operands)
    if result.kind == "bool" and op in ("+", "*"):
        kind = "bool"  # unlike Python's, array booleans stay booleans
    if kind != result.kind or kind == "bool":
        result.dtype = "bool" if kind == "bool" else None
    result.kind = kind
    return result


def _compare(op: str, first: Value, second: Value) -> Value:
    if op in ("==", "!=") and (equal := _equal(first, second)) is not None:
        return Const(equal == (op == "=="))
    is_python = all(type(side) is not Unknown for side in (first, second))
    return (Number("bool") if is_python else Unknown("bool")).computed(op, first, second)


def _equal(first: Value, second: Value) -> bool | None:
    if type(first) is Const and type(second) is Const:
        return first.value == second.value
    if (one := named_dtype(first)) and (other := named_dtype(second)):
        return one == other
    if type(first) is Seq and type(second) is Seq and first.exact and second.exact:
        if len(first.items) != len(second.items) or first.is_list != second.is_list:
            return False
        verdicts = set(map(_equal, first.values, second.values))
        return False if False in verdicts else None if None in verdicts else True
    return True if first is second and type(first) is Number else None


def _on_sequences(machine: Machine, op: str, first: Value, second: Value) -> Value:
    if type(first) is not Seq and op == "*":
        first, second = second, first
    if type(first) is Seq and op in ("+", "*") and type(second) is not Array:
        result = Seq([], first.is_list, made_in=machine.context)
        count = int_of(second)
        if op == "+":
            extend(result, first)
            extend(result, second)
        elif first.exact and count is not None and count * len(first.items) <= LONGEST_SEQUENCE:
            result.items = first.items * max(count, 0) if first.items else []
        else:
            result.exact = False
            extend(result, first)
        return result
    if type(second) is Seq and op == "+" and type(first) is Unknown:
        result = Seq([], second.is_list, exact=False, made_in=machine.context)
        extend(result, second)
        return result
    escape(first, mutable=False)
    escape(second, mutable=False)
    return Unknown()


def extend(sequence: Seq, more: Value) -> None:
    """Add the elements of `more` at the end of `sequence`."""
    if type(more) is Unknown and more.length is not None:
        more = Seq([Item(more.part(at)) for at in range(more.length)])
    if type(more) is not Seq or len(sequence.later) + len(more.later) > LONGEST_SEQUENCE:
        escape(more, mutable=False)
        sequence.exact = False
        return
    if sequence.exact and len(sequence.items) + len(more.items) <= 4 * LONGEST_SEQUENCE:
        sequence.items = sequence.items + more.items
        sequence.exact = more.exact
    else:
        sequence.later = sequence.later + [(item, ()) for item in more.items]
        sequence.exact = False
    sequence.later = sequence.later + more.later


def identical(first: Value, second: Value) -> Value:
    """`first is second`."""
    if is_const(first, None):
        first, second = second, first
    verdict = is_none(first) if is_const(second, None) else None
    if verdict is None and type(first) is Const and type(second) is Const:
        verdict = first.value is second.value if "bool" in (first.kind, second.kind) else None
    return Number("bool").computed("is", first, second) if verdict is None else Const(verdict)


def contains(container: Value, element: Value) -> Value:
    if type(container) is Seq and container.exact:
        verdicts = {_equal(element, value) for value in container.values}
        if True in verdicts or None not in verdicts:
            return Const(True in verdicts)
    if type(container) is Dict and container.exact and type(element) is Const:
        return Const(element.value in container.entries)
    # A list or a dict may change between two tests, so those tests are not the same one.
    stable = type(container) is Seq and not container.is_list
    return Number("bool").computed("in", element, container) if stable else Number("bool")


def negate(value: Value) -> Value:
    return Const(not value.value) if type(value) is Const else Number("bool").computed("not", value)


def unary(machine: Machine, op: str, operand: Item, site: Site) -> Value:
    """`-x`, `+x` or `~x`."""
    value = operand.value
    result: Value
    if type(value) is Const and isinstance(number := value.value, int | float):
        inverted = -number - 1 if op == "~" else -number
        result = Const(number if op == "+" else inverted)
    elif type(value) is Array and not value.numpy:
        consume(machine, site, [operand])
        result = elementwise(machine, [value])
    elif type(value) is Number:
        result = Number("float" if value.kind == "float" else "int")
    else:
        consume(machine, site, [operand] if type(value) is Ref else [])
        result = Unknown(value.kind if value.kind != "bool" else None)
    result.origin = site
    return result.computed(f"unary {op}", value)
