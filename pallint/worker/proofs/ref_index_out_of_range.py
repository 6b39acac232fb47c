"""An access beyond the end of a ref, and an index map that looks beyond the end of a table."""

from collections.abc import Iterator

from ..machine.events import Overrun
from ..machine.run import Run
from ..protocol import Problem
from .helpers import places
from .helpers.places import at, context, declaration, problem
from .helpers.taints import spreads
from .helpers.wording import beyond_text, step_text, who


def prove(run: Run) -> Iterator[Problem]:
    for grid in run.distinct_grids:
        for blocks in grid.blocks:
            if blocks.overrun:
                step, table, entry, size = blocks.overrun
                subject = step_text(grid.steps.point(step))
                message = f"{subject} reads entry {entry} of `{table.name}`, which has {size}"
                yield problem(message, blocks.operand.places + places.grid(run))
    overruns = [each for each in run.all(Overrun) if each.kind == "ref" and not each.op.in_pipeline]
    for each in {each.op.location: each for each in reversed(overruns)}.values():
        message = f"{who(run, each)} {each.verb} {beyond_text(each.region)}"
        blamed = [
            *at(each.op, "accessed here"),
            *context(each.op),
            *declaration(run, each.buffer.ref),
        ]
        yield problem(message, blamed)
    for spread in spreads(run, "range"):
        region, load = spread.origin.region, spread.origin.first("load")
        if region is not None and load is not None:
            blamed = [*spread.first("load"), *context(load), *spread.path]
            yield spread.told(problem(spread.message(f"reads {beyond_text(region)}"), blamed))
