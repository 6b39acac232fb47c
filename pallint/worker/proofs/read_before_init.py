"""Memory that nothing has written, loaded and let through to an output, an index or a condition."""

from collections.abc import Iterator

from ..compat import ops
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
        what = f"loads {ref_text(spread.origin.ref)} with no `other` for what its mask skips"
        yield spread.told(problem(spread.message(what), [*spread.first("load"), *spread.path]))
    for spread in spreads(run, "unwritten", "inherited"):
        yield spread.told(_unwritten(run, spread))


def _unwritten(run: Run, spread: Spread) -> Problem:
    origin, ref, launch = spread.origin, spread.origin.ref, run.launch
    blamed = [*spread.first("load"), *history(run, ref, f"{ref_text(ref)} is written here")]
    if launch.function:
        rebinding = f"this rebinds the name `{ref.name}` and stores nothing"
        blamed.insert(1, (rebinding, Rebinding(launch.function, ref.name)))
        blamed.append((f"`{ref.name}` is declared here", Parameter(launch.function, ref.name)))
    blamed += declaration(run, ref) + spread.path
    if origin.kind == "inherited":
        what = (
            f"reads `{ref.name}` as an earlier step left it, which ran on another core if "
            f"parallel grid axis {origin.grid_axis} is split"
        )
        blamed[1:1] = places.semantics(run)
        return problem(
            spread.message(what), blamed, "parallel-axis", is_certain=launch.chip["cores"] > 1
        )
    part = ref_text(*origin.region) if origin.region else ref_text(ref)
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
    return problem(spread.message(f"reads {part} before all of it is written"), blamed, cause)


def _is_on_second_core_only(run: Run, origin: Origin) -> bool:
    """The first core starts by writing the scratch, and the second by reading its own."""
    firsts = {
        each.actor.position.get(SECOND_CORE): each.kind
        for each in reversed(run.all(Access))
        if each.buffer.ref is origin.ref
    }
    return origin.ref.role == "scratch" and firsts == {0: "write", 1: "read"}
