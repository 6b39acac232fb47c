"""What the data run gives, what it declines, and how it leads a wrong number back."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

from pallint.worker.data import BUDGET, blame, simulate
from pallint.worker.proofs import prove
from tests.releases import needs_triton
from tests.worker.data import kernels
from tests.worker.data.computing import computed
from tests.worker.launches import capture
from tests.worker.pairs import TRITON

X = np.arange(32 * 128, dtype=np.float32).reshape(32, 128)
ROWS = pl.BlockSpec((8, 128), lambda i: (i, 0))
ANY = pl.BlockSpec(memory_space=pl.ANY)


def like(array):
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def launch_of(function, *operands):
    (launch,) = capture(function, *operands, values=operands)
    return launch


def by_rows(kernel, x=X, steps=4, **options):
    return pl.pallas_call(
        kernel, like(x), grid=(steps,), in_specs=[ROWS], out_specs=ROWS, **options
    )


def copy(x_ref, o_ref):
    o_ref[...] = x_ref[...]


def line_of(problem):
    with open(__file__, encoding="utf-8") as file:
        return file.readlines()[problem.location.row - 1].strip()


@pytest.mark.parametrize(("dtype", "poison"), [("float32", np.nan), ("int32", -(2**31))])
def test_unwritten_memory_is_poison(dtype, poison):
    x = X.astype(dtype)
    result = computed(by_rows(copy, x, steps=3), x)
    np.testing.assert_array_equal(result[:24], x[:24])
    np.testing.assert_array_equal(result[24:], poison)


def test_a_ragged_block_is_padded_with_poison_and_cropped():
    def kernel(x_ref, o_ref):
        o_ref[...] = jnp.broadcast_to(x_ref[...].sum(0), o_ref.shape)

    result = computed(by_rows(kernel, X[:12], steps=2), X[:12])
    np.testing.assert_array_equal(result[0], X[:8].sum(0))
    np.testing.assert_array_equal(result[8:], np.full((4, 128), np.nan))


def test_an_aliased_output_keeps_what_no_step_writes_and_the_operand_is_untouched():
    def kernel(x_ref, o_ref):
        o_ref[...] = -x_ref[...]

    x = X.copy()
    result = computed(by_rows(kernel, steps=1, input_output_aliases={0: 0}), x)
    np.testing.assert_array_equal(result, np.concatenate([-X[:8], X[8:]]))
    np.testing.assert_array_equal(x, X)


def test_a_loaded_value_does_not_change_with_its_ref():
    def kernel(x_ref, o_ref, scratch):
        scratch[...] = x_ref[...]
        before = scratch[...]
        scratch[...] = before * 0
        o_ref[...] = before + scratch[...]

    launch = by_rows(kernel, scratch_shapes=[pltpu.VMEM((8, 128), jnp.float32)])
    np.testing.assert_array_equal(computed(launch, X), X)


def test_a_copy_may_be_awaited_in_a_later_launch():
    def start(x_hbm, o_hbm, semaphore):
        pltpu.make_async_copy(x_hbm, o_hbm, semaphore).start()

    def finish(x_hbm, o_hbm, semaphore, _):
        pltpu.make_async_copy(x_hbm, o_hbm, semaphore).wait()

    def both(x):
        held = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
        types = like(x), pltpu.SemaphoreType.DMA(())
        started = pl.pallas_call(start, types, in_specs=[ANY], out_specs=(ANY, held))(x)
        options = {"in_specs": [ANY, ANY, held], "out_specs": ANY, "input_output_aliases": {1: 0}}
        return pl.pallas_call(finish, like(x), **options)(x, *started)

    np.testing.assert_array_equal(computed(both, X), X)


@pytest.mark.triton
def test_atomics_on_one_address_take_turns():
    from jax.experimental.pallas import triton as plgpu

    def kernel(bins_ref, _, counts_ref, tickets_ref):
        bins = bins_ref[...]
        tickets_ref[...] = plgpu.atomic_add(counts_ref, bins, jnp.ones_like(bins), mask=bins < 3)

    bins, zeros = np.array([0, 2, 0, 1, 0, 3, 2, 0], np.int32), np.zeros(4, np.int32)
    launch = pl.pallas_call(kernel, (like(zeros), like(bins)), input_output_aliases={1: 0})
    counts, tickets = computed(launch, bins, zeros, target="triton")
    assert counts.tolist() == [4, 1, 2, 0]
    assert tickets[bins < 3].tolist() == [0, 0, 1, 0, 2, 1, 3]


def test_what_only_the_chip_can_compute_is_named_with_its_line():
    def kernel(x_ref, o_ref):
        pltpu.prng_seed(0)
        o_ref[...] = pltpu.prng_random_bits(o_ref.shape).astype(jnp.float32)

    (note,), results, is_hopeless, _ = simulate(launch_of(by_rows(kernel), X), [], BUDGET)
    assert (results, is_hopeless, note.rule) == (None, True, "partial-check")
    assert "`prng_random_bits`" in note.message
    assert line_of(note).startswith("o_ref[...] = pltpu.prng_random_bits")


def test_a_launch_over_the_budget_is_declined_and_one_within_it_is_not():
    case = kernels.matmul(512)
    launch = launch_of(case.function, *case.operands)
    (note,) = simulate(launch, [], BUDGET // 10_000).problems
    assert (note.cause, "`--simulate`" in note.message) == ("budget", True)
    assert simulate(launch, [], BUDGET).results is not None


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_nan_is_led_back_to_its_op_unless_it_is_discarded(is_guarded):
    def kernel(x_ref, o_ref):
        x = x_ref[...]
        ratio = x / x
        o_ref[...] = jnp.where(x == 0, 0, ratio) if is_guarded else ratio + 1

    problems = simulate(launch_of(by_rows(kernel), X), [], BUDGET).problems
    found = [(each.rule, line_of(each)) for each in problems]
    assert found == ([] if is_guarded else [("nan-from-finite-inputs", "ratio = x / x")])


@pytest.mark.parametrize(
    ("compute", "remedy"),
    [
        (lambda x: x / x, "jnp.where(divisor == 0"),
        (lambda x: x * (1 / x), "jnp.where(divisor == 0"),
        (lambda x: jnp.sqrt(-1 - x), "`sqrt` above 0"),
        (lambda x: x * jnp.log(x), "`log` above 0"),
        (lambda x: (e := jnp.exp(x)) / (1 + e), "subtract the largest"),
        (lambda x: jnp.where(x < 0, x, -jnp.inf) * x, "a finite number"),
    ],
)
def test_the_remedy_for_a_nan_fits_its_cause(compute, remedy):
    def kernel(x_ref, o_ref):
        o_ref[...] = compute(x_ref[...])

    (problem,) = simulate(launch_of(by_rows(kernel), X), [], BUDGET).problems
    assert remedy in problem.help


def test_a_store_that_is_traced_twice_is_one_store():
    def kernel(x_ref, o_ref):
        for parity in range(2):
            pl.when(pl.program_id(0) % 2 == parity)(lambda: copy(x_ref, o_ref))

    problem = blame(launch_of(by_rows(kernel), X), 0, np.ones(X.shape, bool))
    assert problem.message.endswith("this store wrote them")
    assert problem.label.endswith("all grid steps")


def test_the_infinity_behind_a_nan_is_shown_too():
    def kernel(x_ref, o_ref):
        weights = jnp.exp(x_ref[...])
        o_ref[...] = weights / weights.sum(1, keepdims=True)

    (problem,) = simulate(launch_of(by_rows(kernel), X), [], BUDGET).problems
    assert "`div` makes a NaN of inf and inf" in problem.message
    assert problem.places[-1][0].startswith("`exp` makes the infinity")


@pytest.mark.parametrize("waits_first", [True, False])
def test_the_proofs_go_on_where_floats_steer(waits_first):
    def kernel(x_ref, table_hbm, o_ref, row, semaphore):
        @pl.when(x_ref[...].max() > 1500)
        def _():
            fetch = pltpu.async_copy(table_hbm.at[:8], row, semaphore)
            if waits_first:
                fetch.wait()
            o_ref[...] = row[...]
            if not waits_first:
                fetch.wait()

        pl.when(x_ref[...].max() <= 1500)(lambda: copy(x_ref, o_ref))

    scratch = [pltpu.VMEM((8, 128), jnp.float32), pltpu.SemaphoreType.DMA]
    options = {"in_specs": [ROWS, ANY], "out_specs": ROWS, "scratch_shapes": scratch}
    launch = launch_of(pl.pallas_call(kernel, like(X), grid=(4,), **options), X, X)
    proved = prove(launch)
    assert {each.rule for each in proved} == {"partial-check"}
    simulation = simulate(launch, proved, BUDGET)
    found = [(each.rule, each.evidence) for each in simulation.problems]
    assert found == ([] if waits_first else [("dma-unpaired", "simulated")])
    assert simulation.settles
    np.testing.assert_array_equal(simulation.results[0][0, 8:16], X[:8])


def test_a_wrong_element_is_led_back_through_a_copy_to_its_store():
    def kernel(x_ref, o_hbm, staged):
        staged[:4] = x_ref[:4]
        staged[4:] = x_ref[4:] + 1
        pltpu.sync_copy(staged, o_hbm.at[pl.ds(8 * pl.program_id(0), 8)])

    options = {"in_specs": [ROWS], "scratch_shapes": [pltpu.VMEM((8, 128), jnp.float32)]}
    launch = launch_of(pl.pallas_call(kernel, like(X), grid=(4,), out_specs=ANY, **options), X)
    wrong = np.zeros((1, *X.shape), bool)
    wrong[0, [13, 21], :3] = True
    problem = blame(launch, 0, wrong)
    assert line_of(problem) == "staged[4:] = x_ref[4:] + 1"
    assert (
        problem.message == "6 of the 4,096 elements of `o_hbm` are wrong, and this store wrote them"
    )
    assert problem.label == "it wrote `o_hbm[13:22, 0:3]` in grid steps 1-2"


def test_a_wrong_element_that_nothing_stores_says_so():
    wrong = np.zeros((1, *X.shape), bool)
    wrong[0, 24:] = True
    problem = blame(launch_of(by_rows(copy, steps=3), X), 0, wrong)
    assert (
        problem.message.endswith("nothing stores to them") and "`o_ref[24:32, :]`" in problem.label
    )


def test_what_a_body_of_run_state_returns_takes_the_place_of_its_state():
    def kernel(x_ref, o_ref):
        o_ref[...] = pl.run_state(lambda total: total[...] + 4)(plgpu.ACC.init(x_ref[...]))

    x = np.ones((64, 64), np.float16)
    result = computed(plgpu.kernel(kernel, out_type=like(x)), x, target="mosaic-gpu")
    np.testing.assert_array_equal(result, 5)


@pytest.mark.parametrize("packing", ["INTERLEAVED", "COMPRESSED"])
def test_a_sparse_core_unpacks_what_it_has_packed(packing):
    def kernel(x_ref, o_ref):
        both = plsc.pack(x_ref[0], x_ref[1], format=plsc.PackFormat[packing])
        o_ref[1], o_ref[0] = plsc.unpack(both, format=plsc.PackFormat[packing])

    x = X[:2, :8] % 100
    np.testing.assert_array_equal(computed(pl.pallas_call(kernel, like(x)), x), x[::-1])


@needs_triton
def test_a_slice_may_start_at_an_array_of_one_element():
    def kernel(table, x_ref, y_ref):
        y_ref[...] = x_ref[pl.ds(table[pl.ds(0, 1)] * 8, 8)]

    call = pl.pallas_call(kernel, like(X[:8]), compiler_params=TRITON)
    result = computed(call, np.array([2], np.int32), X, target="triton")
    np.testing.assert_array_equal(result, X[16:24])
