"""Runs the proofs of one launch, and says what they did not reach."""

import numpy as np

from ..protocol import CapturedLaunch, Problem
from .blocks import Blocks
from .body.ops import Body
from .body.walk import Outcome, Walk
from .grid import check_grid
from .kernel import Kernel, read_kernel
from .memory import check_memory
from .steps import MOST_STEPS, Steps

# With real lengths, a kernel may rightly leave what lies beyond them unwritten or unmasked.
_RULES_WITH_DATA = ("ref-index-out-of-range", "dma-unpaired")


def prove(launch: CapturedLaunch, is_known_to_fit: bool = False) -> list[Problem]:
    kernel = read_kernel(launch)
    if 0 in kernel.grid:
        return []
    with np.errstate(all="ignore"):
        steps = Steps(kernel)
        operands = [Blocks(operand, steps) for operand in kernel.operands]
        body = _check_body(kernel, steps, operands)
        problems = [] if is_known_to_fit else [*check_memory(kernel, operands)]
        in_grid = [*check_grid(kernel, operands, body.workspaces)]
    # An index map that sends steps to the wrong block also makes them overwrite one another.
    in_body = [each for each in body.problems if not in_grid or each.rule != "accumulator-reset"]
    problems += [*in_grid, *in_body, *_limits(kernel, steps, body)]
    distinct = {(problem.rule, problem.location): problem for problem in reversed(problems)}
    return list(reversed(distinct.values()))


def _check_body(kernel: Kernel, steps: Steps, operands: list[Blocks]) -> Outcome:
    if kernel.on_sparse_core:
        return Outcome([], None, [])
    try:
        return _walk(kernel, steps, operands)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # JAX changes its primitives' parameters freely, and that is no fault of the user's.
        stopped_at = f"an operation that pallint does not know ({error!r})"
        return Outcome([], stopped_at, kernel.with_role("output"))


def _walk(kernel: Kernel, steps: Steps, operands: list[Blocks]) -> Outcome:
    body = Body(kernel.jaxpr, None)
    outcome = Walk(kernel, steps, operands, body).run()
    pairs = zip(body.binders, kernel.operands, strict=True)
    if outcome.problems or not any(var in body.used and o.table is not None for var, o in pairs):
        return outcome
    informed = Walk(kernel, steps, operands, body, uses_tables=True).run()
    problems = [problem for problem in informed.problems if problem.rule in _RULES_WITH_DATA]
    return outcome._replace(problems=problems, stopped_at=outcome.stopped_at or informed.stopped_at)


def _limits(kernel: Kernel, steps: Steps, body: Outcome) -> list[Problem]:
    if kernel.on_sparse_core:
        reason = "the body of a SparseCore kernel is not followed"
    elif steps.total > MOST_STEPS:
        reason = (
            f"the grid has {steps.total:,} steps, and past {MOST_STEPS:,} only the first ones and "
            "the last of each axis are checked"
        )
    elif body.stopped_at:
        reason = f"the index maps were checked in full, but the body only up to {body.stopped_at}"
    else:
        return []
    return [Problem("partial-check", f"the check was partial: {reason}")]
