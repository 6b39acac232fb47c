"""Runs the proofs of one launch, and says what they did not reach."""

from collections.abc import Iterator

import numpy as np

from ..records import CapturedLaunch, Problem
from .blocks import Blocks
from .body.ops import Body
from .body.walk import Walk
from .grid import check_grid
from .kernel import Kernel, read_kernel
from .memory import check_memory
from .steps import MOST_STEPS, Steps

# With real lengths, a kernel may rightly leave what lies beyond them unwritten or unmasked.
_RULES_WITH_DATA = ("ref-index-out-of-range", "dma-unpaired")


def prove(launch: CapturedLaunch) -> list[Problem]:
    kernel = read_kernel(launch)
    if 0 in kernel.grid:
        return []
    with np.errstate(all="ignore"):
        steps = Steps(kernel)
        operands = [Blocks(operand, steps) for operand in kernel.operands]
        problems = [*check_memory(kernel, operands), *check_grid(kernel, operands)]
        problems += _check_body(kernel, steps, operands)
    distinct = {(problem.rule, problem.location): problem for problem in reversed(problems)}
    return list(reversed(distinct.values()))


def _partial(message: str) -> Problem:
    return Problem("partial-check", f"the check was partial: {message}", None)


def _check_body(kernel: Kernel, steps: Steps, operands: list[Blocks]) -> Iterator[Problem]:
    if kernel.on_sparse_core:
        yield _partial("the body of a SparseCore kernel is not followed")
        return
    body = Body(kernel.jaxpr, None)
    problems, stopped_at = Walk(kernel, steps, operands, body).run()
    yield from problems
    tables = {
        var
        for var, operand in zip(body.binders, kernel.operands, strict=True)
        if operand.table is not None
    }
    if tables & body.used and not problems:
        informed = Walk(kernel, steps, operands, body, uses_tables=True).run()
        yield from (problem for problem in informed.problems if problem.rule in _RULES_WITH_DATA)
        stopped_at = stopped_at or informed.stopped_at
    if steps.total > MOST_STEPS:
        yield _partial(
            f"the grid has {steps.total:,} steps, and past {MOST_STEPS:,} only the first ones and "
            "the last of each axis are checked"
        )
    elif stopped_at:
        yield _partial(
            f"the body was followed up to {stopped_at}; the index maps were checked in full"
        )
