"""`in_specs` or `out_specs` does not mirror the arrays."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import put_in_list
from pallint.checks.helpers.wording import launch_note, setting_note
from pallint.checks.report import Report
from pallint.model.graph import Array, Launch, Record, name_of
from pallint.model.model import Model
from pallint.model.values import Value, is_const, items_of
from pallint.phrases import counted


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.launcher == "pl.pallas_call":
            yield from _inputs(launch)
            yield from _outputs(launch)


def _is_spec(value: Value | None) -> bool:
    return name_of(value) == "pl.BlockSpec"


def _inputs(launch: Launch) -> Iterator[Report]:
    specs, site, operands = launch.value("in_specs"), launch.site_of("in_specs"), launch.operands
    inputs = None
    if operands and not operands.more_positional and launch.prefetch is not None:
        inputs = operands.positional[launch.prefetch :]
    notes = [("the operands", inputs[0].site if inputs else None), launch_note(launch)]
    listed = items_of(specs)
    if _is_spec(specs):
        is_single = inputs is not None and len(inputs) == 1
        fix = put_in_list("Put the spec in a list", site) if is_single else None
        yield Report(site, "`in_specs` must be a list with one spec for each input", notes, fix)
    elif listed is not None and inputs is not None and len(listed) != len(inputs):
        entries = counted(len(listed), "entry", "entries")
        message = f"`in_specs` has {entries} for {counted(len(inputs), 'input')}"
        extra = "; prefetched operands take no spec" if launch.prefetch else ""
        yield Report(site, message + extra, notes)
    elif listed and inputs and launch.context.certain:
        for spec, (operand, where) in zip(listed, inputs, strict=True):
            if is_const(spec.value, None) and type(operand) is Array and operand.certain:
                message = "None is not a spec for an array; `pl.BlockSpec()` takes it whole"
                yield Report(spec.site or site, message, [("the array", where)])


def _outputs(launch: Launch) -> Iterator[Report]:
    specs, shapes = launch.value("out_specs"), launch.value("out_shape")
    listed, declared = items_of(specs), items_of(shapes)
    if listed is not None and name_of(shapes) == "jax.ShapeDtypeStruct":
        problem = "is a sequence, but `out_shape` is a single array"
    elif _is_spec(specs) and declared and all(type(item.value) is Record for item in declared):
        problem = f"is a single spec, but `out_shape` is a sequence of {len(declared)}"
    elif listed is not None and declared is not None and len(listed) != len(declared):
        problem = (
            f"has {counted(len(listed), 'entry', 'entries')} for {counted(len(declared), 'output')}"
        )
    else:
        return
    notes = [setting_note(launch, "out_shape", "the outputs"), launch_note(launch)]
    yield Report(launch.site_of("out_specs"), f"`out_specs` {problem}", notes)
