"""Turns what JAX's interpreters report into problems on the user's lines."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..compat import equations, parameters
from ..compat.jaxprs import provenance
from ..protocol import CapturedLaunch, Location, Problem
from .interpreting import Complaint

Places = list[tuple[str, Location]]

_ACCESS = re.compile(r"(?:, | )((?:[A-Za-z]:)?[^,\n]*?\.py):(\d+)")
_SLICE = re.compile(r"slice\((-?\d+), (-?\d+), \w+\)")
_OUT_OF_BOUNDS = re.compile(
    r"Out-of-bounds (?:masked )?(?:read|write|swap|store) of .*: (\w+ing .*)"
)
_BARRIER = re.compile(r"Barrier (deallocated|completed phase)|Thread .* is awaiting phase")
_COPYING = {"dma_start", "copy_gmem_to_smem", "copy_smem_to_gmem"}


def simulated(rule: str, message: str, places: Iterable[tuple[str, Location]] = ()) -> Problem:
    return Problem(rule, f"with this run's data, {message}", tuple(places), "simulated")


def places_of(label: str, source_infos: Iterable[Any]) -> Places:
    """Leaves out what a pipeline does by itself."""
    made = (provenance(each) for each in source_infos if each)
    return [(label, at) for frames, helper in made if helper is None for at in frames[:1]]


def uses(launch: CapturedLaunch, label: str, *primitives: str) -> Places:
    found = (each for each in equations_of(launch) if each.primitive.name in primitives)
    return places_of(label, (each.source_info for each in found))


def equations_of(launch: CapturedLaunch) -> list[Any]:
    return [each for kernel in parameters.kernels(launch.params) for each in equations.walk(kernel)]


def explain(launch: CapturedLaunch, complaint: Complaint, signals: Sequence[Any]) -> Problem | None:
    """None where the interpreter is stricter than the chip, or cannot run the kernel."""
    text, here = str(complaint.error), places_of("here", [complaint.source_info])
    first_line = _SLICE.sub(r"\1:\2", re.sub(r"np\.int\d+\((-?\d+)\)", r"\1", text.split("\n")[0]))
    on_tpu, signalled = launch.backend == "tpu", places_of("signalled here", signals)
    if "RACE DETECTED" in text:
        return _race(launch, text, here)
    if text.startswith("Out-of-bounds block index") and not here:
        return simulated("grid-coverage", f"a block lies outside its array: {first_line}")
    if (match := _OUT_OF_BOUNDS.match(first_line)) and here:
        is_tma = not on_tpu and _primitives_at(launch, here) & _COPYING
        counts_from_end = re.search(r"[(\s]-\d+[,)]", match[1])
        message = f"an access leaves its ref: {match[1].rstrip('. ')}"
        is_allowed = is_tma or counts_from_end
        return None if is_allowed else simulated("ref-index-out-of-range", message, here)
    if text == "Deadlock" and here:
        rule = "dma-unpaired" if on_tpu else "mgpu-barrier"
        return simulated(rule, "nothing ever satisfies this wait", here + signalled)
    if "non-zero count" in text and signalled:
        message = "a semaphore is not back at 0 when the kernel ends"
        return simulated("dma-unpaired", message, signalled)
    if text.startswith("Not all copy_smem_to_gmem"):
        message = "the kernel ends while a copy to GMEM is running"
        return simulated("mgpu-missing-wait", message, uses(launch, "here", "copy_smem_to_gmem"))
    if _BARRIER.match(text):
        message = f"a barrier's arrivals and waits do not match: {first_line}"
        return simulated("mgpu-barrier", message, uses(launch, "here", "barrier_wait") + here)
    return None


def _primitives_at(launch: CapturedLaunch, places: Places) -> set[str]:
    lines = {(at.filename, at.row) for _, at in places}
    return {
        each.primitive.name
        for each in equations_of(launch)
        for _, at in places_of("", [each.source_info])
        if (at.filename, at.row) in lines
    }


def _race(launch: CapturedLaunch, text: str, here: Places) -> Problem | None:
    named = [
        ("one of the two accesses", Location(os.path.abspath(_path(name)), int(row)))
        for name, row in _ACCESS.findall(text)
    ]
    rows = {at.row for _, at in named}
    accesses = [each for each in here if each[1].row in rows]
    accesses += [each for each in named if _primitives_at(launch, [each])]
    primitives = _primitives_at(launch, accesses)
    # Some releases never order two stores by the copy engine. The proofs do.
    is_two_stores = text.count("write of") == 2 and all(
        "copy_smem_to_gmem" in _primitives_at(launch, [each]) for each in accesses
    )
    if not accesses or is_two_stores:
        return None
    rule, parties = "data-race", "two threads, cores or devices"
    if primitives & _COPYING:
        rule = "dma-unpaired" if launch.backend == "tpu" else "mgpu-missing-wait"
        parties = "a copy and another access"
    if primitives >= {"swap", "copy_smem_to_gmem"} and not uses(launch, "", "commit_smem"):
        rule = "missing-commit-smem"
    return simulated(rule, f"{parties} touch the same memory with nothing to order them", accesses)


def _path(words: str) -> str:
    return words if os.path.exists(words) else words.split(" ")[-1]
