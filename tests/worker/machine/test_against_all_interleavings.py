"""Seeded random protocols: the machine's one run against a search of all their interleavings."""

import functools
import importlib
import itertools
import pkgutil
import random
import re
from collections import Counter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker import machine, proofs
from pallint.worker.proofs import prove
from tests.worker.launches import capture, problems_of
from tests.worker.pairs import ANY, DMA, f32, ones

SEEDS = range(120)
SLOTS = COUNTERS = 2
ORDERING_RULES = {"data-race", "dma-unpaired", "mgpu-barrier", "mgpu-missing-wait"}


class Step(NamedTuple):
    """`owner` holds the slot and the counter. On a GPU that is 0 for all threads."""

    kind: str  # load, store, copy, signal, wait
    owner: int
    slot: int = 0
    counter: tuple = ()


def protocol(seed, on_gpu):
    """Signals and waits come in pairs, at random places; now and then one step is dropped."""
    choose = random.Random(seed)
    actors = [[] for _ in range(choose.choice([2, 2, 3]))]
    remote = set()
    for _ in range(choose.randint(3, 6)):
        one, other = choose.choices(range(len(actors)), k=2)
        kind, slot = (
            choose.choice(["load", "store", "copy", "signal", "signal"]),
            choose.randrange(SLOTS),
        )
        if kind == "copy" and not on_gpu and one != other:
            # The machine takes a second copy to a peer not to overtake the first.
            other = one if (one, other) in remote else other
            remote.add((one, other))
        owner = 0 if on_gpu else other
        counter = (owner, on_gpu or kind == "copy", choose.randrange(COUNTERS))
        if kind in ("load", "store"):
            actors[one].append(Step(kind, 0 if on_gpu else one, slot))
        else:
            actors[one].append(Step(kind, owner, slot, counter))
            late = choose.randint(max(len(actors[other]) - 1, 0), len(actors[other]))
            actors[other].insert(
                late if one != other else len(actors[other]), Step("wait", owner, 0, counter)
            )
            if choose.random() < 0.5:
                actors[other].append(Step(choose.choice(["load", "store"]), owner, slot))
    if choose.random() < 0.2 and (victim := choose.choice(actors)):
        victim.pop(choose.randrange(len(victim)))
    return actors


def search(actors, on_gpu):
    """A state is each actor's next step, and the copies that have started but not ended."""
    start = ((0,) * len(actors), frozenset())
    seen, pending, found = {start}, [start], set()
    while pending:
        places, flying = pending.pop()
        done = [
            (a, at, s) for a, steps in enumerate(actors) for at, s in enumerate(steps[: places[a]])
        ]
        given = Counter(
            s.counter for a, at, s in done if s.kind != "wait" and (a, at) not in flying
        )
        taken = Counter((a, s.counter) for a, _, s in done if s.kind == "wait")
        coming = [(a, s[places[a]]) for a, s in enumerate(actors) if places[a] < len(s)]
        active = [actors[a][at] for a, at in flying] + [step for _, step in coming]
        touches = [step for step in active if step.kind in ("load", "store", "copy")]
        for one, other in itertools.combinations(touches, 2):
            if one[1:3] == other[1:3] and (one.kind, other.kind) != ("load", "load"):
                found.add("wrong")
        following = [(places, flying - {copy}) for copy in flying]
        for actor, step in coming:
            ahead = given[step.counter] - taken[actor, step.counter]
            if step.kind == "wait" and ahead > 1 and on_gpu:
                found.add("wrong")  # a barrier has completed twice
            if step.kind != "wait" or ahead > 0:
                started = {(actor, places[actor])} if step.kind == "copy" else set()
                moved = (*places[:actor], places[actor] + 1, *places[actor + 1 :])
                following.append((moved, flying | started))
        if coming and not following:
            return "hangs"
        is_left_over = any(n > taken[c[0], c] for c, n in given.items() if c) and not on_gpu
        if not coming and (flying or is_left_over):
            found.add("wrong")
        pending += set(following) - seen
        seen.update(following)
    return "wrong" if found else "right"


def on_devices(actors):
    def kernel(x_hbm, y_ref, slots, signals, copies, sent):
        def play(device, steps):
            for at, (kind, owner, slot, counter) in enumerate(steps):
                semaphore = counter and (copies if counter[1] else signals).at[counter[2]]
                ends = x_hbm.at[at], slots.at[slot]
                if kind == "load":
                    y_ref[...] = slots[slot]
                elif kind == "store":
                    slots[slot] = jnp.full((8, 128), 100.0 * device + at)
                elif kind == "signal":
                    pl.semaphore_signal(semaphore, device_id=(owner,))
                elif kind == "copy" and owner != device:
                    pltpu.async_remote_copy(*ends, sent, semaphore, (owner,)).wait_send()
                elif kind == "copy":
                    pltpu.async_copy(*ends, semaphore)
                elif counter[1]:
                    pltpu.make_async_copy(*ends, semaphore).wait()
                else:
                    pl.semaphore_wait(semaphore)

        for device, steps in enumerate(actors):
            pl.when(lax.axis_index("x") == device)(lambda d=device, s=steps: play(d, s))

    scratch = [
        pltpu.VMEM((SLOTS, 8, 128), jnp.float32),
        pltpu.SemaphoreType.REGULAR((COUNTERS,)),
        DMA((COUNTERS,)),
        DMA,
    ]
    call = pl.pallas_call(kernel, f32(8, 128), in_specs=[ANY], scratch_shapes=scratch)
    device = jax.sharding.get_abstract_mesh().abstract_device
    mesh = jax.sharding.AbstractMesh((len(actors),), ("x",), abstract_device=device)
    with jax.sharding.use_abstract_mesh(mesh):
        spread = jax.shard_map(
            call, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False
        )
        return spread(ones(32, 8, 128))


def on_threads(actors):
    def kernel(x_ref, y_ref, slots, barriers):
        def play(thread, steps):
            for at, (kind, _, slot, counter) in enumerate(steps):
                if kind == "load":
                    y_ref[thread] = slots[slot]
                elif kind == "store":
                    slots[slot] = jnp.full(128, 100.0 * thread + at)
                elif kind == "copy":
                    plgpu.copy_gmem_to_smem(
                        x_ref.at[thread, at], slots.at[slot], barriers.at[counter[2]]
                    )
                else:
                    (plgpu.barrier_wait if kind == "wait" else plgpu.barrier_arrive)(
                        barriers.at[counter[2]]
                    )
                plgpu.commit_smem()

        for thread, steps in enumerate(actors):
            pl.when(lax.axis_index("thread") == thread)(lambda t=thread, s=steps: play(t, s))

    scratch = [plgpu.SMEM((SLOTS, 128), jnp.float32), plgpu.Barrier(num_barriers=COUNTERS)]
    threads = {"num_threads": len(actors), "thread_name": "thread"}
    return plgpu.kernel(kernel, out_type=f32(3, 128), scratch_types=scratch, **threads)(
        ones(3, 32, 128)
    )


def verdict_of(problems):
    is_wrong = any(each.rule in ORDERING_RULES for each in problems)
    return "hangs" if any(each.hangs for each in problems) else "wrong" if is_wrong else "right"


@functools.cache
def launches(target):
    """Each seed's launch, with the verdict of the search."""
    on_gpu = target != "tpu"
    launch = on_threads if on_gpu else on_devices
    return [
        (*capture(functools.partial(launch, actors), target=target), search(actors, on_gpu))
        for actors in (protocol(seed, on_gpu) for seed in SEEDS)
    ]


@pytest.mark.parametrize("target", ["tpu", "mosaic-gpu"])
def test_the_verdict_is_that_of_all_interleavings(target):
    for seed, (launch, verdict) in enumerate(launches(target)):
        problems = prove(launch)
        assert not {"internal-error", "partial-check"} & {each.rule for each in problems}, seed
        assert verdict_of(problems) == verdict, (seed, problems)
    verdicts = Counter(verdict for _, verdict in launches(target))
    assert min(verdicts[each] for each in ("hangs", "wrong", "right")) >= 5, verdicts


CAPS = [
    (module, name)
    for package in (machine, proofs)
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    for module in [importlib.import_module(found.name)]
    for name in vars(module)
    if re.fullmatch(r"_?(MOST|FEW|LARGEST)_\w+", name)
]


@pytest.mark.parametrize("target", ["tpu", "mosaic-gpu"])
def test_a_cap_of_one_gives_the_same_verdict_or_a_note(target, monkeypatch):
    assert len(CAPS) > 10
    for (module, name), (seed, (launch, verdict)) in itertools.product(
        CAPS, list(enumerate(launches(target)))[::3]
    ):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, 1)
            problems = prove(launch)
        rules, found = {each.rule for each in problems}, verdict_of(problems)
        is_excused = "partial-check" in rules and found == "right"
        assert "internal-error" not in rules, (name, seed, problems)
        assert found == verdict or is_excused, (name, seed, problems)


def test_a_write_races_with_the_first_of_many_copies_out_of_a_buffer():
    def program(awaited):
        def kernel(y_hbm, tile, sems):
            tile[...] = jnp.zeros_like(tile)
            copies = [pltpu.async_copy(tile, y_hbm.at[n], sems.at[n]) for n in range(40)]
            for each in copies[-awaited:]:
                each.wait()
            tile[...] = jnp.ones_like(tile)
            for each in copies[:-awaited]:
                each.wait()

        scratch = [pltpu.VMEM((8, 128), jnp.float32), DMA((40,))]
        return pl.pallas_call(kernel, f32(40, 8, 128), out_specs=ANY, scratch_shapes=scratch)

    assert [verdict_of(problems_of(program(n))) for n in (39, 40)] == ["wrong", "right"]
