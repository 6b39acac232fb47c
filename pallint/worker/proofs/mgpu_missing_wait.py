"""On a GPU: memory used while its own thread's operation is running, or left so at the end."""

from collections.abc import Iterator

from ..compat import ops
from ..machine.events import Access, Race
from ..machine.run import Run
from ..protocol import Problem
from .helpers import STRAYING, races, waits
from .helpers.places import at, context, history, line, problem
from .helpers.races import completion, noun, subject, task_text, told
from .helpers.wording import counter_text, ref_text, who

FOLLOWS_FROM = (*STRAYING, "mgpu-barrier")


def prove(run: Run) -> Iterator[Problem]:
    if run.launch.backend == "tpu":
        return
    yield from (_used_early(run, race) for race in races.races(run, "in flight"))
    left = (each for each in waits.left_running(run) if not waits.recycling_wait(each))
    firsts = {waits.awaited_by(each): each for each in reversed(list(left))}
    yield from (_left_running(run, access) for access in firsts.values())


def _used_early(run: Run, race: Race) -> Problem:
    first, second = race.first, race.second
    wait, drain = completion(run, first), races.last_drain(race)
    message = f"{subject(race)} before {task_text(first)} is awaited"
    if isinstance(first.op.action, ops.Product):
        still = "reading" if first.kind == "read" else "writing"
        message = f"{subject(race)} while {task_text(first)} may still be {still} it"
    help = f"{'Move the' if races.own_wait(first) else 'Call'} {wait} before the {noun(second)}."
    if second.op.in_pipeline and isinstance(second.op.action, ops.CopyIn):
        left = drain.action.left.constant if drain and isinstance(drain.action, ops.Drain) else None
        message = (
            f"this spec lacks the `delay_release` that keeps its block while {task_text(first)} "
            "reads it"
        )
        help = (
            f"Give this spec `delay_release={left or 1}`, and each other that is read so, with "
            f"`max_concurrent_steps` above that; or end the body with {wait}."
        )
    is_copy_in = isinstance(first.op.action, ops.CopyIn) and first.op.action.barrier is not None
    cause = "read-in-flight" if is_copy_in else "queue-not-drained"
    return told(run, race, message, cause, [(second.actor, f"calls {wait}")], help)


def _left_running(run: Run, access: Access) -> Problem:
    task, op = access.task, access.op
    places, label = [*at(op, "the copy starts here"), *context(op)], f"{who(run, access)} starts it"
    if task is not None and task.signal is not None and (barrier := task.signal.counter.ref):
        name = counter_text(task.signal.counter)
        help = f"Call `plgpu.barrier_wait` on {name} before the copy's data is used."
        if task.signal.counter.waits:
            help = (
                f"Start the copy only if a later step waits for it, or wait on {name} at the end."
            )
        places += history(run, barrier, "also used here")
        message = f"a copy on {name} is never awaited"
        return problem(message, places, "read-in-flight", label=label, help=help)
    later = [each for _, time, each in access.actor.drains if time > access.time]
    places[1:1] = line(later[-1], "this leaves it running") if later else []
    if isinstance(op.action, ops.CopyOut):
        what, wait, cause = f"to {ref_text(op.action.target.ref)}", "smem_to_gmem", "exit-in-flight"
    else:
        what, wait = f"into {ref_text(access.buffer.ref)}", "gmem_to_smem"
        cause = "queue-not-drained"
    help = f"Call `plgpu.wait_{wait}(0)` after the last copy, in the thread that starts it."
    if later and races.is_uncommitted(access):
        help = f"Call {races.COMMIT} after the copy: a wait counts only committed groups."
    message = f"the kernel ends while a copy {what} is still running"
    return problem(message, places, cause, label=label, help=help)
