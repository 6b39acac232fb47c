"""Leads the wrong elements of a result back, through any copies, to the store that made them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..compat import elements, ops
from ..compat.launch import Launch, Operand
from ..compat.ops import Array, AxisKey, Op
from ..machine.cells import bounding_box
from ..proofs.helpers import places
from ..proofs.helpers.wording import ref_text
from ..protocol import Problem
from . import nans
from .execution import Execution, Write
from .launching import execute, returned
from .work import Meter

_SHOWN_RUNS = 3  # of positions along one axis
_OTHER_STORES = 2


def to_store(launch: Launch, result: int, wrong: Array) -> Problem:
    """Returns the finding. It runs the launch again, and keeps the last write to each byte."""
    meter = Meter(launch, None)
    run = Execution(launch, meter.spend, keeps_writers=True)
    values, operand = execute(run, meter)[result], returned(launch)[result]
    wrong = wrong.reshape(values.shape)
    writers = np.stack([_writers(run, operand, device) for device in range(len(values))])
    numbers, counts = np.unique(writers[wrong], return_counts=True)
    writes: dict[Op | None, list[Write]] = defaultdict(list)
    amounts: dict[Op | None, int] = defaultdict(int)
    first_at: dict[object, Op] = {}  # an expression that is traced twice is still one store
    for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
        write = run.writes[number - 1] if number and run.writes else None
        store = write and first_at.setdefault(write.op.location or write.op, write.op)
        writes[store] += [write] if write else []
        amounts[store] += count
    op, *others = sorted(amounts, key=lambda each: -amounts[each])
    box = bounding_box(wrong.any(0), tuple(map(range, operand.shape)))
    total, part = int(wrong.sum()), ref_text(operand.ref, box, operand.shape)
    message = f"{total:,} of the {wrong.size:,} elements of {ref_text(operand.ref)} are wrong"
    share = "them" if amounts[op] == total else f"{amounts[op]:,} of them"
    if op is None:
        found = [*operand.places[::-1], *launch.setting("the grid", "grid")]
        message, label = f"{message}, and nothing stores to {share}", f"they lie in {part}"
    else:
        found = [*places.at(op, "stored here"), *_non_finite(launch, result, values, wrong)]
        kind = "store" if isinstance(op.action, ops.Store | ops.Product) else "copy"
        message += f", and this {kind} wrote {share}"
        label = f"it wrote {part}{_by_whom(run, writes[op])}"
        found += _earlier_stores(launch, op)
    for other in filter(None, others[:_OTHER_STORES]):
        found += places.line(other, f"{amounts[other]:,} more were stored here")
    return replace(places.problem(message, found, label=label), evidence="simulated")


def _writers(run: Execution, operand: Operand, device: int) -> Array:
    """Returns the number of the last write to each element, or 0."""
    writers = run.arrays[operand.ref, device].writers
    if writers is None:
        return np.zeros(operand.shape, np.int32)
    return np.asarray(writers.reshape(*operand.shape, -1).max(-1))


def _non_finite(launch: Launch, result: int, values: Array, wrong: Array) -> places.Places:
    """Returns the line that makes the wrong elements NaN or infinite, if there is one."""

    def count(results: list[Array]) -> int:
        return int(np.count_nonzero(nans.is_not_finite(results[result][wrong])))

    is_spoilt = elements.is_float(values.dtype) and nans.is_not_finite(values[wrong]).any()
    found = nans.origin(launch, nans.is_not_finite, count, None) if is_spoilt else None
    return places.line(found.op, found.text("a NaN or an infinity")) if found else []


def _earlier_stores(launch: Launch, store: Op) -> places.Places:
    """Returns the lines that write the scratch which the stored value is loaded from."""
    loads = (op.action for op in store.makers(lambda _: True) if isinstance(op.action, ops.Load))
    refs = dict.fromkeys(each.source.ref for each in loads if each.source.ref.role == "scratch")
    changes = ((ref, op) for ref in refs for op in launch.changers(ref) if not op.is_internal)
    updates = [(ref, op) for ref, op in changes if op.is_update and not op.bodies]
    return [
        p for ref, op in updates[:2] for p in places.line(op, f"from `{ref.name}`, summed here")
    ]


def _by_whom(run: Execution, writes: Sequence[Write]) -> str:
    """Returns the steps, devices and threads, leaving out any kind of which all took part."""

    def along(axes: Sequence[AxisKey]) -> str:
        known = [axis for axis in axes if axis in writes[0].position]
        seen = [{each.position[axis] for each in writes} for axis in known]
        texts = [
            "*" if len(own) == run.sizes.get(axis) and len(own) > 1 else _runs(own)
            for axis, own in zip(known, seen, strict=True)
        ]
        is_news = any(run.sizes.get(axis) != 1 for axis in known)
        return "" if not is_news else texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

    loop = writes[0].loop
    rounds = _runs(each.loop[1] for each in writes if each.loop)
    kinds = {
        "pipeline steps" if loop and loop[0].in_pipeline else "loop iterations": rounds,
        "grid steps": along(run.axes_of_kind("parallel", "sequential")),
        "warpgroups": along(run.axes_of_kind("thread")),
        "cluster blocks": along(run.axes_of_kind("cluster")),
        "subcores" if run.launch.on_sparse_core else "cores": along(run.axes_of_kind("core")),
        "devices": along(tuple(run.launch.devices)),
    }
    named = (_named(noun, text) for noun, text in kinds.items() if text)
    return "".join(f"{' of' if at else ' in'} {text}" for at, text in enumerate(named))


def _named(plural: str, positions: str) -> str:
    if positions == "*":
        return f"all {plural}"
    is_one = not any(sign in positions for sign in "-*/")
    return f"{plural.removesuffix('s') if is_one else plural} {positions}"


def _runs(numbers: Iterable[int]) -> str:
    """Returns numbers as in "0-3/8"."""
    present = set(numbers)
    firsts = sorted(each for each in present if each - 1 not in present)
    lasts = sorted(each for each in present if each + 1 not in present)
    texts = [f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    return "/".join([*texts[:_SHOWN_RUNS], *(["..."] if texts[_SHOWN_RUNS:] else [])])
