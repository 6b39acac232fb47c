"""A kernel that is right only if the chip keeps an order that nothing promises."""

from collections.abc import Iterator
from itertools import islice

from ..compat import ops
from ..machine import promises
from ..machine.actors import Assumption
from ..machine.events import Race
from ..machine.run import Run
from ..protocol import Named, Problem
from .helpers import STRAYING, witnesses
from .helpers.places import Places, at, context, declaration, line, problem
from .helpers.wording import counter_text, ref_text, who

FOLLOWS_FROM = (*STRAYING, "dma-unpaired", "mgpu-barrier")

# Each goes on from "X writes Y", and may name the `task` or the `counter` of the first access.
_DOUBTS: dict[Assumption, str] = {
    "wgmma": "with no `wgmma_wait` since the `wgmma` that uses it: JAX's reference says that each "
    "`wgmma` waits for those before it, but the generated code has no such wait",
    "partial-signal": "after a wait on {counter} that another copy's bytes count towards: nothing "
    "promises that {task} signals only when all of it has landed",
    "remote-copies": "after a wait on {counter}, which a later remote copy may end if it overtakes "
    "{task}: JAX's guide to distributed kernels gives each copy a semaphore of its own",
    "sparse-core": "after a wait on {counter}, which a later copy may end if it overtakes {task}: "
    "nothing promises that a SparseCore's copies end in order",
    "unfenced-release": "after {other} has loaded it, with no `commit_smem()` between them: JAX's "
    "reference asks for one, since a barrier does not order a load with an asynchronous write",
    "tensor-core": "while the tensor core's earlier product may still use it: the PTX manual keeps "
    "a product in order only with later products into the same accumulator",
    "tmem-load": "after {other} has loaded it, with no `wait_load_tmem()` between them: JAX's "
    "reference asks for that wait even though the value has been used",
    "relaxed-barrier": "after {other} has used it, but no barrier with `orders_tensor_core=True` "
    "lies between them: by JAX's reference, an operation on TMEM may move across any other",
    "one-lane": "after {other} has used it and arrived on a cluster barrier: one lane arrives for "
    "all, and under `unsafe_no_auto_barriers` nothing makes it wait for the others",
}
_RELEASES = ("unfenced-release", "one-lane")  # the remedy goes before the arrival


def prove(run: Run) -> Iterator[Problem]:
    yield from _near_races(run)
    yield from islice(_idle_warps(run), 1)
    yield from islice(_early_exits(run), 1)


def _idle_warps(run: Run) -> Iterator[Problem]:
    for wait, by in witnesses.phase_overruns(run):
        if wait.is_idle:
            message = (
                f"{who(run, wait)} only waits on {counter_text(wait.counter)}, so nothing keeps "
                "that from completing twice first, and the warp from hanging: JAX's reference "
                "forbids two completions without a wait between them"
            )
            places = [*at(wait.op, "this may miss a completion"), *context(wait.op)]
            yield problem(message, [*places, *line(by.op, "this arrives")], "idle-warp")


def _early_exits(run: Run) -> Iterator[Problem]:
    for access in witnesses.left_running(run):
        if wait := witnesses.recycling_wait(access):
            message = (
                f"{who(run, access)} ends while a copy still reads {ref_text(access.buffer.ref)}: "
                "nothing promises that SMEM outlives its block, and JAX's interpreter rejects this"
            )
            places = [*at(access.op, "the copy starts here"), *line(wait, "this leaves it running")]
            yield problem(message, places, "exit")


def _near_races(run: Run) -> Iterator[Problem]:
    for race in witnesses.races(run, "unpromised"):
        first, second = race.first, race.second
        assert race.assumption is not None
        signal = first.task and first.task.signal
        doubt = _DOUBTS[race.assumption].format(
            task=witnesses.task_text(first),
            counter=signal and counter_text(signal.counter),
            other="it" if first.actor is second.actor else who(run, first),
        )
        does = f"{who(run, second)} {witnesses.verb(second)} {witnesses.racing_part(run, race)}"
        release = promises.release_of(first, second)
        is_hasty = race.assumption in _RELEASES and release and not release.op.is_internal
        places = [
            *(line(release.op, "this releases it") if release and is_hasty else []),
            *witnesses.access_places(second, f"this {witnesses.verb(second)} it")[:1],
            *at(first.op, f"this {witnesses.verb(first)} it"),
            *_ordering_places(run, race),
            *witnesses.access_places(second, "here")[1:],
        ]
        timeline = witnesses.race_timeline(run, race)
        yield problem(f"{does} {doubt}", places, race.assumption, timeline=timeline)


def _ordering_places(run: Run, race: Race) -> Places:
    """Returns the signals and waits that seem to order the two accesses."""
    first, second = race.first, race.second
    if race.assumption == "relaxed-barrier":
        release = promises.release_of(first, second)
        ref = release and release.counter.ref
        return [
            *(at(release.op, "it is released here") if release else []),
            *(declaration(run, ref) if ref else []),
        ]
    if not (first.task and first.task.signal and isinstance(first.op.action, ops.Dma)):
        return []
    counter = first.task.signal.counter
    waits = (w for w in counter.waits if first.task.seen.get(w.actor) == w.time)
    others = dict.fromkeys(each.op for each in counter.signals)
    return [
        *(place for wait in waits for place in line(wait.op, "this wait is meant for it")),
        *(place for op in others for place in line(op, "this signals the same semaphore")),
        *(("the ref is chosen here", Named(frame)) for op in others for frame in op.frames[:1]),
    ]
