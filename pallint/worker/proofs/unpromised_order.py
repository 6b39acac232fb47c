"""A kernel that is right only if the chip keeps an order that nothing promises."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ..compat import ops
from ..machine import promises
from ..machine.actors import Assumption
from ..machine.events import Race
from ..machine.run import Run
from ..protocol import Problem
from .helpers import STRAYING, races, waits
from .helpers.places import Places, at, context, declaration, line, problem
from .helpers.wording import counter_text, ref_text, who

FOLLOWS_FROM = (*STRAYING, "dma-unpaired", "mgpu-barrier")

# What goes on from "`x` is read", what is missing before that, and why the order is in doubt.
_DOUBTS: dict[Assumption, tuple[str, str, str]] = {
    "wgmma": (
        "with no `wgmma_wait` since the `wgmma` that uses it",
        "calls `plgpu.wgmma_wait`",
        "JAX's reference says that each `wgmma` waits for those before it, but the generated code "
        "has no such wait",
    ),
    "partial-signal": (
        "after a wait on {counter} that another copy's bytes count towards",
        "waits on a semaphore that only this copy signals",
        "nothing promises that a copy signals only when all of it has landed",
    ),
    "remote-copies": (
        "after a wait on {counter} that a later remote copy may end by overtaking",
        "waits on a semaphore that only this copy signals",
        "JAX's guide to distributed kernels gives each copy a semaphore of its own",
    ),
    "sparse-core": (
        "after a wait on {counter} that a later copy may end by overtaking",
        "waits on a semaphore that only this copy signals",
        "nothing promises that a SparseCore's copies end in order",
    ),
    "unfenced-release": (
        "after it was loaded and released with no `commit_smem()`",
        "calls `plgpu.commit_smem()`",
        "JAX's reference asks for one: a barrier does not order a load with an asynchronous write",
    ),
    "tensor-core": (
        "while the tensor core's earlier product may still use it",
        "waits on a barrier that the product commits to",
        "the PTX manual keeps a product in order only with later ones into the same accumulator",
    ),
    "tmem-load": (
        "after a load from it, with no `wait_load_tmem()` between them",
        "calls `plgpu.wait_load_tmem()`",
        "JAX's reference asks for that wait even though the value has been used",
    ),
    "relaxed-barrier": (
        "after another thread has used it, with no `orders_tensor_core` barrier between them",
        "arrives on a barrier with `orders_tensor_core=True`",
        "by JAX's reference, an operation on TMEM may move across any other barrier",
    ),
    "one-lane": (
        "after one lane has released it, while the others may still use it",
        "waits for all its lanes",
        "under `unsafe_no_auto_barriers`, nothing makes the lane that arrives wait for the others",
    ),
}
_RELEASES = ("unfenced-release", "one-lane")  # the remedy goes before the arrival


def prove(run: Run) -> Iterator[Problem]:
    yield from _near_races(run)
    yield from islice(_idle_warps(run), 1)
    yield from islice(_early_exits(run), 1)


def _idle_warps(run: Run) -> Iterator[Problem]:
    for wait, by in waits.phase_overruns(run):
        if wait.is_idle:
            yield problem(
                f"a warp that only waits on {counter_text(wait.counter)} can miss a completion "
                "and hang",
                [*at(wait.op, ""), *context(wait.op), *line(by.op, "this arrives")],
                "idle-warp",
                label=f"{who(run, wait)} does nothing else",
                notes=("JAX's reference forbids two completions without a wait between them",),
            )


def _early_exits(run: Run) -> Iterator[Problem]:
    left = {access: waits.recycling_wait(access) for access in waits.left_running(run)}
    # Another rule reports these as errors.
    unawaited = {access.op.location for access, wait in left.items() if not wait}
    for access, wait in left.items():
        if wait and access.op.location not in unawaited:
            yield problem(
                f"the kernel ends while a copy still reads {ref_text(access.buffer.ref)}",
                [*at(access.op, ""), *line(wait, "this leaves it running")],
                "exit",
                label=f"{who(run, access)} starts it",
                notes=(
                    "nothing promises that SMEM outlives its block; JAX's interpreter rejects this",
                ),
            )


def _near_races(run: Run) -> Iterator[Problem]:
    for race in races.races(run, "unpromised"):
        first, second = race.first, race.second
        assert race.assumption is not None
        signal = first.task and first.task.signal
        doubt, missing, reason = _DOUBTS[race.assumption]
        message = (
            f"{races.subject(race)} {doubt.format(counter=signal and counter_text(signal.counter))}"
        )
        release = promises.release_of(first, second)
        is_hasty = race.assumption in _RELEASES and release and not release.op.is_internal
        culprit = (
            line(release.op, f"{who(run, release)} releases it") if release and is_hasty else []
        )
        actor = second.actor if signal else first.actor
        found = races.told(run, race, message, race.assumption, [(actor, missing)], None, culprit)
        ends, rest = found.places[: len(culprit) + 2], found.places[len(culprit) + 2 :]
        yield replace(found, places=(*ends, *_ordering_places(run, race), *rest), notes=(reason,))


def _ordering_places(run: Run, race: Race) -> Places:
    """Returns the signals and waits that seem to order the two accesses."""
    first, second = race.first, race.second
    if race.assumption == "relaxed-barrier":
        release = promises.release_of(first, second)
        ref = release and release.counter.ref
        return [
            *(declaration(run, ref) if ref else []),
            *(at(release.op, "it is released here") if release else []),
        ]
    if not (first.task and first.task.signal and isinstance(first.op.action, ops.Dma)):
        return []
    others = dict.fromkeys(each.op for each in first.task.signal.counter.signals)
    return [
        *races.copy_sources(*others),
        *(place for op in others for place in line(op, "this signals the same semaphore")),
    ]
