"""`input_output_aliases` names an operand that is not there, or pairs unlike arrays."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.dtypes import dtype_of
from pallint.model.graph import Array, Launch, Record
from pallint.model.model import Model
from pallint.model.shapes import differ, shape_of, show
from pallint.model.values import Dict, Item, Value, int_of, items_of
from pallint.phrases import counted


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        aliases = launch.value("input_output_aliases")
        if type(aliases) is not Dict or not launch.context.certain:
            continue
        for source, (value, site) in aliases.entries.items():
            target = int_of(value)
            if isinstance(source, int) and target is not None:
                problem = _problem(launch, source, target)
                if problem:
                    where = site or launch.site_of("input_output_aliases")
                    yield Report(
                        where, f"the alias `{source}: {target}` {problem}", [launch_note(launch)]
                    )


def _leaves(items: list[Item] | None) -> list[Value] | None:
    """The arrays, if no item can be a pytree or None, which would shift the positions."""
    values = [item.value for item in items or ()]
    are_arrays = all(type(one) is Record or (type(one) is Array and one.certain) for one in values)
    return values if items is not None and are_arrays else None


def _problem(launch: Launch, source: int, target: int) -> str | None:
    if source < 0 or target < 0:
        return "has a negative position"
    operands, declared = launch.operands, launch.settings.get("out_shape")
    inputs = _leaves(operands.positional if operands and operands.exact else None)
    outputs = _leaves(items_of(declared.value) or [declared]) if declared else None
    if inputs is not None and source >= len(inputs):
        return f"is out of range: the launch has {counted(len(inputs), 'operand')}"
    if outputs is not None and target >= len(outputs):
        return f"is out of range: the launch has {counted(len(outputs), 'output')}"
    if not inputs or not outputs:
        return None
    hint = "; input positions count the prefetched operands" if launch.prefetch else ""
    first, second = shape_of(inputs[source]), shape_of(outputs[target])
    if first is not None and second is not None and differ(first, second):
        return f"pairs an input of shape {show(first)} with an output of shape {show(second)}{hint}"
    types = dtype_of(inputs[source]), dtype_of(outputs[target])
    if None not in types and types[0] != types[1]:
        return f"pairs an input of type {types[0]} with an output of type {types[1]}{hint}"
    return None
