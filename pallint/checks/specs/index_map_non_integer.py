"""An index map returns a float, a boolean or an integer of the wrong width."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import graded, unsafe
from pallint.checks.helpers.blocks import may_feed_pipeline
from pallint.checks.helpers.edits import JNP, lies_in, operand_text, wrap_in_call
from pallint.checks.helpers.floats import (
    FloatTrail,
    as_integer,
    integer_arithmetic,
    sides_of,
    trail_of,
    whole_number,
)
from pallint.checks.helpers.index_map_results import indices
from pallint.checks.helpers.provenance import can_be_floored_early
from pallint.checks.helpers.wording import declaration_note, map_notes
from pallint.checks.report import Note, Report
from pallint.findings import Edit, Fix
from pallint.model.dtypes import dtype_of
from pallint.model.graph import Array, IndexMap, Record
from pallint.model.model import Model
from pallint.model.values import Seq, Value
from pallint.source.site import Site

CALLS = ("pl.BlockSpec", "plgpu.BlockSpec", "plgpu.GPUBlockSpec")
_KEEP_THE_MEANING = frozenset(
    {"+", "-", "%", "jnp.floor", "jnp.minimum", "jnp.maximum", "jnp.where"}
)


def check(model: Model) -> Iterator[Report]:
    for index in indices(model):
        value, site = index.value, index.site
        if type(value) is Record and value.call.name == "pl.ds":
            for bound, where in value.call.arguments.positional[:2]:
                if bound.kind == "float":
                    yield _float_report(index.run, bound, where or site)
        elif value.kind == "float":
            yield _float_report(index.run, value, site)
        elif (dtype := _wrong_integer_type(value)) and not may_feed_pipeline(model, index.run):
            edits = wrap_in_call(site, f"{JNP}.int32")
            yield Report(
                site,
                f"`{site.brief}` is {dtype}, but an index map must return int32 block indices",
                [("it is made here", value.origin), *map_notes(index.run)],
                unsafe("Cast to int32", *edits) if edits else None,
            )


def _wrong_integer_type(value: Value) -> str | None:
    if value.kind == "bool":
        return "a boolean"
    dtype = dtype_of(value) if type(value) is Array else None
    return dtype if value.kind == "int" and dtype != "int32" else None


def _float_report(run: IndexMap, value: Value, result: Site) -> Report:
    trail = trail_of(value)
    operation, literal = trail.operation, trail.literal
    cause = (operation or trail.steps[-1]).origin or result
    if operation is None and not (run.function and lies_in(cause, run.function.site)):
        cause = result
    dtype = dtype_of(trail.steps[-1])
    message = f"`{cause.brief}` is {dtype or 'a float'}, but an index map must return integers"
    notes: list[Note] = []
    source = trail.steps[-1]
    if not lies_in(source.origin, cause):
        notes.append(("the float comes from here", source.origin))
    for access in getattr(source, "reads", ()):
        notes.append(declaration_note(access.ref.buffer))
    if not lies_in(cause, result):
        notes.append(("it is returned here", result))
    if operation:
        fix = _operation_fix(run, trail, operation, cause)
    elif (
        literal and whole_number(literal) is not None and (value is literal or cause is not result)
    ):
        fix = _graded("Use an integer", run, cause, as_integer(cause, literal), [cause])
    else:
        fix = None
    return Report(cause, message, [*notes, *map_notes(run)], fix)


def _operation_fix(run: IndexMap, trail: FloatTrail, operation: Value, site: Site) -> Fix | None:
    assert operation.term is not None
    op, operands = operation.term
    if "jnp.ceil" in trail.outer_ops or "np.ceil" in trail.outer_ops:
        return None  # `//` would round the other way
    is_step = "*" in trail.outer_ops and type(operation) is not Array
    if is_step and any(operand.kind is None for operand in operands):
        # The divisor may be a float itself, and then `//` would give one too.
        is_expression = isinstance(site.node, cst.BinaryOperation)
        return (
            unsafe("Use an integer step", *as_integer(site, operation)) if is_expression else None
        )
    if is_step and op == "/" and whole_number(operation) is None:
        return _divide_last(site)  # a step below 1 would round to 0
    edits = integer_arithmetic(operation)
    if not edits:
        return None
    drops_a_name = op == "*" and any(
        operand.kind == "float"
        and whole_number(operand) is None
        and not lies_in(operand.origin, site)
        for operand in operands
    )
    rounds = op == "/" or (op == "*" and whole_number(trail.steps[-1]) is None)
    # The fractions of two floats can add up to a whole.
    terms = [step.term for step in trail.steps[: trail.steps.index(operation)] if step.term]
    is_alone = all([one.kind for one in term.operands].count("float") == 1 for term in terms)
    keeps_meaning = trail.outer_ops <= _KEEP_THE_MEANING and is_alone
    keeps_meaning &= can_be_floored_early(site)
    # An integer has no negative power.
    is_guess = drops_a_name or op == "**" or (rounds and not keeps_meaning)
    sides = zip(sides_of(site), operands, strict=True)
    floats = [side for side, operand in sides if operand.kind == "float"]
    return _graded("Use integer arithmetic", run, site, edits, floats, is_guess)


def _graded(
    message: str,
    run: IndexMap,
    site: Site,
    edits: list[Edit],
    floats: list[Site],
    is_guess: bool = False,
) -> Fix:
    # A function that returns a bare number, and that any module can import, is any function.
    is_plain_function = (
        run.function is not None
        and run.function.closure.parent is None
        and not lies_in(run.function.site, run.spec.site)
        and not all(type(result.value) is Seq for result in run.results)
    )
    return graded(
        message,
        site,
        edits,
        is_guess=is_guess or is_plain_function,
        written=floats,
        needs_trace=True,
        context=run.context._replace(launch=None, index_map=run),
    )


def _divide_last(ratio: Site) -> Fix | None:
    """`i * (a / b)` to `i * a // b`."""
    product, node = ratio.parent, ratio.node
    if product is None or not isinstance(outer := product.node, cst.BinaryOperation):
        return None
    if type(outer.operator) is not cst.Multiply or not isinstance(node, cst.BinaryOperation):
        return None
    other = outer.right if outer.left is node else outer.left
    factor, top, bottom = (operand_text(ratio.at(part)) for part in (other, node.left, node.right))
    return unsafe("Multiply first, then divide", product.replace(f"{factor} * {top} // {bottom}"))
