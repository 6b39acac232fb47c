"""Regions, steps and sizes as they appear in a witness."""

from collections.abc import Sequence


def step_text(point: Sequence[int]) -> str:
    return f"grid step ({', '.join(map(str, point))})" if point else "the kernel"


def unit(axis: int, rank: int) -> str:
    if rank == 1:
        return "elements"
    return {rank - 2: "rows", rank - 1: "columns"}.get(axis, f"axis-{axis} entries")


def span_text(start: int, stop: int, axis: int, shape: Sequence[int]) -> str:
    return f"{unit(axis, len(shape))} {start}:{stop}"


def region_text(name: str, box: Sequence[range], shape: Sequence[int]) -> str:
    """`name`, with an index unless the box is all of it."""
    parts = [
        ":" if len(span) == size else f"{span.start}:{span.stop}"
        for span, size in zip(box, shape, strict=True)
    ]
    return f"`{name}`" if set(parts) <= {":"} else f"`{name}[{', '.join(parts)}]`"
