"""Finds where a float entered an integer computation, and how to keep it out."""

import math
from typing import NamedTuple

import libcst as cst

from pallint.checks.helpers.edits import operand_text, wrap
from pallint.findings import Edit
from pallint.model.values import Const, Value, number_of
from pallint.source.site import Site


class FloatTrail(NamedTuple):
    """The values from a float result down to the first one that is a float."""

    steps: list[Value]

    @property
    def literal(self) -> Value | None:
        """The float constant at the end, if a constant is the cause."""
        last = self.steps[-1]
        return (
            last if type(last) is Const and (last.term is None or _op(last) == "unary -") else None
        )

    @property
    def operation(self) -> Value | None:
        """The innermost arithmetic on the way."""
        binary = (cst.BinaryOperation, cst.AugAssign)
        written = (step for step in self.steps[::-1] if step.origin and step.term)
        return next(
            (step for step in written if step.origin and isinstance(step.origin.node, binary)), None
        )

    @property
    def outer_ops(self) -> set[str]:
        """What is done to the result of `operation`."""
        inner = self.operation
        return {_op(step) for step in self.steps[: self.steps.index(inner) if inner else 0]}


def _op(value: Value) -> str:
    return value.term.op if value.term else ""


def trail_of(value: Value) -> FloatTrail:
    steps = [value]
    while (term := steps[-1].term) and not term.op.startswith(("cast", "unary")):
        floats = [operand for operand in term.operands if operand.kind == "float"]
        if not floats:
            break
        steps.append(floats[0])
    return FloatTrail(steps)


def whole_number(value: Value | None) -> int | None:
    number = number_of(value)
    return int(number) if number is not None and math.isfinite(number) and number % 1 == 0 else None


def as_integer(site: Site, value: Value) -> list[Edit]:
    """Edits that turn a Python float, written or named at `site`, into an int."""
    whole = whole_number(value)
    if whole is not None and type(site.node) is cst.Float:
        return [site.replace(str(whole))]
    return wrap(site, "int(", ")") if site.span == site.outer_span else [site.prepend("int")]


def sides_of(operation: Site) -> list[Site]:
    node = operation.node
    if isinstance(node, cst.AugAssign):
        return [operation.at(node.target), operation.at(node.value)]
    is_binary = isinstance(node, cst.BinaryOperation)
    return [operation.at(getattr(node, side)) for side in ("left", "right") if is_binary]


def integer_arithmetic(operation: Value) -> list[Edit]:
    """Edits that make one float operation an integer one. Empty if there is no evident way."""
    site, term = operation.origin, operation.term
    if site is None or term is None:
        return []
    node, sides = site.node, sides_of(site)
    if not isinstance(node, cst.AugAssign | cst.BinaryOperation):
        return []
    assigns = "=" if isinstance(node, cst.AugAssign) else ""
    floor_divide = site.at(node.operator).replace(f"//{assigns}")
    floats = [at for at, operand in enumerate(term.operands) if operand.kind == "float"]
    if all(whole_number(term.operands[at]) is not None for at in floats):
        if assigns and 0 in floats:
            return []
        edits = [edit for at in floats for edit in as_integer(sides[at], term.operands[at])]
        return [*edits, floor_divide] if term.op == "/" else edits
    factor = number_of(term.operands[floats[0]])
    divisor = whole_number(Const(1 / factor)) if factor and term.op == "*" else None
    if divisor is None or len(floats) > 1 or (assigns and floats == [0]):
        return []
    if floats == [1]:
        return [floor_divide, sides[1].replace(str(divisor))]
    return [site.replace(f"{operand_text(sides[1])} // {divisor}")]
