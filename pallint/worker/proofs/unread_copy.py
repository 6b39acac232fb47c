"""A slot of SMEM that a copy fills and that no program ever reads."""

from collections.abc import Iterator

from ..compat import ops
from ..compat.ops import Ref
from ..machine.cells import Box, overlap
from ..machine.events import Access
from ..machine.run import Run
from ..protocol import Problem
from .helpers import MISPLACING
from .helpers.places import at, context, line, problem
from .helpers.taints import is_steered
from .helpers.wording import part_text, ref_text, who

FOLLOWS_FROM = (*MISPLACING, "read-before-init")


def prove(run: Run) -> Iterator[Problem]:
    if not run.is_finished:
        return
    fills: dict[tuple[Ref, Box], Access] = {}
    reads: dict[Ref, dict[Box, Access]] = {}
    for access in run.all(Access):
        ref = access.buffer.ref
        if access.kind != "write":
            reads.setdefault(ref, {}).setdefault(access.box, access)
        elif (
            isinstance(access.op.action, ops.CopyIn)
            and access.is_sure
            and not access.op.is_internal
        ):
            fills.setdefault((ref, access.box), access)
    blamed: set[Ref] = set()
    for (ref, box), fill in fills.items():
        users = run.launch.users(ref)
        # The members of a union may read what another was filled with.
        if (
            ref.role != "scratch"
            or ref in blamed
            or ref in run.untracked
            or not users
            or any(p.detours for op in users for p in op.paths)
        ):
            continue
        others = reads.get(ref, {})
        if not any(overlap(box, each) for each in others) and not any(
            is_steered(run, op) for op in users
        ):
            message = f"a copy fills a part of {ref_text(ref)} that nothing ever reads"
            label = f"{who(run, fill)} fills {part_text(fill.buffer, box)}"
            instead = [p for e in others.values() for p in line(e.op, "this reads another part")]
            places = [*at(fill.op, "filled here"), *instead, *context(fill.op)]
            yield problem(message, places, label=label, is_certain=False)
            blamed.add(ref)
