"""Memory that nothing has written, loaded and let through to an output, an index or a condition."""

from collections.abc import Iterator

from ..compat import ops
from ..compat.ops import Ref
from ..machine.events import Access
from ..machine.run import Run
from ..machine.taint import Origin
from ..machine.topology import SECOND_CORE
from ..protocol import Parameter, Problem, Rebinding
from .helpers import DISORDER, places
from .helpers.places import declaration, history, problem
from .helpers.taints import Spread, is_left_to_data, spreads
from .helpers.wording import ref_text

FOLLOWS_FROM = (*DISORDER, "output-block-revisited")


def prove(run: Run) -> Iterator[Problem]:
    for spread in spreads(run, "masked"):
        name = ref_text(spread.origin.ref)
        message = f"{name} is loaded with no `other` for what its mask skips"
        help = "Pass `other=0` to the load, or another value that leaves the result as it is."
        yield spread.told(problem(message, [*spread.first("load"), *spread.path], help=help), name)
    yield from (_unwritten(run, spread) for spread in spreads(run, "unwritten", "inherited"))


def _unwritten(run: Run, spread: Spread) -> Problem:
    origin, ref, launch = spread.origin, spread.origin.ref, run.launch
    name, part = ref_text(ref), ref_text(*origin.region) if origin.region else ref_text(ref)
    blamed = [*spread.first("load"), *history(run, ref, f"{name} is written here")]
    if launch.function:
        rebinding = f"this rebinds the name `{ref.name}` and stores nothing"
        blamed.insert(1, (rebinding, Rebinding(launch.function, ref.name)))
        blamed.append((f"`{ref.name}` is declared here", Parameter(launch.function, ref.name)))
    blamed += declaration(run, ref) + spread.path
    if origin.kind == "inherited":
        message = (
            f"{name} is carried along the parallel grid axis {origin.grid_axis}, which two cores "
            "can split"
        )
        blamed[1:1] = places.semantics(run)
        found = problem(message, blamed, "parallel-axis", is_certain=launch.chip["cores"] > 1)
        return spread.told(found, part)
    load, operand, cause = origin.first("load"), run.operands.get(ref), None
    if load and isinstance(load.action, ops.Store) and load.action.is_atomic:
        cause = "atomic" if launch.backend != "tpu" else None
    elif load and isinstance(load.action, ops.Product) and load.action.total.ref is ref:
        cause = "accumulate-flag"
    elif operand and operand.is_aliased and launch.backend == "tpu":
        cause = "aliased-block"
    elif _is_on_second_core_only(run, origin):
        cause = "parallel-axis"
        blamed[1:1] = places.semantics(run)
    elif origin.first("reduce") and is_left_to_data(run, ref):
        cause = "unfetched-rows"
        blamed[1:1] = spread.first("reduce")
    help = None if cause else _remedy(run, ref)
    return spread.told(
        problem(f"{name} is read before it is written", blamed, cause, help=help), part
    )


def _remedy(run: Run, ref: Ref) -> str | None:
    """Returns it by what the kernel stores to the ref. The page has the one for a bare sum."""
    stores, name = run.launch.changers(ref), ref_text(ref)
    fills = [op for op in stores if not op.is_update]
    if stores and not fills:
        return None
    resets = (op for op in fills if isinstance(op.action, ops.Store))
    if any(set(places.skipping(run, ref)).intersection(op.enclosing) for op in resets):
        return f"Make the condition that fills {name} true on the first step that reads each part."
    return f"Fill that part of {name} before it is read: no earlier store or copy covers it."


def _is_on_second_core_only(run: Run, origin: Origin) -> bool:
    """The first core starts by writing the scratch, and the second by reading its own."""
    firsts = {
        each.actor.position.get(SECOND_CORE): each.kind
        for each in reversed(run.all(Access))
        if each.buffer.ref is origin.ref
    }
    return origin.ref.role == "scratch" and firsts == {0: "write", 1: "read"}
