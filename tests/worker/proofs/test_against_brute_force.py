"""Seeded random launches: the proofs against a plain walk, and against JAX's interpreter."""

import itertools
import random

import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.machine import sameness
from pallint.worker.machine.cells import Cells
from tests.judge.simulating import simulate
from tests.worker.launches import problems_of
from tests.worker.pairs import f32, ones


class Launch:
    """Fills each block of an output, with a random grid, block shape and index map."""

    def __init__(self, seed, parallel=True):
        choose = random.Random(seed)
        self.grid = tuple(choose.randint(1, 4) for _ in range(choose.randint(1, 3)))
        self.block = (choose.choice([1, 2, 8]), choose.choice([2, 3, 128]))
        self.parallel = [parallel and choose.random() < 0.25 for _ in self.grid]
        self.terms = [
            (choose.randrange(9), *choose.choices(range(len(self.grid)), k=2)) for _ in self.block
        ]
        reached = np.max([self.index(*point) for point in self.points()], axis=0) + 1
        counts = [max(int(count) + choose.choice([0] * 8 + [-1, 1]), 1) for count in reached]
        self.shape = tuple(
            n * size - choose.randrange(size) for n, size in zip(counts, self.block, strict=True)
        )

    def points(self):
        return itertools.product(*map(range, self.grid))

    def index(self, *ids):
        def term(kind, a, b):
            i, j, n = ids[a], ids[b], self.grid[a]
            return [i, i, i, n - 1 - i, i // 2, (i + j) % n, i * self.grid[b] + j, i - 1, 0 * i][
                kind
            ]

        return tuple(term(*each) for each in self.terms)

    def __call__(self):
        def kernel(y_ref):
            y_ref[...] = ones(*self.block)

        kinds = ["parallel" if parallel else "arbitrary" for parallel in self.parallel]
        return pl.pallas_call(
            kernel,
            f32(*self.shape),
            grid=self.grid,
            out_specs=pl.BlockSpec(self.block, self.index),
            compiler_params=pltpu.CompilerParams(dimension_semantics=kinds),
        )()

    def walked(self):
        written, owners, found, last = np.zeros(self.shape, bool), {}, set(), None
        for point in self.points():
            index = self.index(*point)
            starts = np.multiply(index, self.block)
            if (starts < 0).any() or (starts >= self.shape).any():
                return {"outside"}
            written[tuple(map(slice, starts, starts + self.block))] = True
            program = tuple(itertools.compress(point, self.parallel))
            if index in owners and (index != last or owners[index] != program):
                found.add("overlap")
            owners[index], last = program, index
        return found | (set() if written.all() else {"hole"})

    def proved(self):
        def verdict(problem):
            if problem.rule == "output-block-revisited":
                return "overlap"
            assert problem.rule == "grid-coverage"
            return "outside" if problem.label.startswith("grid step") else "hole"

        return set(map(verdict, problems_of(self)))


def test_grid_verdicts_agree_with_a_walk():
    seen = []
    for launch in map(Launch, range(120)):
        seen.append(launch.walked())
        assert launch.proved() == seen[-1], vars(launch)
    for verdict in (set(), {"outside"}, {"hole"}, {"overlap"}, {"hole", "overlap"}):
        assert seen.count(verdict) >= 5


def test_grid_verdicts_agree_with_the_tpu_interpreter():
    launches = [Launch(seed, parallel=False) for seed in range(60)]
    kinds = {}
    for launch in launches:
        # The interpreter counts a negative block index from the end, which the chip does not.
        if min(min(launch.index(*point)) for point in launch.points()) >= 0:
            kinds.setdefault(frozenset(launch.proved()), []).append(launch)
    for verdict, message in [
        ("outside", "Out-of-bounds"),
        ("overlap", "Revisited"),
        ("hole", "differs"),
    ]:
        for launch in kinds[frozenset({verdict})][:2]:
            assert message in simulate(launch, np.ones(launch.shape), "tpu"), vars(launch)
    for launch in kinds[frozenset()][:2]:
        assert simulate(launch, np.ones(launch.shape), "tpu") is None, vars(launch)


class Accumulation:
    """Random guarded resets, additions and stores, on random rows of a scratch buffer."""

    def __init__(self, seed):
        choose = random.Random(seed)
        self.grid = choose.randint(1, 4), choose.randint(1, 6)
        self.steps = [
            (
                action,
                choose.choice([None, None, (0, 0), (1, 0), (1, 0), (1, 1), (1, self.grid[1] - 1)]),
                choose.choice([slice(0, 8)] * 5 + [slice(0, 4), slice(4, 8), slice(2, 6)]),
            )
            for action in ["reset", choose.choice(["reset", "add"]), "add", "store", "store"]
        ]

    def body(self, ids, when, x, y, total):
        def act(action, rows):
            if action == "reset":
                total[rows] = 0 * x[rows]
            elif action == "add":
                total[rows] += x[rows]
            else:
                y[rows] = total[rows]

        for action, guard, rows in self.steps:
            when(guard is None or ids[guard[0]] == guard[1], lambda a=action, r=rows: act(a, r))

    def __call__(self):
        def kernel(x, y, total):
            ids = pl.program_id(0), pl.program_id(1)
            self.body(ids, lambda condition, act: pl.when(condition)(act), x, y, total)

        return pl.pallas_call(
            kernel,
            f32(8 * self.grid[0], 128),
            grid=self.grid,
            in_specs=[pl.BlockSpec((8, 128), lambda i, k: (i, k))],
            out_specs=pl.BlockSpec((8, 128), lambda i, k: (i, 0)),
            scratch_shapes=[pltpu.VMEM((8, 128), np.float32)],
        )(ones(8 * self.grid[0], 128 * self.grid[1]))

    def gives_nan(self):
        y, total = np.full((self.grid[0], 8), np.nan), np.full(8, np.nan)
        for ids in itertools.product(*map(range, self.grid)):
            self.body(ids, lambda condition, act: condition and act(), np.ones(8), y[ids[0]], total)
        return np.isnan(y).any()


@pytest.mark.parametrize("few_steps", [sameness._FEW_STEPS, 0], ids=["all steps", "one of a kind"])
def test_garbage_verdicts_agree_with_a_run_on_nan(few_steps, monkeypatch):
    monkeypatch.setattr(sameness, "_FEW_STEPS", few_steps)
    seen = []
    for launch in map(Accumulation, range(60)):
        rules = {problem.rule for problem in problems_of(launch)}
        seen.append(launch.gives_nan())
        assert bool(rules & {"read-before-init", "output-never-written"}) == seen[-1], vars(launch)
    assert 10 < sum(seen) < 50


def test_cells_hold_what_a_full_array_would():
    choose = np.random.default_rng(0)
    for _ in range(150):
        shape = tuple(map(int, choose.integers(1, 13, choose.integers(0, 4))))
        cells, full = Cells(shape, 1), np.ones(shape, np.int32)
        for _ in range(6):
            boxes = [
                tuple(
                    range(*sorted(choose.choice(n + 1, 2, replace=False)), choose.choice([1, 1, 2]))
                    for n in shape
                )
                for _ in range(2)
            ]
            written, read = (tuple(slice(s.start, s.stop, s.step) for s in box) for box in boxes)
            marks = choose.integers(0, 3, [choose.choice([1, len(span)]) for span in boxes[0]])
            cells.write(boxes[0], np.asarray(marks, np.int32), None, certain=True)
            full[written] = marks
            found = cells.read(boxes[1])
            assert (full[read] == (0 if found is None else found)).all()
