"""`wgmma` is given operands that the instruction does not take."""

from collections.abc import Iterator
from typing import NamedTuple

from pallint.checks.helpers.indexing import is_traced
from pallint.checks.helpers.layouts import is_untransformed, semantics, swizzle_of
from pallint.checks.helpers.wording import declaration_note
from pallint.checks.report import Report
from pallint.model.dtypes import dtype_of
from pallint.model.graph import Call, Ref
from pallint.model.model import Model
from pallint.model.shapes import differ, shape_of, show
from pallint.model.values import Unknown, Value, int_of

_ACCUMULATORS = {
    "bfloat16": ("float32",),
    "float16": ("float32", "float16"),
    "float32": ("float32",),
    "int8": ("int32",),
}


class _Fault(NamedTuple):
    message: str
    cause: str | None = None
    help: str | None = None


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("plgpu.wgmma"):
        if not call.context.certain:
            continue
        operands = [call.value(name) or Unknown() for name in ("acc", "a", "b")]
        wrong_shape = _shapes(*operands)
        fault = _kinds(*operands) or (wrong_shape and _Fault(wrong_shape))
        if fault := fault or _layouts(model, call, *operands[1:]):
            notes = [declaration_note(one.buffer) for one in operands if type(one) is Ref]
            yield Report(call.site, fault.message, notes, help=fault.help, cause=fault.cause)


def _kinds(accumulator: Value, left: Value, right: Value) -> _Fault | None:
    if is_traced(right):
        message = "the right operand of `wgmma` must be a ref in SMEM, not a loaded value"
        return _Fault(message, help="Pass the ref itself, without `[...]`.")
    for side, operand in (("left", left), ("right", right)):
        if type(operand) is Ref and operand.buffer.space == "GMEM":
            message = f"the {side} operand of `wgmma` is in GMEM"
            return _Fault(message, help="Copy it to SMEM first.")
    first, second, total = dtype_of(left), dtype_of(right), dtype_of(accumulator)
    if first in _ACCUMULATORS and second in _ACCUMULATORS and first != second:
        return _Fault(f"the operands of `wgmma` must have one dtype, not {first} and {second}")
    allowed = _ACCUMULATORS.get(second or "")
    if allowed and total and total not in allowed:
        message = f"{second} operands accumulate in {' or '.join(allowed)}, not in {total}"
        return _Fault(message, "accumulator")
    return None


def _shapes(accumulator: Value, left: Value, right: Value) -> str | None:
    total, first, second = (
        shape if shape and len(shape) == 2 else None
        for shape in map(shape_of, (accumulator, left, right))
    )
    if (
        first
        and second
        and total
        and differ((*first, *second), (total[0], second[0], first[1], total[1]))
    ):
        return f"shapes {show(first)} and {show(second)} do not multiply to {show(total)}"
    rows, columns = map(int_of, total) if total else (None, None)
    depth = int_of(first[1]) if first else None
    if rows and rows % 64:
        return f"`wgmma` needs a multiple of 64 rows, not {rows}"
    if columns and (columns % 8 or columns > 256):
        return f"`wgmma` needs a multiple of 8 columns, at most 256, not {columns}"
    if depth and depth % 16 and dtype_of(left) in ("float16", "bfloat16"):
        return f"`wgmma` on 16-bit types contracts a multiple of 16 elements, not {depth}"
    return None


def _layouts(model: Model, call: Call, left: Value, right: Value) -> _Fault | None:
    if type(right) is not Ref:
        return None
    if right.dtype in ("float32", "int8") and right.index is not None:
        return _Fault(f"a {right.dtype} right operand cannot be stored as (K, N)", "transposed")
    buffers = [one.buffer for one in (left, right) if type(one) is Ref]
    swizzles = [swizzle for swizzle in map(swizzle_of, buffers) if swizzle]
    if len(set(swizzles)) > 1:
        return _Fault(
            f"the operands have the swizzles {swizzles[0]} and {swizzles[1]}", "transforms"
        )
    is_bare = any(is_untransformed(buffer) for buffer in buffers)
    if is_bare and semantics(model, call.context.launch) == "Lane":
        return _Fault(
            "under Lane semantics, `wgmma` operands in SMEM need transforms", "transforms"
        )
    return None
