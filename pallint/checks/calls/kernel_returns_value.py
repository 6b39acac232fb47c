"""A kernel returns a value."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.findings import Edit, Fix, Span
from pallint.model.choices import alternatives, is_none
from pallint.model.graph import Array, Launch
from pallint.model.model import Model
from pallint.model.values import Value
from pallint.source.site import Site

_DROPPING = ("plgpu.kernel", "pltpu.emit_pipeline")


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        kernel = launch.kernel
        if kernel is None or launch.launcher == "pl.core_map":
            continue
        if launch.is_pipeline and not _stores_nothing(launch):
            continue
        for value, site in launch.returns:
            if site and any(is_none(option) is False for option, _ in alternatives(value)):
                fate = "drops" if launch.launcher in _DROPPING else "rejects"
                message = f"the kernel returns `{site.brief}`, which `{launch.launcher}` {fate}"
                yield Report(site, message, [launch_note(launch)], _fix(launch, value, site))


def _stores_nothing(pipeline: Launch) -> bool:
    """Whether a TPU pipeline's body leaves an output alone, so that its result is meant for it."""
    outputs = pipeline.with_role("output") if pipeline.launcher in _DROPPING else []
    return pipeline.complete and any(not (one.escaped or one.accesses) for one in outputs)


def _fix(launch: Launch, value: Value, site: Site) -> Fix | None:
    outputs, statement = launch.with_role("output"), site.parent
    if len(outputs) != 1 or outputs[0].parameter is None or type(value) is not Array:
        return None
    if statement is None or type(statement.node) is not cst.Return or len(launch.returns) != 1:
        return None
    if any(access.writes for access in outputs[0].accesses):
        return None
    keyword = Span(statement.span.start, site.outer_span.start)
    return unsafe(f"Store it in `{outputs[0].name}`", Edit(keyword, f"{outputs[0].name}[...] = "))
