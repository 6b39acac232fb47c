"""Each op that NumPy computes gives what JAX's own does, on the values at the edges of its type."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.worker.data.computing import computed

FLOATS = ["float32", "bfloat16", "float16"]
INTEGERS = ["int32", "uint32", "int16", "int8", "uint8"]
NARROW = ["float8_e4m3fn", "float8_e5m2", "int4", "uint4"]
SHAPE = (32, 128)
SUBNORMAL = 2.0**-126  # chips differ in whether they flush anything smaller

ON_ALL = "add sub mul max min neg sign square eq ne lt le gt ge"
ON_FLOATS = f"{ON_ALL} abs div rem floor ceil sqrt is_finite"
ON_INTEGERS = f"""{ON_ALL} bitwise_and bitwise_or bitwise_xor bitwise_not
    shift_left shift_right_arithmetic shift_right_logical"""
UNARY = {"neg", "sign", "square", "abs", "floor", "ceil", "sqrt", "is_finite", "bitwise_not"}


def edges(dtype, seed):
    random, dtype = np.random.default_rng(seed), jnp.dtype(dtype)
    if jnp.issubdtype(dtype, jnp.floating):
        top = float(jnp.finfo(dtype).max)
        special = [0.0, -0.0, 0.5, 1, -1, 1.5, 2.5, -2.5, 257, 3e9, top, -top, np.inf, -np.inf]
        pool = [*special, np.nan, *(random.uniform(0.1, 9, 16) * random.choice([-1, 1], 16))]
    else:
        low, high = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
        pool = [0, 1, 2, 7, 31, 32, 33, -1, low, high, *random.integers(low, high, 16)]
    with np.errstate(over="ignore"):
        return random.choice(np.array(pool), SHAPE).astype(dtype)


def in_a_kernel(function, *arrays):
    shapes = jax.eval_shape(function, *arrays)

    def kernel(*refs):
        results = function(*(ref[...] for ref in refs[: len(arrays)]))
        for ref, result in zip(refs[len(arrays) :], jax.tree.leaves(results), strict=True):
            ref[...] = result

    results = computed(pl.pallas_call(kernel, jax.tree.leaves(shapes)), *arrays)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def assert_as_jax(function, *arrays, rtol=0):
    ours, theirs = in_a_kernel(function, *arrays), jax.jit(function)(*arrays)
    for name, expected in theirs.items():
        assert ours[name].dtype == expected.dtype
        wide = (np.asarray(each).astype(np.float64) for each in (ours[name], expected))
        np.testing.assert_allclose(*wide, rtol=rtol, atol=SUBNORMAL, err_msg=name)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_elementwise(dtype):
    names = (ON_FLOATS if dtype in FLOATS else ON_INTEGERS).split()

    def each(x, y, z):
        results = {name: getattr(lax, name)(*[x, y][: 2 - (name in UNARY)]) for name in names}
        divisor = lax.select(y == 0, jnp.ones_like(y), y)  # the chip decides what 1 // 0 is
        quotients = {"quotient": lax.div(x, divisor), "remainder": lax.rem(x, divisor)}
        return results | quotients | {"clamp": lax.clamp(x, y, z), "where": jnp.where(x > y, y, z)}

    assert_as_jax(each, *(edges(dtype, seed) for seed in range(3)))


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, *NARROW])
def test_conversions(dtype):
    targets = [*FLOATS, *INTEGERS, *NARROW, "bool"]
    assert_as_jax(
        lambda x: {to: lax.convert_element_type(x, to) for to in targets}, edges(dtype, 0)
    )


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int8"])
def test_scalars_wrap_as_arrays_do(dtype):
    names = [name for name in ON_INTEGERS.split() if name not in UNARY]
    x, y = (edges(dtype, seed)[0] for seed in range(2))

    def kernel(x_ref, y_ref, o_ref):
        at = pl.program_id(0)
        for row, name in enumerate(names):
            o_ref[row, at] = getattr(lax, name)(x_ref[at], y_ref[at]).astype(dtype)

    launch = pl.pallas_call(kernel, jax.ShapeDtypeStruct((len(names), 128), dtype), grid=(128,))
    expected = jax.jit(lambda: jnp.stack([getattr(lax, n)(x, y).astype(dtype) for n in names]))
    np.testing.assert_array_equal(computed(launch, x, y), expected())


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int8"])
def test_extremes_and_moves(dtype):
    def each(x):
        return {
            "max": lax.reduce_max(x[:, :4], (1,)),
            "min": lax.reduce_min(x[:2], (0,)),
            "any": (x > 2).any(1),
            "argmax": jnp.argmax(x[:, :4], 1),
            "broadcast": jnp.broadcast_to(x[:1].T[None], (2, 128, 4)).reshape(4, 256),
            "concatenate": jnp.concatenate([x, jnp.ones((32, 2), dtype)], 1)[1::3, ::-1],
            "iota": lax.broadcasted_iota(dtype, (4, 8), 1).T.reshape(-1),
            "roll": pltpu.roll(x, 3, 0),
            "strided roll": pltpu.roll(x, 3, 1, stride=2, stride_axis=0),
            "split": jnp.split(jnp.tile(x, (2, 1)), 4)[3],
        }

    assert_as_jax(each, edges(dtype, 0))


def test_a_sum_of_narrow_floats_is_rounded_once():
    ones = np.ones(SHAPE, jnp.bfloat16)
    assert in_a_kernel(lambda x: lax.reduce_sum(x, (0, 1))[None], ones) == ones.size


@pytest.mark.parametrize(
    ("dtype", "total"),
    [("float32", "float32"), ("bfloat16", "float32"), ("int8", "int32"), ("int32", "int32")],
)
def test_products(dtype, total):
    x, y = (edges(dtype if "int" in dtype else "uint8", seed).astype(dtype) for seed in range(2))
    dot = functools.partial(lax.dot_general, preferred_element_type=total)

    def each(x, y):
        cubes = x.reshape(4, 8, 128), y.reshape(8, 4, 128)
        return {
            "transposed": dot(x, y, (((1,), (1,)), ((), ()))),
            "batched": dot(*cubes, (((2,), (2,)), ((0,), (1,)))),
            "two axes": dot(*cubes, (((0, 1), (1, 0)), ((), ()))),
        }

    assert_as_jax(each, x, y, rtol=0 if "int" in dtype else 1e-6)


@pytest.mark.parametrize("dtype", ["uint32", "bfloat16", "int8", "int4"])
def test_bitcasts_pack_rows(dtype):
    targets = ["int32", "uint16", "uint8", "uint4"]
    assert_as_jax(lambda x: {to: pltpu.bitcast(x, to) for to in targets}, edges(dtype, 0))
