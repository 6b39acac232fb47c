"""A loop of `n // chunk` iterations that reduces an input and never reads the remainder."""

from collections.abc import Iterator, Sequence

from ...protocol import Problem
from .. import places
from ..wording import span_text
from .buffers import Ref
from .ops import Op, Value


def dropped_tails(inputs: Sequence[Ref], outputs: Sequence[Ref]) -> Iterator[Problem]:
    # A loop that stores to a place of its own for each chunk crops the input, as pooling does.
    moving = [op for ref in outputs for op in ref.changes if _has_computed_index(op)]
    cropping = {op.loop for op in moving}
    for ref in inputs:
        if ref.is_lost or len(ref.loads) != 1:
            continue
        ((load, boxes),) = ref.loads.items()
        if load.loop is None or load.loop in cropping or None in boxes:
            continue
        for axis, size in enumerate(ref.block_shape):
            spans = {box[axis] for box in boxes if box is not None}
            chunk = max(map(len, spans)) or 1
            covered = size - size % chunk
            chunks = {range(start, start + chunk) for start in range(0, covered, chunk)}
            if covered < size and len(spans) > 1 and spans == chunks:
                message = (
                    f"the loop reads `{ref.name}` in {len(spans)} chunks of {chunk}, and never "
                    f"reads its {span_text(covered, size, axis, ref.block_shape)}"
                )
                bounds = places.call_arguments("the loop's bounds", load.loop.location)
                if load.in_pipeline:
                    bounds = places.pipeline_arguments(load.location, "grid")
                yield places.problem("grid-coverage", message, bounds + load.at("read here"))
                return


def _has_computed_index(store: Op) -> bool:
    pairs = zip(store.operands, store.eqn.invars, strict=True)
    return any(
        not isinstance(operand, Value) and getattr(atom.aval.dtype, "kind", "") in ("i", "u")
        for operand, atom in pairs
    )
