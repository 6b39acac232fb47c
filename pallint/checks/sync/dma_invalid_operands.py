"""A DMA is given ends that it cannot copy between."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import insert_at
from pallint.checks.helpers.indexing import is_traced
from pallint.checks.helpers.semaphores import (
    LOCAL_COPIES,
    REMOTE_COPIES,
    buffer_of,
    loaded_by,
    unequal_ends,
)
from pallint.checks.helpers.wording import declaration_note, launch_note
from pallint.checks.report import Report
from pallint.model.graph import Call, Ref, name_of
from pallint.model.model import Model
from pallint.model.values import Slice, int_of

CALLS = (*LOCAL_COPIES, *REMOTE_COPIES, "pltpu.sync_copy")


def check(model: Model) -> Iterator[Report]:
    for call in model.calls(*CALLS):
        launch = call.context.launch
        for item in filter(None, map(call.item, (0, 1))):
            value, site = item.value, item.site or call.site
            if is_traced(value) and (load := loaded_by(item)):
                fix = insert_at(load.site, call.context, is_guess=True)
                yield Report(
                    site,
                    f"`{site.brief}` is a loaded value; a DMA copies between refs",
                    fix=fix,
                    help="Pass the ref, or a view made with `.at[...]`.",
                )
            elif type(value) is Ref and launch and launch.on_tensor_core and _is_strided(value):
                yield Report(site, "a DMA cannot copy a slice with a step", [launch_note(launch)])
        if (
            launch
            and not launch.sparse_core
            and _moves_data(model, call)
            and (problem := unequal_ends(call))
        ):
            ends = [buffer for at in (0, 1) if (buffer := buffer_of(call.value(at)))]
            yield Report(call.site, problem, list(map(declaration_note, ends)))
    for wait in model.calls("copy().wait_send"):
        if name_of(wait.value(0)) in LOCAL_COPIES:
            yield Report(wait.site, "a local copy has no `wait_send`", help="Call `wait`.")


def _is_strided(ref: Ref) -> bool:
    return any(
        type(value) is Slice and (int_of(value.step) or 1) > 1 for value, _ in ref.index or ()
    )


def _moves_data(model: Model, copy: Call) -> bool:
    """A descriptor that is only waited on need not have matching ends."""
    starts = [start.value(0) for start in model.calls("copy().start")]
    return ".make_" not in copy.name or copy.result in starts
