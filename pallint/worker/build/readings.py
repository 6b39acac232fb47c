"""Turns what JAX's interpreters report into problems on the user's lines."""

import os
import re
from typing import Any, NamedTuple

import numpy as np

from ..proofs import jaxprs, places
from ..proofs.body.cells import bounding_box
from ..proofs.kernel import Kernel
from ..proofs.places import Related
from ..proofs.wording import region_text
from ..protocol import Location, Problem

_ACCESS = re.compile(r"(?:, | )((?:[A-Za-z]:)?[^,\n]*?\.py):(\d+)")
_SLICE = re.compile(r"slice\((-?\d+), (-?\d+), \w+\)")
_COPYING = {"dma_start", "copy_gmem_to_smem", "copy_smem_to_gmem"}


class Reading(NamedTuple):
    error: Exception
    source_info: Any  # of the equation that was being carried out, if known


def _at(label: str, source_info: Any) -> list[Related]:
    frames = jaxprs.user_locations(source_info) if source_info else []
    return [(label, frame) for frame in frames[:1]]


def explain(kernel: Kernel, reading: Reading, signals: list[Any]) -> Problem | None:
    """None where the interpreter is stricter than the chip, or cannot run the kernel."""
    text, here = str(reading.error), _at("here", reading.source_info)
    on_tpu = kernel.backend == "tpu"
    first_line = _SLICE.sub(r"\1:\2", re.sub(r"np\.int\d+\((-?\d+)\)", r"\1", text.split("\n")[0]))
    if "RACE DETECTED" in text:
        return _race(kernel, text, here)
    if reading.source_info and jaxprs.made_by_pipeline(reading.source_info):
        return None
    if text.startswith(("Out-of-bounds block index", "Revisited block")):
        return _wrong_block(kernel, first_line)
    if match := re.match(
        r"Out-of-bounds (?:masked )?(?:read|write|swap|store) of .*: (\w+ing .*)", first_line
    ):
        is_tma = not on_tpu and _primitives_at(kernel, here) & _COPYING
        message = "with this run's data, an access leaves its ref: " + match[1].rstrip(". ")
        counts_from_end = re.search(r"[(\s]-\d+[,)]", match[1])
        return (
            None
            if is_tma or counts_from_end
            else places.problem("ref-index-out-of-range", message, here)
        )
    if text == "Deadlock":
        message = "with this run's data, nothing ever satisfies this wait"
        started = [place for each in signals for place in _at("signalled here", each)]
        return places.problem("dma-unpaired" if on_tpu else "mgpu-barrier", message, here + started)
    if "non-zero count" in text:
        message = "with this run's data, a semaphore is not back at 0 when the kernel ends"
        started = [place for each in signals for place in _at("signalled here", each)]
        return places.problem("dma-unpaired", message, started)
    if text.startswith("Not all copy_smem_to_gmem"):
        message = "with this run's data, the kernel ends while a copy to GMEM is running"
        return places.problem("mgpu-missing-wait", message, _uses(kernel, "copy_smem_to_gmem"))
    if re.match(r"Barrier (deallocated|completed phase)|Thread .* is awaiting phase", text):
        message = f"with this run's data, a barrier's arrivals and waits do not match: {first_line}"
        return places.problem("mgpu-barrier", message, _uses(kernel, "barrier_wait") + here)
    return None


def _uses(kernel: Kernel, primitive: str) -> list[Related]:
    return [
        p
        for eqn in kernel.equations
        if eqn.primitive.name == primitive
        for p in _at("here", eqn.source_info)
    ]


def _primitives_at(kernel: Kernel, where: list[Related]) -> set[str]:
    lines = {(place.filename, place.row) for _, place in where if place}
    return {
        eqn.primitive.name
        for eqn in kernel.equations
        for _, place in _at("", eqn.source_info)
        if place and (place.filename, place.row) in lines
    }


def _race(kernel: Kernel, text: str, here: list[Related]) -> Problem:
    found = [
        Location(
            os.path.abspath(name.split(" ")[-1] if not os.path.exists(name) else name), int(row)
        )
        for name, row in _ACCESS.findall(text)
    ]
    accesses: list[Related] = [
        ("one of the two accesses", place)
        for place in found
        if jaxprs.is_kernel_file(place.filename)
    ]
    rows = {place.row for place in found}
    blamed = [each for each in here if each[1] and each[1].row in rows] + accesses
    primitives = _primitives_at(kernel, blamed)
    message = "with this run's data, {} touch the same memory with nothing to order them"
    if primitives & _COPYING:
        rule = "dma-unpaired" if kernel.backend == "tpu" else "mgpu-missing-wait"
        if (
            kernel.backend != "tpu"
            and "commit_smem" not in kernel.primitives
            and primitives >= {"swap", "copy_smem_to_gmem"}
        ):
            rule = "missing-commit-smem"
        return places.problem(rule, message.format("a copy and another access"), blamed)
    if not primitives and not kernel.is_mesh:
        specs = [
            place for operand in kernel.with_role("output") for place in kernel.spec_places(operand)
        ]
        return places.problem(
            "output-block-revisited",
            message.format("two parallel programs"),
            specs + kernel.semantics_places(),
        )
    return places.problem("data-race", message.format("two threads, cores or devices"), blamed)


def _wrong_block(kernel: Kernel, text: str) -> Problem | None:
    if revisit := re.match(r"Revisited block .* of output (\d+) in iteration (\S.*?[)\]])", text):
        operand = kernel.with_role("output")[int(revisit[1])]
        message = f"grid step {revisit[2]} comes back to a block of `{operand.name}`"
        problem = places.problem("output-block-revisited", message, kernel.spec_places(operand))
        return None if operand.is_restored else problem
    named = [
        o
        for o in kernel.with_role("input", "output")
        if o.mapping and f'"{o.mapping.origin}"' in text
    ]
    message = "with this run's data, a block lies outside its array: " + text.rpartition(": ")[2]
    return places.problem(
        "grid-coverage", message, [p for o in named for p in kernel.spec_places(o)]
    )


def spoiled_output(
    kernel: Kernel, with_nan: list[Any], with_zero: list[Any], loads: list[Any]
) -> Problem | None:
    """An output that differs between two runs whose unwritten memory held different things."""
    for operand, left, right in zip(kernel.with_role("output"), with_nan, with_zero, strict=False):
        differs = (left != right) & ((left == left) | (right == right))
        if operand.kept is not None:
            used = np.zeros(left.shape, bool)
            used[tuple(slice(span.start, span.stop) for span in operand.kept)] = True
            differs &= used
        is_workspace = operand.space in ("any", "hbm") and len(with_nan) > 1
        if np.any(differs) and not is_workspace:
            box = bounding_box(np.asarray(differs), tuple(map(range, left.shape)))
            region = region_text(operand.name, box, left.shape)
            read = [
                p
                for each in loads
                if not jaxprs.made_by_pipeline(each)
                for p in _at("this reads unwritten memory", each)
            ]
            if "get" in _primitives_at(kernel, read):
                message = f"with this run's data, {region} depends on memory that was never written"
                return places.problem("read-before-init", message, read)
            stores = _uses(kernel, "swap") + _uses(kernel, "dma_start") + _uses(kernel, "cond")
            message = f"with this run's data, nothing is stored to some or all of {region}"
            return places.problem(
                "output-never-written", message, stores + kernel.spec_places(operand)
            )
    return None
