"""A barrier is declared or used in a way that cannot work."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import insert_at
from pallint.checks.helpers.layouts import declaration_of
from pallint.checks.helpers.ordering import run_together
from pallint.checks.helpers.semaphores import buffer_of, loaded_by
from pallint.checks.helpers.slots import by_slot
from pallint.checks.helpers.wording import declaration_note
from pallint.checks.report import Report
from pallint.model.graph import Buffer, Call, Launch, Ref
from pallint.model.model import Model
from pallint.model.values import Const, Item, int_of
from pallint.phrases import counted

CALLS = ("plgpu.Barrier",)
_ARRIVALS = ("plgpu.barrier_arrive", "plgpu.copy_gmem_to_smem")
_OPERANDS = {"src", "dst", "barrier"}


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("plgpu.Barrier"):
        count = int_of(call.value("num_arrivals"))
        if count is not None and count < 1 and call.context.certain:
            message = f"`num_arrivals` must be at least 1, and is {count}"
            yield Report(call.site_of("num_arrivals"), message, cause="arrival-count")
    for call in model.calls("plgpu.barrier_wait", "plgpu.tcgen05_mma", *_ARRIVALS):
        if item := call.item("barrier"):
            yield from _operand(call, item)
    for launch in model.launches:
        if launch.complete and launch.launcher == "plgpu.kernel" and launch.lacks("num_threads"):
            for buffer in launch.with_role("semaphore"):
                yield from _arrivals(launch, buffer)


def _operand(call: Call, item: Item) -> Iterator[Report]:
    ref, site = item.value, item.site or call.site
    if (load := loaded_by(item)) and load.ref.buffer.space == "Barrier":
        message = f"`{site.brief}` loads a value where a barrier is needed"
        yield Report(site, message, fix=insert_at(site, call.context), cause="not-one-barrier")
    if type(ref) is not Ref or ref.buffer.space != "Barrier" or not call.context.certain:
        return
    declaration, notes = declaration_of(ref.buffer), [declaration_note(ref.buffer)]
    if ref.shape:
        yield Report(
            site, f"`{site.brief}` is an array of barriers", notes, cause="not-one-barrier"
        )
    elif (
        call.name == "plgpu.tcgen05_mma"
        and declaration
        and not declaration.arguments.keywords.keys() - {"num_arrivals", "num_barriers"}
        and declaration.arguments.exact
    ):
        message = "a barrier for `tcgen05_mma` needs `orders_tensor_core=True`"
        yield Report(site, message, notes, cause="tensor-core")


def _arrivals(launch: Launch, barrier: Buffer) -> Iterator[Report]:
    """Counts along one thread's straight-line use of each barrier."""
    declaration = declaration_of(barrier)
    if (
        declaration is None
        or barrier.space != "Barrier"
        or barrier.escaped
        or barrier.accesses
        or declaration.arguments.positional
        or not declaration.arguments.exact
    ):
        return
    uses: list[tuple[Ref, Call]] = []
    for call in launch.events:
        if type(call) is not Call or call.name == "op.view":
            continue
        if barrier not in map(buffer_of, call.arguments.values):
            continue
        ref = call.value("barrier")
        is_plain = call.arguments.exact and call.arguments.keywords.keys() <= _OPERANDS
        if call.name not in (*_ARRIVALS, "plgpu.barrier_wait") or not is_plain:
            return
        is_in_order = call.context.launch is launch and not call.context.detached
        if type(ref) is not Ref or ref.shape or not is_in_order:
            return
        uses.append((ref, call))
    wanted = int_of(declaration.value("num_arrivals") or Const(1))
    for calls in by_slot(uses) or ():
        if wanted and (report := _count(declaration, wanted, calls)):
            yield report


def _count(declaration: Call, wanted: int, calls: list[Call]) -> Report | None:
    arrivals: list[Call] = []
    for call in calls:
        if not run_together([calls[0], call]) or call.context.traced_guards("when"):
            return None
        if call.name in _ARRIVALS:
            arrivals.append(call)
        elif not arrivals:
            message = "no arrival is pending on this barrier, so this wait never returns"
            notes = [("the barrier", declaration.site)]
            return Report(call.site, message, notes, cause="wait-without-arrival")
        elif len(arrivals) != wanted:
            message = f"the barrier expects {counted(wanted, 'arrival')} and gets {len(arrivals)}"
            notes = [("an arrival", arrival.site) for arrival in arrivals]
            notes.append(("the wait", call.site))
            return Report(declaration.site, message, notes, cause="arrival-count")
        else:
            arrivals.clear()
    return None
