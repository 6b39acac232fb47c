"""Seeded long launches, with a mistake early, midway or last: skipping changes no verdict."""

import math
import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from pallint.worker.compat.launches import decode
from pallint.worker.machine import launching, run, tiles
from pallint.worker.proofs import prove_decoded
from tests.worker.launches import capture
from tests.worker.machine import repeating
from tests.worker.machine.repeating import DEPTH, PROGRAMS, STEPS, TILES


@pytest.fixture
def verdicts(monkeypatch):
    """Proves a launch step by step and with a survey, and returns what both have found."""

    def verdict(launch, quick_work):
        monkeypatch.setattr(launching, "QUICK_WORK", quick_work)
        found = prove_decoded(launch, with_harmless=True)
        # Which end of a race comes first depends on the schedule.
        return {(e.rule, e.cause, frozenset(at for _, at in e.places[:2])) for e in found}

    def compare(launch, *tables, must_skip=False):
        launch = replace(launch, values=[[np.array(each, np.int32) for each in tables]])
        plain, surveyed = verdict(launch, math.inf), verdict(launch, 0)
        assert surveyed == plain, tables
        if must_skip:
            few, many = (len(launching.execute(launch, is_stepwise=s).events) for s in (0, 1))
            assert few < 0.9 * many
        return {rule for rule, _, _ in plain}

    return compare


def launch_of(function, *sizes, **options):
    (captured,) = capture(function, *(np.zeros(each, np.int32) for each in sizes), **options)
    return decode(captured)


def plans(choose, seed, mistakes, steps):
    """Over three seeds, each mistake comes at an early step, a middle one and one of the last."""
    places = (0, 4), (steps // 3, 2 * steps // 3), (steps - 3, steps)
    for number in range(1, len(mistakes) + 1):
        yield number, choose.randrange(*places[(number + seed) % 3])


@pytest.mark.parametrize("seed", range(4))
def test_a_ring_of_slots(verdicts, seed):
    choose, parts = random.Random(seed), 1 + seed // 3
    options = {"slots": 4 if seed == 1 else 2, "as_grid": seed % 2, "in_place": seed == 2}
    kernel = partial(repeating.copying, parts=parts, **options)
    launch = launch_of(kernel, 2, STEPS, chip="v5p" if parts > 1 else "v5e")
    pages = choose.sample(range(STEPS), STEPS)
    assert not verdicts(launch, (0, 0), pages, must_skip=True)
    found = [
        verdicts(launch, plan, pages) for plan in plans(choose, seed, repeating.COPYING, STEPS)
    ]
    assert sum(map(bool, found)) >= len(found) / 2


@pytest.mark.parametrize("seed", range(3))
def test_warpgroups_in_several_programs(verdicts, seed):
    choose, steps = random.Random(seed), PROGRAMS * TILES * DEPTH
    kernel = partial(repeating.specialised, slots=2 + seed % 2, consumers=1 + (seed == 0))
    launch = launch_of(kernel, 2, target="mosaic-gpu")
    assert not verdicts(launch, (0, 0), must_skip=True)
    found = [verdicts(launch, plan) for plan in plans(choose, seed, repeating.SPECIALISED, steps)]
    assert sum(map(bool, found)) >= len(found) / 2


@pytest.mark.parametrize("seed", range(3))
def test_programs_that_differ_in_their_lengths(verdicts, seed):
    choose, each = random.Random(seed), 1 + seed % 2
    launch = launch_of(partial(repeating.causal, slots=2, tiles=each), 3, target="mosaic-gpu")
    assert not verdicts(launch, (0, 0, 0), must_skip=True)
    if each == 1:
        plain = replace(launch, values=[[np.zeros(3, np.int32)]])
        assert len(launching.execute(plain).teams) < repeating.BLOCKS  # of twice as many threads
    for plan in plans(choose, seed, repeating.CAUSAL, repeating.BLOCKS):
        assert verdicts(launch, (*plan, repeating.BLOCKS))


@pytest.mark.parametrize("seed", range(3))
def test_one_wrong_tile_among_those_of_persistent_programs(verdicts, monkeypatch, seed):
    kernel = partial(repeating.causal, slots=2, tiles=16, blocks=64)
    choose, launch = random.Random(seed), launch_of(kernel, 3, target="mosaic-gpu")
    for mistake, tile in plans(choose, seed, repeating.CAUSAL, 60):
        assert verdicts(launch, (mistake, tile + 4, tile + 4))
    if seed == 0:
        assert not verdicts(launch, (0, 0, 0))
        right = replace(launch, values=[[np.zeros(3, np.int32)]])
        fewer = len(launching.execute(right).events)
        monkeypatch.setattr(tiles, "_LAST", 16)
        assert fewer < 0.9 * len(launching.execute(right).events)


@pytest.mark.parametrize("seed", range(3))
def test_a_ring_of_devices(verdicts, seed):
    choose, launch = random.Random(seed), launch_of(partial(repeating.ring, devices=3), 2)
    assert not verdicts(launch, (0, 0), must_skip=True)
    found = [verdicts(launch, plan) for plan in plans(choose, seed, repeating.RING, STEPS)]
    assert sum(map(bool, found)) >= len(found) / 2


@pytest.mark.parametrize("seed", range(12))
def test_a_pipeline(verdicts, seed):
    choose = random.Random(seed)
    grid = choose.randint(7, 12), choose.randint(8, 16)
    rows, columns = [(0, 0), (0, 0), (-3, 0), (8, 0), (0, 128), (0, 50), (0, -50), (-8, 0)][
        seed % 8
    ]
    shape, resets_at = (
        (grid[0] * 8 + rows, grid[1] * 128 + columns),
        seed // 8 * choose.randrange(8),
    )
    launch = launch_of(partial(repeating.pipelined, grid=grid, shape=shape, resets_at=resets_at))
    found = verdicts(launch, must_skip=seed < 2)
    assert bool(found) == (seed > 2 and (seed < 8 or resets_at > 0 or rows > 0))


def test_asking_for_it_lifts_the_budget_that_the_note_names(monkeypatch):
    monkeypatch.setattr(run, "MOST_WORK", 500)
    launch = launch_of(partial(repeating.pipelined, grid=(4, 4), shape=(32, 512), resets_at=0))
    (note,) = prove_decoded(launch)
    assert "`--prove-all`" in note.message
    assert not prove_decoded(replace(launch, proves_all=True))
