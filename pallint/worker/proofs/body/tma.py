"""Copies, barriers and fences in Mosaic GPU.

Threads are walked one after the other. With several, only the totals of a barrier can be judged.
"""

from typing import Any

from .. import places
from . import access, copies
from .buffers import Buffer
from .garbage import Origin
from .ops import Op
from .refs import Handler, check_committed, split_transforms
from .state import Counter, Credit, Flight, State
from .views import View, number


def _predicated(handler: Handler) -> Handler:
    def run(state: State, op: Op, operands: list[Any]) -> list[Any]:
        if not op.params.get("has_user_predicate"):
            return handler(state, op, operands)
        state.use(operands[-1], op, "a condition")
        predicate = number(operands[-1])
        # JAX's versions differ on what a skipped copy does to its barrier.
        if predicate is None or (not predicate and op.name == "copy_gmem_to_smem"):
            with state.in_doubt():
                return handler(state, op, operands)
        if not predicate and op.params.get("commit_group"):
            return _commit_group(state, op, [])
        return handler(state, op, operands) if predicate else []

    return run


def _copy_in(state: State, op: Op, operands: list[Any]) -> list[Any]:
    count = 3 if op.params.get("has_barrier", True) else 2
    trees = ("src_transforms_treedef", "dst_transforms_treedef", "barrier_transforms_treedef")
    transforms, _ = split_transforms(op, operands[count:], *trees)
    source, target, *barriers = (
        access.view_of(state, op, buffer, own)
        for buffer, own in zip(operands[:count], transforms, strict=False)
    )
    is_own = not op.params.get("collective_axes")
    if not is_own:
        source, target = source.unplaced(), target.unplaced()
    if beyond := access.overrun(target, target.box):
        access.report_overrun(state, op, target, f"{state.moment.text} writes {beyond}")
    # The TMA reads zeros beyond the array, which serves for a ragged block but not a missed one.
    beyond = access.overrun(source, source.box) if copies.misses(source) else None
    witness = f"{state.moment.text} reads {beyond}"
    if beyond and op.in_pipeline and not state.kernel.clustered:
        access.report_overrun(state, op, source, witness)
    copies.fill(state, target, None)
    copies.transfer(state, op, *copies.clipped(source, target))
    if beyond and not op.in_pipeline and min(span.start for span in source.box) >= 0:
        copies.fill(
            state,
            target,
            Origin("range", source.buffer.ref, witness, finite=True).passing("load", op),
        )
    for barrier in barriers:
        if held := copies.counter(state, op, barrier, is_own and _is_plain(barrier)):
            _arrive(state, op, barrier.buffer, held, (copies.take_off(state, op, target, True),))
    return []


def _copy_out(state: State, op: Op, operands: list[Any]) -> list[Any]:
    transforms, _ = split_transforms(
        op, operands[2:], "src_transforms_treedef", "dst_transforms_treedef"
    )
    source, target = (
        access.view_of(state, op, *pair) for pair in zip(operands[:2], transforms, strict=True)
    )
    check_committed(state, op, source)
    checked = [source, target] if op.in_pipeline and copies.misses(target) else [source]
    for view in checked:
        if beyond := access.overrun(view, view.box):
            verb = "reads" if view is source else "writes"
            access.report_overrun(state, op, view, f"{state.moment.text} {verb} {beyond}")
    adds = op.params.get("reduction_op") is not None
    copies.transfer(state, op, *copies.clipped(source, target), adds)
    if state.groups is not None and state.certain:
        state.groups[-1] += [
            copies.take_off(state, op, view, view is target) for view in (source, target)
        ]
    return _commit_group(state, op, []) if op.params.get("commit_group", True) else []


def _commit_group(state: State, op: Op, _: list[Any]) -> list[Any]:
    """A group that may exist counts as one, which lets a wait complete the most."""
    if state.groups is not None:
        state.groups.append([])
    return []


def _wait_out(state: State, op: Op, operands: list[Any]) -> list[Any]:
    state.last_gpu_wait = op
    left = op.params["n"] if "n" in op.params else number(operands[0])
    if state.groups is not None:
        # In a loop of unknown length, any number of groups may have followed these.
        done = len(state.groups) - 1 - left if left and state.certain else len(state.groups)
        state.land(flight for group in state.groups[: max(done, 0)] for flight in group)
        state.groups = state.groups[max(done, 0) :] or [[]]
    return []


def _commit_smem(state: State, op: Op, _: list[Any]) -> list[Any]:
    state.last_commit = op
    state.uncommitted.clear()
    return []


def _arrivals_needed(buffer: Buffer) -> int:
    return int(buffer.ref.aval.dtype.num_arrivals)


def _is_plain(barrier: View) -> bool:
    return type(barrier.buffer.ref.aval.dtype).__name__ == "BarrierType"


def _arrive(
    state: State, op: Op, buffer: Buffer, count: Counter, flights: tuple[Flight, ...]
) -> None:
    count.credits.append(Credit(1, op, state.moment.text, flights))
    count.balance += 1
    needed = _arrivals_needed(buffer)
    if not state.is_threaded and len(count.credits) >= 2 * needed:
        message = (
            f"{state.moment.text} completes {count.name} a second time before anything waits on "
            f"it: {len(count.credits)} arrivals, and `num_arrivals` is {needed}"
        )
        copies.report(state, "mgpu-barrier", message, op, buffer)


def _barrier(state: State, op: Op, operands: list[Any]) -> list[Any]:
    buffer = operands[0]
    (transforms,), _ = split_transforms(op, operands[1:], "transforms_treedef")
    view = access.view_of(state, op, buffer, transforms)
    count = copies.counter(state, op, view, _is_plain(view))
    if count and "arrive" in op.name:
        _arrive(state, op, buffer, count, ())
    if "wait" not in op.name:
        return []
    if state.is_threaded:
        # Another thread may have waited for the copies, and be telling this one so.
        state.land(flight for flight in state.flights if not flight.buffer.ref.is_global)
    if count and buffer.tracked:
        count.waits.setdefault(state.thread, []).append(op)
        needed = _arrivals_needed(buffer)
        if not state.is_threaded and len(count.credits) < needed:
            _report_hang(state, op, buffer, count, state.moment.text)
        elif not state.is_threaded:
            state.land(flight for credit in count.credits[:needed] for flight in credit.flights)
            del count.credits[:needed]
    return []


def _report_hang(state: State, op: Op, buffer: Buffer, count: Counter, who: str) -> None:
    needed = _arrivals_needed(buffer)
    message = (
        f"{who} waits on {count.name}, which gets {count.balance % needed} of the {needed} "
        "arrivals that it needs, so it hangs"
    )
    copies.report(state, "mgpu-barrier", message, op, buffer)
    state.hangs = True


def settle(state: State, buffer: Buffer) -> None:
    """Judges a barrier once all its arrivals and waits are known."""
    for count in list(state.counters.get(buffer, {}).values()):
        completions = count.balance // _arrivals_needed(buffer)
        hanging = [(t, waits) for t, waits in count.waits.items() if len(waits) > completions]
        if not buffer.tracked:
            return
        if hanging:
            thread, waits = hanging[0]
            _report_hang(state, waits[completions], buffer, count, f"thread {thread}")
        elif count.credits and not (state.is_threaded and count.waits):
            last = count.credits[-1]
            if last.flights:
                message = f"{last.when} starts a copy on {count.name} that is never awaited"
                copies.report(state, "mgpu-missing-wait", message, last.op, buffer)
            elif not state.is_threaded:
                message = f"{last.when} arrives on {count.name}, and nothing waits for that"
                copies.report(state, "mgpu-barrier", message, last.op, buffer)


def finish_thread(state: State) -> None:
    """SMEM is reused when a program ends, so its copies to GMEM must be over."""
    running = [f for group in state.groups or () for f in group if not f.op.in_pipeline]
    if running and state.is_new(key := ("copy", running[-1].op)):
        message = (
            f"{state.moment.text} ends while a copy to `{running[-1].buffer.ref.name}` is running: "
            "no `wait_smem_to_gmem(0)` follows it"
        )
        blamed = running[-1].op.at("the copy starts here")
        blamed += state.last_gpu_wait.at("this leaves it running") if state.last_gpu_wait else []
        state.problems[key] = places.problem("mgpu-missing-wait", message, blamed)
    state.lose_gpu_order()
    state.groups, state.last_gpu_wait, state.last_commit = [[]], None, None
    state.flights.clear()


HANDLERS: dict[str, Handler] = {
    "async_prefetch": lambda state, op, operands: [],
    "barrier_arrive": _predicated(_barrier),
    "barrier_arrive_and_wait": _barrier,
    "barrier_wait": _barrier,
    "commit_group": _commit_group,
    "commit_smem": _commit_smem,
    "copy_gmem_to_smem": _predicated(_copy_in),
    "copy_smem_to_gmem": _predicated(_copy_out),
    "wait_smem_to_gmem": _wait_out,
}
