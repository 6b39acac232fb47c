"""An access beyond the end of a ref, and an index map that looks beyond the end of a table."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..compat import ops
from ..compat.ops import Op, Var
from ..machine.events import Overrun
from ..machine.run import Run
from ..machine.taint import Region
from ..protocol import Problem
from .helpers import places
from .helpers.places import Places, at, context, declaration, definitions, line, problem
from .helpers.taints import spreads
from .helpers.wording import beyond_text, ref_text, source_text, step_text, stray_axis, who

_SHIFT = re.compile(r"\(?(?P<base>.+?) *(?P<sign>[-+]) *(?P<amount>\d+)\)?")
_MOST_SLOTS = 4  # in a buffer that is used in turns


def prove(run: Run) -> Iterator[Problem]:
    for grid in run.distinct_grids:
        for blocks in grid.blocks:
            if blocks.overrun:
                step, table, entry, size = blocks.overrun
                name = blocks.operand.name
                message = f"the index map of `{name}` looks outside the table `{table.name}`"
                label = f"{step_text(grid.steps.point(step))} reads entry {entry} of {size}"
                help = (
                    f"Clamp the position to the table with `jnp.clip(position, 0, {size - 1})`, "
                    "or give the table an entry for every step."
                )
                yield problem(
                    message, blocks.operand.places + places.grid(run), label=label, help=help
                )
    overruns = [each for each in run.all(Overrun) if each.kind == "ref" and not each.op.in_pipeline]
    by_index: dict[object, list[Overrun]] = {}
    for each in {each.op.location: each for each in reversed(overruns)}.values():
        by_index.setdefault(_key(each), []).insert(0, each)
    for first, *others in by_index.values():
        alike = [
            p for e in others for p in line(e.op, f"this overruns {ref_text(e.region.ref)} too")
        ]
        blamed = [*at(first.op, "accessed here"), *alike[:1], *context(first.op), *alike]
        found = _diagnosed(run, first.op, first.region, blamed + declaration(run, first.buffer.ref))
        yield replace(found, label=f"{who(run, first)} {first.verb} {beyond_text(first.region)}")
    for spread in spreads(run, "range"):
        region, load = spread.origin.region, spread.origin.first("load")
        if region is not None and load is not None:
            blamed = [*spread.first("load"), *context(load), *spread.path]
            yield spread.told(_diagnosed(run, load, region, blamed), beyond_text(region))


def _index(op: Op, region: Region) -> list[Var]:
    """Returns the variables that place an access along the axis on which it strays."""
    found = []
    for path in (each for each in op.paths if region.ref in each.refs):
        first = path.transforms[0] if path.transforms else None
        if isinstance(first, ops.Index) and len(first.parts) == len(region.shape):
            along = ops.Index(first.parts[stray_axis(region) :][:1])
            found += ops.Path(path.ref, (along,)).variables or path.variables
        else:
            found += path.variables
    return found


def _makers(variables: list[Var]) -> list[Op]:
    """Returns the ops that compute these integers, the nearest first."""
    own = [var.maker for var in variables if var.maker]
    return [*own, *(op for each in own for op in each.makers(lambda var: var.is_integer))]


def _key(overrun: Overrun) -> object:
    """Accesses whose index comes from one expression, and strays the same way, are one mistake."""
    variables, region = _index(overrun.op, overrun.region), overrun.region
    origins = tuple(var.maker.location if var.maker else var for var in variables)
    return (origins, region.box[stray_axis(region)].start < 0) if variables else overrun.op


def _diagnosed(run: Run, op: Op, region: Region, blamed: Places) -> Problem:
    """Returns the problem, with the remedy that the index's origin and its excess single out."""
    axis, name = stray_axis(region), ref_text(region.ref)
    span, size, makers = region.box[axis], region.shape[axis], _makers(_index(op, region))
    is_low = span.start < 0
    message = f"this reaches {'before the start' if is_low else 'past the end'} of {name}"
    is_slot = region.ref.role == "scratch" and axis == 0 and len(span) == 1 and size <= _MOST_SLOTS
    if not _index(op, region):
        return problem(message, blamed, help="")
    if is_slot:
        return problem(message, blamed, help=f"Wrap the slot's index round with `% {size}`.")
    if 0 <= span.start < size:
        return problem(
            f"the last piece runs past the end of {name}", blamed, help=_for_a_tail(run, op)
        )
    for maker in makers:
        shift = _SHIFT.fullmatch(source_text(maker)) if maker.name in ("add", "sub") else None
        if shift and (shift["sign"] == "-") == is_low:
            return _shifted(maker, shift, name, blamed)
    help, operand = "", run.operands.get(region.ref)
    if _is_looked_up(makers):
        message = (
            f"an index from a table lies {'before the start' if is_low else 'past the end'} "
            f"of {name}"
        )
        help = (
            "Skip the entries that mark padding, or clamp them with `jnp.maximum(index, 0)`."
            * is_low
        )
        sizes = enumerate(region.shape[:2])
        larger = [
            other for other, n in sizes if n > span.start >= 0 and len(region.box[other]) == 1
        ]
        if larger and len(span) == 1:
            help = f"The index fits dimension {larger[0]} of {name}, not {axis}: put it there."
    elif (
        operand and not operand.is_whole and any(isinstance(e.action, ops.Position) for e in makers)
    ):
        message = f"{name} is already this step's block, so an offset by the step lies outside it"
        help = "Drop the offset: the BlockSpec has selected the block."
    elif op.loop and not op.loop.is_internal and span.start == size:
        message = f"the loop runs on past the end of {name}"
        help = f"Lower the loop's bound: {name} has room for {size // len(span)} of these accesses."
        blamed = [*blamed[:1], *line(op.loop, "the loop"), *blamed[1:]]
    return problem(message, blamed, help=help)


def _is_looked_up(makers: list[Op]) -> bool:
    return any(isinstance(each.action, ops.Load) for each in makers)


def _for_a_tail(run: Run, op: Op) -> str:
    if isinstance(op.action, ops.Dma):
        return (
            "Clamp the copy's size to what is left, as in `pl.ds(start, jnp.minimum(size, end - "
            "start))`, at both of its ends."
        )
    if run.launch.backend == "triton":
        return (
            "Mask the elements past the end: pass `mask=start + jnp.arange(size) < end` to "
            "`load` or `store`."
        )
    return "Pad the array to a whole number of pieces before the launch."


def _shifted(maker: Op, shift: re.Match[str], name: str, blamed: Places) -> Problem:
    """Returns the problem for an index such as `i - 1` or `i + 1`, which strays at one end."""
    text, base, amount = shift[0], shift["base"], shift["amount"]
    if shift["sign"] == "+":
        message = f"`{text}` lies past the end of {name} on the last step"
        help = (
            f"Guard the access with `pl.when({text} < n)`, or clamp the index with `jnp.minimum`."
        )
        return problem(message, blamed, help=help)
    value = "-1" if amount == "1" else "negative"
    help = f"clamp it with `jnp.maximum({text}, 0)`, or skip the access unless `{base} >= {amount}`"
    if not _is_looked_up(_makers(list(maker.results))):
        message = (
            f"`{text}` is {value} on the first step, so the index lies before the start of {name}"
        )
        return problem(message, blamed, help=f"Guard the first step: {help}.")
    message = (
        f"`{text}` is {value} for an empty group, so the index lies before the start of {name}"
    )
    blamed = [*line(maker, ""), *definitions(maker)[:1], *blamed]
    return problem(message, blamed, help=f"Guard the empty group: {help}.")
