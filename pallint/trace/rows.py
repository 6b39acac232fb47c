"""Whether a call fits on a chip, and what it costs at least."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pallint.public import Finding
from pallint.worker.protocol import Cost

Description = dict[str, Any]  # of a launch, as `pallint inspect` prints it in JSON
Bound = Literal["memory", "compute"]
Status = Literal["fits", "wrong", "may not fit", "does not fit", "fails", "refused"]
STATUSES: tuple[Status, ...] = ("fits", "may not fit", "wrong", "does not fit", "fails", "refused")


class Memory(NamedTuple):
    """The fast memory that is fullest. Sizes are in bytes."""

    space: str
    used: int  # at least
    limit: int  # the one in force
    compiled: int | None = None  # what the compiler uses, if it was asked and tells


class Totals(NamedTuple):
    """Of one device, with each distinct launch counted once. Bounds, not predictions."""

    bytes_moved: int
    flops: int
    padding_share: float
    seconds: float | None  # None if the chip's rates are not known
    bound: Bound | None
    is_complete: bool  # otherwise some work depends on unknown data, and is left out


class WrongElements(NamedTuple):
    """Where in an array they lie. Its last axis runs across, and all the others down."""

    array: str  # such as "result[1]" or "the gradient of q"
    shape: Sequence[int]
    cell: Sequence[int]  # the rows and columns that each count stands for
    counts: Sequence[Sequence[int]]


class Comparison(NamedTuple):
    """Of a call with its reference."""

    equals: str
    status: Literal["equal", "differs", "not compared"]
    remarks: Sequence[str] = ()  # what was not compared, and why
    wrong: WrongElements | None = None
    test: str | None = None  # the source of a pytest module that shows the difference
    is_smallest: bool = False  # of the entry's variants that differ


class Row(NamedTuple):
    """One call, or one variant of a sweep, on one chip."""

    entry: str
    variables: Mapping[str, str]  # of a sweep, with their values as Python
    chip: str
    status: Status
    reason: str | None  # for any status but "fits"
    findings: Sequence[Finding]
    memory: Memory | None  # None, like the totals, if no launch could be traced
    totals: Totals | None
    launches: Sequence[Description]
    comparison: Comparison | None = None  # None if the entry has no reference

    @property
    def fits(self) -> bool:
        """False only if the call certainly cannot run on the chip."""
        return self.status in ("fits", "may not fit", "wrong")


def by_time(rows: Iterable[Row]) -> list[Row]:
    """Returns the usable rows first, by their least time and then by the bytes moved."""

    def key(row: Row) -> tuple[int, bool, float, int]:
        totals = row.totals or Totals(0, 0, 0, None, None, False)
        order = STATUSES.index(row.status)
        return order, totals.seconds is None, totals.seconds or 0, totals.bytes_moved

    return sorted(rows, key=key)


def fullest_memory(launches: Sequence[Description]) -> Memory | None:
    budgets = (
        Memory(each["space"], each["bytes"], each["limit"], each.get("compiled_bytes"))
        for launch in launches
        for each in launch["memory"]
    )
    return max(budgets, key=lambda each: each.used / each.limit, default=None)


def totals_of(launches: Sequence[Description]) -> Totals | None:
    costs: list[Cost] = [launch["cost"] for launch in launches]
    if not costs:
        return None
    times = [(each["memory_seconds"], each["compute_seconds"]) for each in costs]
    known = [(moving, working) for moving, working in times if moving is not None]
    bound: Bound = (
        "compute" if sum(w or 0 for _, w in known) > sum(m for m, _ in known) else "memory"
    )
    has_time = len(known) == len(costs)
    return Totals(
        sum(each["bytes_moved"] for each in costs),
        sum(each["flops"] for each in costs),
        sum(e["padding_bytes"] for e in costs) / max(sum(e["block_bytes"] for e in costs), 1),
        sum(max(moving, working or 0) for moving, working in known) if has_time else None,
        bound if has_time else None,
        not any(each["left_out"] for each in costs),
    )
