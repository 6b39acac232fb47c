"""Random chains of transforms select the same bits as JAX's own do on plain arrays."""

import jax.numpy as jnp
import numpy as np
import pytest

from pallint.worker.compat.elements import bits_of
from pallint.worker.data.views import DataBuffer

DTYPES = [jnp.dtype(name) for name in ("uint32", "uint16", "uint8", "uint4")]


def as_bits(array):
    """Each element's bits along a new last axis."""
    return array.astype(np.int64)[..., None] >> np.arange(bits_of(array.dtype)) & 1


def random_step(random, view, places):
    """Applies one transform to a view, and to the number of each of its bits in the buffer."""
    shape = view.shape
    match random.integers(5):
        case 0:
            starts = [int(random.integers(length)) for length in shape]
            strides = [int(random.integers(1, 3)) for _ in shape]
            spans = [range(*each) for each in zip(starts, shape, strides, strict=True)]
            index = [(span.start, len(span), span.step) for span in spans]
            return view.select(index), places[np.ix_(*spans)]
        case 1:
            rows = random.permutation(shape[0])
            return view.select([rows, *((0, n, 1) for n in shape[1:])]), places[rows]
        case 2:
            order = tuple(map(int, random.permutation(len(shape))))
            return view.transposed(order), places.transpose(*order, -1)
        case 3:
            new = (shape[0] * shape[1], *shape[2:]) if len(shape) > 2 else (1, *shape[::-1])
            return view.reshaped(new), places.reshape(*new, -1)
    dtype = DTYPES[random.integers(len(DTYPES))]
    if shape[-2] * bits_of(view.dtype) % bits_of(dtype):
        return view, places
    columns = places.swapaxes(-2, -3)
    repacked = columns.reshape(*columns.shape[:-2], -1, bits_of(dtype)).swapaxes(-2, -3)
    return view.bitcast(dtype, -2), repacked


@pytest.mark.parametrize("seed", range(20))
def test_reads_and_writes_reach_the_right_bits(seed):
    random = np.random.default_rng(seed)
    for _ in range(20):
        dtype = DTYPES[random.integers(len(DTYPES))]
        array = random.integers(2 ** bits_of(dtype), size=(4, 16, 8)).astype(dtype)
        view, bits = DataBuffer(array).view, as_bits(array)
        places = np.arange(bits.size).reshape(bits.shape)
        for _ in range(4):
            view, places = random_step(random, view, places)
        np.testing.assert_array_equal(as_bits(view.read()), bits.flat[places])

        values = random.integers(2 ** bits_of(view.dtype), size=view.shape).astype(view.dtype)
        mask = random.random(view.shape) < 0.7
        view.write(values, mask)
        bits.flat[places[mask]] = as_bits(values)[mask]
        np.testing.assert_array_equal(as_bits(array), bits)


def test_what_lies_outside_reads_as_poison_and_is_not_written():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    view = DataBuffer(array).view.select([(1, 2, 1), (-1, 3, 1)])
    np.testing.assert_array_equal(view.read(), [[np.nan, 3, 4], [np.nan] * 3])
    view.write(np.full((1, 1), 9, np.float32))
    np.testing.assert_array_equal(array, [[0, 1, 2], [9, 9, 5]])
