"""An access beyond the end of a ref, and an index map that looks beyond the end of a table."""

import ast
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
    axis, name, variables = stray_axis(region), ref_text(region.ref), _index(op, region)
    span, size, makers = region.box[axis], region.shape[axis], _makers(variables)
    is_low, operand = span.start < 0, run.operands.get(region.ref)
    end = f"{'before the start' if is_low else 'past the end'} of {name}"
    message, help = f"this reaches {end}", ""
    is_slot = region.ref.role == "scratch" and axis == 0 and len(span) == 1 and size <= _MOST_SLOTS
    shifts = (each for each in makers if each.name == ("sub" if is_low else "add"))
    if variables and is_slot:
        help = f"Wrap the slot's index round with `% {size}`."
    elif variables and 0 <= span.start < size:
        message, help = f"the last piece runs {end}", _for_a_tail(run, op)
    elif shifted := next(filter(None, (_shifted(each, end, blamed) for each in shifts)), None):
        return shifted
    elif _is_looked_up(makers):
        message = f"an index from a table lies {end}"
        leading = zip(region.shape[:2], region.box, strict=False)
        fitting = [a for a, (n, own) in enumerate(leading) if n > span.start and len(own) == 1]
        if is_low:
            help = "Skip the entries that mark padding, or clamp them with `jnp.maximum(index, 0)`."
        elif fitting and len(span) == 1:
            help = f"The index fits dimension {fitting[0]} of {name}, not {axis}: put it there."
    elif operand and not operand.is_whole and any(type(e.action) is ops.Position for e in makers):
        message = f"{name} is already this step's block, so an offset by the step lies outside it"
        help = "Drop the offset: the BlockSpec has selected the block."
    elif variables and op.loop and not op.loop.is_internal and span.start == size:
        message = f"the loop runs on {end}"
        help = f"Lower the loop's bound: {name} has room for {size // len(span)} of these accesses."
        blamed = [*blamed[:1], *line(op.loop, "the loop"), *blamed[1:]]
    return problem(message, blamed, help=help)


def _is_looked_up(makers: list[Op]) -> bool:
    return any(isinstance(each.action, ops.Load) for each in makers)


def _for_a_tail(run: Run, op: Op) -> str:
    if isinstance(op.action, ops.Dma):
        return "Clamp the copy's size at both of its ends, to `jnp.minimum(size, end - start)`."
    if run.launch.backend == "triton":
        return "Mask the elements past the end, with `mask=start + jnp.arange(size) < end`."
    return "Pad the array to a whole number of pieces before the launch."


def _shifted(maker: Op, end: str, blamed: Places) -> Problem | None:
    """Returns the problem, if the author has added a constant to an index or taken one from it."""
    text, amount = source_text(maker), maker.inputs[-1].constant
    try:
        written = ast.parse(text, mode="eval").body
    except SyntaxError:
        return None
    if not (isinstance(written, ast.BinOp) and isinstance(amount, int) and amount > 0):
        return None
    if isinstance(written.op, ast.Add):
        help = f"Guard the access with `pl.when({text} < n)`, or clamp it with `jnp.minimum`."
        return problem(f"`{text}` lies {end} on the last step", blamed, help=help)
    if not isinstance(written.op, ast.Sub):
        return None
    value, case = "-1" if amount == 1 else "negative", "the first step"
    if _is_looked_up(_makers(list(maker.results))):
        case, blamed = "an empty group", [*line(maker, ""), *definitions(maker)[:1], *blamed]
    guard = f"{ast.unparse(written.left)} >= {ast.unparse(written.right)}"
    help = (
        f"Guard {case}: skip the access unless `{guard}`, or clamp with "
        f"`jnp.maximum({text}, 0)` if its value does not count there."
    )
    return problem(f"`{text}` is {value} for {case}, so the index lies {end}", blamed, help=help)
