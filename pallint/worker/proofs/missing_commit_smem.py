"""A load or a store of SMEM, and then an asynchronous operation on it, with no fence between."""

from collections.abc import Iterator
from dataclasses import replace

from ..machine.run import Run
from ..protocol import Problem
from .helpers.places import line
from .helpers.races import races, told
from .helpers.wording import ref_text


def prove(run: Run) -> Iterator[Problem]:
    for race in races(run, "unfenced"):
        first, second = race.first, race.second
        access, name = (
            "load" if first.kind == "read" else "store",
            second.op.name.removesuffix("_ref"),
        )
        message = (
            f"`{name}` {'reads' if second.kind == 'read' else 'overwrites'} "
            f"{ref_text(second.buffer.ref)} after a {access}, with no `commit_smem()` between them"
        )
        help = (
            f"Call `plgpu.commit_smem()` after the {access}, in the same thread, and before "
            f"`{name}`."
        )
        cause, missing = None if second.kind == "read" else "refill", "calls `plgpu.commit_smem()`"
        found = told(run, race, message, cause, [(first.actor, missing)], help)
        fences = [fence for fence in first.actor.fences.get("proxy", ()) if fence.time < first.time]
        early = line(fences[-1].op, "the last commit, which comes too early") if fences else []
        yield replace(found, places=(*found.places[:2], *early, *found.places[2:]))
