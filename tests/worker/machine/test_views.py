"""A view selects the elements that NumPy's reshapes and slices do."""

import math
import random

import numpy as np
import pytest

from pallint.worker.machine.views import Stretch, View


def factors(choose, primes):
    sizes = [1] * choose.randint(1, 4)
    for prime in primes:
        sizes[choose.randrange(len(sizes))] *= prime
    return tuple(sizes)


def selected(view, shape):
    box, mask, _ = view.reach()
    chosen = np.arange(math.prod(shape)).reshape(shape)[np.ix_(*box)]
    return set(chosen[np.broadcast_to(True if mask is None else mask, chosen.shape)].tolist())


@pytest.mark.parametrize("seed", range(4))
def test_a_part_of_a_reshaped_ref(seed):
    choose = random.Random(seed)
    for _ in range(100):
        old, between, new = (factors(choose, (2, 2, 2, 3, 3, 5)) for _ in range(3))
        starts = [choose.randrange(size) for size in new]
        parts = [
            choose.choice([start, Stretch(start, choose.randint(1, size - start), 1)])
            for start, size in zip(starts, new, strict=True)
        ]
        index = tuple(p if isinstance(p, int) else slice(p.start, p.start + p.size) for p in parts)
        expected = set(np.ravel(np.arange(360).reshape(new)[index]).tolist())
        whole = View.whole(old, [False] * len(old), 32)
        for view in (whole, whole.reshaped(between)):
            assert selected(view.reshaped(new).indexed(parts), old) == expected
            assert selected(view.part_of_reshaped(new, parts), old) == expected


def test_a_few_rows_of_a_huge_cache_are_placed():
    cache = View.whole((2**16, 256, 128), [False] * 3, 16)
    rows = cache.part_of_reshaped((2**24, 128), [Stretch(2**23 + 3, 5, 1), Stretch(0, 128, 1)])
    assert rows.reach().box == (range(2**15, 2**15 + 1), range(3, 8), range(128))
    beyond = cache.part_of_reshaped((2**24, 128), [Stretch(2**24 - 1, 2, 1), Stretch(0, 128, 1)])
    assert beyond.beyond == ((range(2**24 - 1, 2**24 + 1), range(128)), (2**24, 128))


@pytest.mark.parametrize("seed", range(4))
def test_rows_of_a_ref_that_is_bitcast_again_and_again(seed):
    """Whatever the type, row `r` holds the bits from `r * bits` on of each column."""
    choose = random.Random(seed)
    for _ in range(50):
        own = choose.choice([8, 16, 32])
        view, start = View.whole((2, 64, 4), [False] * 3, own), 0
        for _ in range(3):
            view = view.bitcast(choose.choice([8, 16, 32]))
            rows = view.shape[1] // 2
            first = choose.choice([0, rows])
            view = view.indexed([Stretch(0, 2, 1), Stretch(first, rows, 1), Stretch(0, 4, 1)])
            start += first * view.bits
        expected = np.arange(512).reshape(2, 64, 4)[:, start // own : start // own + 8]
        assert not view.unplaced
        assert selected(view, (2, 64, 4)) == set(expected.ravel().tolist())
