"""Names, operators and conditions."""

import libcst as cst

from pallint.model.choices import choose, condition_of, known_truth, resolve, truth_under
from pallint.model.definitions import Lazy, forced
from pallint.model.escape import contents, escape
from pallint.model.evaluate.arrays import concretize
from pallint.model.evaluate.assignment import bind_name, subscript_operands
from pallint.model.evaluate.attributes import get_attribute
from pallint.model.evaluate.functions import skip
from pallint.model.evaluate.literals import literal
from pallint.model.evaluate.machine import EXPRESSIONS, Machine
from pallint.model.evaluate.modules import lookup
from pallint.model.evaluate.operators import binary, contains, identical, negate, unary
from pallint.model.evaluate.subscripts import get_item
from pallint.model.values import (
    Choice,
    Const,
    Dict,
    Item,
    Number,
    Seq,
    Unknown,
    Value,
    int_of,
)

OPERATORS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "LeftShift": "<<",
    "RightShift": ">>",
    "BitAnd": "&",
    "BitOr": "|",
    "BitXor": "^",
    "MatrixMultiply": "@",
    "Equal": "==",
    "NotEqual": "!=",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
    "Minus": "-",
    "Plus": "+",
    "BitInvert": "~",
}
_KEYWORDS = {"None": None, "True": True, "False": False}


@EXPRESSIONS.on(cst.Name)
def _name(machine: Machine, node: cst.Name) -> Value:
    if node.value in _KEYWORDS:
        return literal(machine, node, _KEYWORDS[node.value])
    value = lookup(machine, node.value)
    if type(value) is Lazy:
        value = forced(value)
    if type(value) is Choice:
        value = resolve(value, machine.context.guards)
    return value if value.inspected_under is None else _unless_in_doubt(machine, value)


def _unless_in_doubt(machine: Machine, value: Value) -> Value:
    if not machine.is_in_doubt(value):
        return value
    escape(value)
    return Unknown()


@EXPRESSIONS.on(cst.Attribute)
def _attribute(machine: Machine, node: cst.Attribute) -> Value:
    value = get_attribute(machine, machine.item(node.value), node.attr.value, machine.site(node))
    return value if value.inspected_under is None else _unless_in_doubt(machine, value)


@EXPRESSIONS.on(cst.Subscript)
def _subscript(machine: Machine, node: cst.Subscript) -> Value:
    site = machine.site(node)
    result = get_item(machine, *subscript_operands(machine, node), site)
    result.origin = result.origin or site
    return result


@EXPRESSIONS.on(cst.BinaryOperation)
def _binary(machine: Machine, node: cst.BinaryOperation) -> Value:
    left, right = machine.plain_item(node.left), machine.plain_item(node.right)
    return binary(machine, OPERATORS[type(node.operator).__name__], left, right, machine.site(node))


@EXPRESSIONS.on(cst.UnaryOperation)
def _unary(machine: Machine, node: cst.UnaryOperation) -> Value:
    if type(node.operator) is not cst.Not:
        op = OPERATORS[type(node.operator).__name__]
        return unary(machine, op, machine.plain_item(node.expression), machine.site(node))
    value = machine.evaluate(node.expression)
    concretize(machine, "not", value, machine.site(node))
    truth = truth_under(value, machine.context.guards)
    return negate(value) if truth is None else Const(not truth)


@EXPRESSIONS.on(cst.Comparison)
def _comparison(machine: Machine, node: cst.Comparison) -> Value:
    site, left, results = machine.site(node), machine.item(node.left), []
    for link in node.comparisons:
        right = machine.item(link.comparator)
        results.append(_compare(machine, type(link.operator).__name__, left, right, node))
        left = right
    if len(results) == 1:
        return results[0]
    for result in results[:-1]:
        concretize(machine, "chain", result, site)
    truths = {truth_under(result, ()) for result in results}
    return Const(False) if False in truths else Unknown("bool") if None in truths else Const(True)


def _compare(machine: Machine, name: str, left: Item, right: Item, node: cst.CSTNode) -> Value:
    if name in ("Is", "IsNot"):
        other = machine.plain(right.value)
        if name == "Is":
            return machine.for_each(left.value, lambda one: identical(one, other))
        return machine.for_each(left.value, lambda one: negate(identical(one, other)))
    left, right = (Item(machine.plain(side.value), side.site) for side in (left, right))
    if name in ("In", "NotIn"):
        left.value.mark_compared()
        if isinstance(right.value, Seq | Dict) and known_truth(right.value):
            concretize(machine, "in", left.value, machine.site(node))
        result = contains(right.value, left.value)
        return negate(result) if name == "NotIn" else result
    for size, bound in ((left.value, right.value), (right.value, left.value)):
        if any((int_of(one) or 0) > 0 for one in (bound, *contents(bound))):
            size.mark_compared()
    return binary(machine, OPERATORS[name], left, right, machine.site(node))


def _branch(machine: Machine, test: Value, truth: bool, node: cst.CSTNode) -> Value:
    key, sense = condition_of(test)
    guard = machine.guard("if", machine.site(node), key=key, truth=truth == sense, condition=test)
    machine.budget.reach(node)
    with machine.within(machine.context.under(guard)):
        return machine.evaluate(node)


def _select(test: Value, if_true: Value, if_false: Value) -> Value:
    key, sense = condition_of(test)
    return choose(key, if_true, if_false) if sense else choose(key, if_false, if_true)


@EXPRESSIONS.on(cst.BooleanOperation)
def _boolean(machine: Machine, node: cst.BooleanOperation) -> Value:
    is_and = type(node.operator) is cst.And
    left = machine.evaluate(node.left)
    concretize(machine, "and" if is_and else "or", left, machine.site(node))
    truth = truth_under(left, machine.context.guards)
    if truth is not None:
        return machine.evaluate(node.right) if truth == is_and else left
    right = _branch(machine, left, is_and, node.right)
    if left.kind == "bool" and type(right) is Const and right.kind == "bool":
        return left if right.value == is_and else right
    if left.kind == "bool" == right.kind and isinstance(right, Number | Unknown):
        return Unknown("bool").computed("and" if is_and else "or", left, right)
    return _select(left, right, left) if is_and else _select(left, left, right)


@EXPRESSIONS.on(cst.IfExp)
def _conditional(machine: Machine, node: cst.IfExp) -> Value:
    test = machine.evaluate(node.test)
    concretize(machine, "conditional", test, machine.site(node.test))
    truth = truth_under(test, machine.context.guards)
    if truth is None:
        if_true = _branch(machine, test, True, node.body)
        return _select(test, if_true, _branch(machine, test, False, node.orelse))
    taken, dead = (node.body, node.orelse) if truth else (node.orelse, node.body)
    machine.budget.reach(taken)
    if type(dead) in (cst.Call, cst.Lambda, cst.Tuple, cst.List):
        skip(machine, dead)
    return machine.evaluate(taken)


@EXPRESSIONS.on(cst.NamedExpr)
def _walrus(machine: Machine, node: cst.NamedExpr) -> Value:
    item = machine.item(node.value)
    if type(node.target) is cst.Name:
        bind_name(machine, node.target, item)
    return item.value


@EXPRESSIONS.on(cst.Yield, cst.Await)
def _suspension(machine: Machine, node: cst.Yield | cst.Await) -> Value:
    inner = node.value if isinstance(node, cst.Yield) else node.expression
    if inner is not None:
        escape(machine.evaluate(inner.item if isinstance(inner, cst.From) else inner))
    machine.frame.is_generator = True
    machine.lose_track()
    machine.context = machine.context._replace(detached=True)  # the rest runs later, or never
    return Unknown()
