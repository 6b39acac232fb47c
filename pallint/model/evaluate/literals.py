"""Numbers, strings, and tuples, lists and dicts that are written out."""

import ast
import warnings

import libcst as cst

from pallint.model.escape import escape, is_oversized
from pallint.model.evaluate.machine import EXPRESSIONS, Machine
from pallint.model.evaluate.operators import binary, extend
from pallint.model.values import (
    Choice,
    Const,
    Dict,
    Number,
    Seq,
    Text,
    Unknown,
    Value,
)


def literal(machine: Machine, node: cst.CSTNode, value: object) -> Value:
    result = Const(value)
    result.origin = machine.site(node)
    return result


@EXPRESSIONS.on(cst.Integer)
def _integer(machine: Machine, node: cst.Integer) -> Value:
    return Number("int") if len(node.value) > 60 else literal(machine, node, int(node.value, 0))


@EXPRESSIONS.on(cst.Float)
def _float(machine: Machine, node: cst.Float) -> Value:
    return literal(machine, node, float(node.value))


@EXPRESSIONS.on(cst.Ellipsis)
def _ellipsis(machine: Machine, node: cst.Ellipsis) -> Value:
    return Const(...)


@EXPRESSIONS.on(cst.SimpleString)
def _string(machine: Machine, node: cst.SimpleString) -> Value:
    if "\\" not in node.value and "b" not in node.prefix:
        return literal(machine, node, node.raw_value)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return literal(machine, node, ast.literal_eval(node.value))
        except (SyntaxError, ValueError):
            return Unknown()


@EXPRESSIONS.on(cst.ConcatenatedString)
def _concatenation(machine: Machine, node: cst.ConcatenatedString) -> Value:
    left, right = machine.item(node.left), machine.item(node.right)
    return binary(machine, "+", left, right, machine.site(node))


@EXPRESSIONS.on(cst.FormattedString)
def _formatted(machine: Machine, node: cst.FormattedString) -> Value:
    fields = [part for part in node.parts if type(part) is cst.FormattedStringExpression]
    text = Text([machine.plain_item(field.expression) for field in fields])
    text.origin = machine.site(node)
    return text


@EXPRESSIONS.on(cst.Tuple, cst.List)
def _sequence(machine: Machine, node: cst.Tuple | cst.List) -> Value:
    result = Seq([], type(node) is cst.List, made_in=machine.context)
    result.origin = machine.site(node)
    for element in node.elements:
        if type(element) is cst.StarredElement:
            extend(result, machine.operand(element.value))
        elif result.exact:
            result.items.append(machine.item(element.value))
        else:
            result.later.append((machine.item(element.value), ()))
    if any(type(item.value) in (Seq, Choice) for item in result.items) and is_oversized(result):
        escape(result, mutable=False)
        return Unknown()
    return result


@EXPRESSIONS.on(cst.Set)
def _set(machine: Machine, node: cst.Set) -> Value:
    for element in node.elements:
        escape(machine.evaluate(element.value))
    return Unknown()


@EXPRESSIONS.on(cst.Dict)
def _dict(machine: Machine, node: cst.Dict) -> Value:
    result = Dict({}, made_in=machine.context)
    for element in node.elements:
        key = machine.operand(element.key) if type(element) is cst.DictElement else None
        item = machine.item(element.value)
        if type(key) is Const:
            result.entries[key.value] = item
        elif key is None and type(item.value) is Dict and item.value.exact:
            result.entries |= item.value.entries
        else:
            escape(item.value, mutable=False)
            escape(result)  # an unknown key may replace any entry
    return result
