"""Tells the semaphores or the barriers of one array apart."""

from collections.abc import Sequence
from typing import TypeVar

from pallint.model.graph import Ref
from pallint.model.values import Value, int_of

Slot = tuple[int, ...]
Use = TypeVar("Use")


def slot_of(ref: Ref) -> Slot | None:
    """The constant index of a view; empty for the whole ref."""
    given = [int_of(item.value) for item in ref.index or ()]
    slot = tuple(at for at in given if at is not None and at >= 0)
    return slot if ref.index is not None and len(slot) == len(given) else None


def are_apart(first: Value | None, second: Value | None) -> bool:
    """Whether two values are certainly not the same semaphore or barrier."""
    if type(first) is not Ref or type(second) is not Ref:
        return False
    if first.buffer is not second.buffer:
        return first.buffer.role == second.buffer.role == "semaphore"
    pairs = zip(slot_of(first) or (), slot_of(second) or (), strict=False)
    return any(ours != theirs for ours, theirs in pairs)


def by_slot(uses: Sequence[tuple[Ref, Use]]) -> list[list[Use]] | None:
    """The uses of each element of one array, in order. None if an index is not a constant."""
    groups: dict[Slot | None, list[Use]] = {}
    for ref, use in uses:
        groups.setdefault(slot_of(ref), []).append(use)
    if None in groups or len({len(slot or ()) for slot in groups}) > 1:
        return None
    return list(groups.values())
