"""On a GPU: memory used while its own thread's operation is running, or left so at the end."""

from collections.abc import Iterator

from ..compat import ops
from ..machine.events import Access, Race
from ..machine.run import Run
from ..protocol import Problem
from .helpers import STRAYING, witnesses
from .helpers.places import at, context, history, line, problem
from .helpers.wording import counter_text, ref_text, who

FOLLOWS_FROM = (*STRAYING, "mgpu-barrier")


def prove(run: Run) -> Iterator[Problem]:
    if run.launch.backend == "tpu":
        return
    yield from (_used_early(run, race) for race in witnesses.races(run, "in flight"))
    left = (each for each in witnesses.left_running(run) if not witnesses.recycling_wait(each))
    firsts = {witnesses.awaited_by(each): each for each in reversed(list(left))}
    yield from (_left_running(run, access) for access in firsts.values())


def _used_early(run: Run, race: Race) -> Problem:
    first, second = race.first, race.second
    does = (
        f"{'reads' if second.kind == 'read' else 'overwrites'} {witnesses.racing_part(run, race)}"
    )
    if second.op.in_pipeline and isinstance(second.op.action, ops.CopyIn):
        does = "refills a block, which has no `delay_release`,"
    task = witnesses.task_text(first)
    if isinstance(first.op.action, ops.Product):
        still = "reading" if first.kind == "read" else "writing"
        ending = f"while {task} may still be {still} it"
    else:
        ending = f"before it waits for {task}"
    message = f"{who(run, second)} {does} {ending}: {witnesses.completion(first)} must come first"
    is_copy_in = isinstance(first.op.action, ops.CopyIn) and first.op.action.barrier is not None
    return problem(
        message,
        witnesses.race_places(run, race),
        "read-in-flight" if is_copy_in else "queue-not-drained",
        timeline=witnesses.race_timeline(run, race),
    )


def _left_running(run: Run, access: Access) -> Problem:
    task, op = access.task, access.op
    places = [*at(op, "the copy starts here"), *context(op)]
    if task is not None and task.signal is not None and task.signal.counter.ref is not None:
        counter = task.signal.counter
        message = (
            f"{who(run, access)} starts a copy on {counter_text(counter)} that is never awaited"
        )
        return problem(
            message,
            places + history(run, task.signal.counter.ref, "also used here"),
            "read-in-flight",
        )
    later = [each for _, time, each in access.actor.drains if time > access.time]
    places[1:1] = line(later[-1], "this leaves it running") if later else []
    if isinstance(op.action, ops.CopyOut):
        what, wait, cause = f"to {ref_text(op.action.target.ref)}", "smem_to_gmem", "exit-in-flight"
    else:
        what, wait, cause = (
            f"into {ref_text(access.buffer.ref)}",
            "gmem_to_smem",
            "queue-not-drained",
        )
    message = (
        f"{who(run, access)} ends while a copy {what} is running: no `wait_{wait}(0)` follows it"
    )
    return problem(message, places, cause)
