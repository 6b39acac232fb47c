"""`--simulate`: true results, and the mistakes that data decides, from one run of many programs."""

import pytest

from pallint.trace.session import run_program
from tests.fixture_files import ROOT, fixtures
from tests.trace.planting import rows_of

HEADER = """
    import functools
    import numpy as np
    from jax import lax
    from jax.experimental.pallas import mosaic_gpu as plgpu, tpu as pltpu
    from jax.sharding import AxisType, PartitionSpec as P

    x = jnp.arange(2048.0).reshape(16, 128)
    block = jax.ShapeDtypeStruct((8, 128), x.dtype)
    ANY, VMEM, SMEM = (pl.BlockSpec(memory_space=m) for m in (pl.ANY, pltpu.VMEM, pltpu.SMEM))
    BUFFER = pltpu.VMEM(block.shape, x.dtype)
    DMA, REGULAR = pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR

    def steered(kernel, number, *scratch, source=VMEM):
        def body(n_ref, *refs):
            kernel(n_ref[0].astype("int32"), *refs)
        call = pl.pallas_call(body, block, in_specs=[SMEM, source], scratch_shapes=scratch)
        return call(jnp.full(1, float(number)), x)

    def like(v):
        return jax.ShapeDtypeStruct(v.shape, v.dtype)

    def applying(function, **options):
        def kernel(x_ref, y_ref):
            y_ref[...] = function(x_ref[...])
        return lambda v: pl.pallas_call(kernel, like(v), **options)(v)
"""
# A float decides each of these, so no proof can: NUMBER is 1 in the wrong run and 0 in the right.
STEERED = {
    "reads_too_far": (
        "ref-index-out-of-range",
        """
    def kernel(n, x_ref, y_ref):
        y_ref[...] = x_ref[pl.ds(8 + n, 8)]  # blamed
    steered(kernel, NUMBER)
    """,
    ),
    "skips_the_reset": (
        "read-before-init",
        """
    def kernel(n, x_ref, y_ref, total):
        pl.when(n == 0)(lambda: total.__setitem__(..., x_ref[:8]))
        y_ref[...] = total[...] + 1  # blamed
    steered(kernel, NUMBER, BUFFER)
    """,
    ),
    "skips_the_store": (
        "output-never-written",
        """
    def kernel(n, x_ref, y_ref):
        @pl.when(n == 0)  # blamed
        def _():
            y_ref[...] = x_ref[:8]
    steered(kernel, NUMBER)
    """,
    ),
    "waits_too_late": (
        "dma-unpaired",
        """
    def kernel(n, x_hbm, y_ref, buffer, sem):
        fetch = pltpu.async_copy(x_hbm.at[:8], buffer, sem)
        pl.when(n == 0)(fetch.wait)
        y_ref[...] = buffer[...]  # blamed
        pl.when(n != 0)(fetch.wait)
    steered(kernel, NUMBER, BUFFER, DMA, source=ANY)
    """,
    ),
    "waits_for_ever": (
        "dma-unpaired",
        """
    def kernel(n, x_ref, y_ref, sem):
        pl.semaphore_signal(sem)
        pl.semaphore_wait(sem, 1 + n)  # blamed
        y_ref[...] = x_ref[:8]
    steered(kernel, NUMBER, REGULAR)
    """,
    ),
    "signals_too_much": (
        "dma-unpaired",
        """
    def kernel(n, x_ref, y_ref, sem):
        pl.semaphore_signal(sem, 1 + n)  # blamed
        pl.semaphore_wait(sem)
        y_ref[...] = x_ref[:8]
    steered(kernel, NUMBER, REGULAR)
    """,
    ),
    "threads_collide": (
        "data-race",
        """
    def kernel(n_ref, x_ref, y_ref):
        row = lax.axis_index("thread") * (1 - n_ref[0].astype("int32"))
        y_ref[row] = x_ref[lax.axis_index("thread")]  # blamed
    call = plgpu.kernel(kernel, out_type=x[:2], num_threads=2, thread_name="thread")
    call(jnp.full(1, float(NUMBER)), x)
    """,
    ),
    "root_of_a_negative": (
        "nan-from-finite-inputs",
        """
    def root(v):
        discarded = jnp.where(v < 0, 0 / (v - v), 1)
        return discarded * jnp.sqrt(v - NUMBER)  # blamed
    applying(root)(x)
    """,
    ),
}
# Each of these asserts that it got true results.
TRUE = {
    "chained": """
    assert (jax.jit(lambda v: applying(jnp.negative)(applying(lambda u: u + 1)(v)))(x) < 0).all()
    """,
    "looped": """
    y, _ = lax.scan(lambda v, _: (applying(lambda u: u * 2)(v), None), x, length=3)
    np.testing.assert_array_equal(y, 8 * x)
    """,
    "ring": """
    def kernel(shift_ref, x_ref, y_ref, sent, received):
        peer = lax.rem(lax.axis_index("d") + shift_ref[0], 4)
        copy = pltpu.async_remote_copy(x_ref, y_ref, sent, received, {"d": peer})
        copy.wait()
    specs = {"in_specs": [SMEM, ANY], "out_specs": ANY, "scratch_shapes": [DMA, DMA]}
    call = pl.pallas_call(kernel, block, **specs)
    mesh = jax.make_mesh((4,), ("d",), (AxisType.Auto,))
    shift = jax.shard_map(call, mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False)
    v = jnp.tile(x, (2, 1)) + jnp.arange(32.0)[:, None]
    np.testing.assert_array_equal(jax.jit(shift)(jnp.ones(4, int), v), np.roll(v, 8, 0))
    """,
    "two_stores": """
    def kernel(x_ref, y_ref, draft, final):
        draft[...], final[...] = x_ref[...], x_ref[...] * 2
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(draft, y_ref)
        plgpu.wait_smem_to_gmem(0)
        plgpu.copy_smem_to_gmem(final, y_ref)
        plgpu.wait_smem_to_gmem(0)
    scratch = [plgpu.SMEM((128,), x.dtype)] * 2
    assert (plgpu.kernel(kernel, out_type=x[0], scratch_types=scratch)(x[1]) == 2 * x[1]).all()
    """,
    "keeps_what_floats_choose": """
    def kernel(x_ref, kept_ref, count_ref):
        def keep(at, count):
            pl.when(x_ref[at] > 2)(lambda: kept_ref.__setitem__(count, x_ref[at]))
            return count + (x_ref[at] > 2).astype("int32")
        count_ref[0] = lax.fori_loop(0, 8, keep, 0)
    out = [x[0, :8], jnp.zeros(1, "int32")]
    kept, count = pl.pallas_call(kernel, out, in_specs=[SMEM], out_specs=[SMEM, SMEM])(x[0, :8])
    assert list(np.asarray(kept)[: count[0]]) == [3, 4, 5, 6, 7]
    """,
    "nan_on_purpose": """
    assert jnp.isnan(applying(lambda v: jnp.where(v > 0, v / v, jnp.nan))(x)[0, 0])
    """,
    "nan_sliced_off": """
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...] / x_ref[...]
    def ratio(v):
        return pl.pallas_call(kernel, v)(v)[1:]
    assert (ratio(x) == 1).all()
    """,
}
OTHERS = {
    "nan_after_many_that_are_masked": """
    def masked(v):
        for _ in range(10):
            v = jnp.where(v > 0, v / v, 0)
        return jnp.sqrt(v - 1)
    applying(masked)(x)
    """,
    "deadlock": """
    def kernel(n, x_ref, y_ref, sem):
        pl.semaphore_wait(sem)
        y_ref[...] = x_ref[:8]
    steered(kernel, 0, REGULAR)
    """,
}
NAN_FIXTURES = [each for each in fixtures() if each.rule == "nan-from-finite-inputs"]


@pytest.fixture(scope="module")
def result(shared_project):
    programs = {**TRUE, **OTHERS}
    for name, (_, text) in STEERED.items():
        programs |= {name: text.replace("NUMBER", "1"), f"{name}_ok": text.replace("NUMBER", "0")}
    for name, text in programs.items():
        shared_project.write(f"{name}.py", HEADER + text)
    lines = [f"import {name}" for name in programs]
    lines += [f"runpy.run_path({str(each.path)!r})['main']()" for each in NAN_FIXTURES]
    main = shared_project.write("main.py", "\n".join(["import runpy", *lines]))
    return run_program([main], shared_project.options(None, simulate=True))


def findings_in(result, path, *, notes=False):
    found = (each for each in result.findings if each.place.filename.endswith(str(path)))
    return [each for each in found if notes or each.severity != "note"]


@pytest.mark.parametrize("name", STEERED)
def test_the_data_decides(shared_project, result, name):
    (found,) = findings_in(result, f"/{name}.py")
    assert (found.name, found.evidence) == (STEERED[name][0], "simulated")
    lines = (shared_project.root / f"{name}.py").read_text().split("\n")
    assert {row for row, line in enumerate(lines, 1) if "# blamed" in line} <= set(rows_of(found))
    assert findings_in(result, f"/{name}_ok.py") == []


@pytest.mark.parametrize("name", TRUE)
def test_the_program_gets_true_results(result, name):
    assert findings_in(result, f"/{name}.py") == []
    assert not any("ends here" in each.message for each in result.findings)


@pytest.mark.parametrize("fixture", NAN_FIXTURES, ids=repr)
def test_a_nan_is_reported_where_it_is_made(result, fixture):
    found = findings_in(result, fixture.path.relative_to(ROOT))
    assert {(each.place.span.start.row, each.name) for each in found} == fixture.traced


def test_a_nan_is_found_behind_many_that_are_masked(result):
    (found,) = findings_in(result, "/nan_after_many_that_are_masked.py")
    assert "`sqrt` makes a NaN" in found.message


def test_a_proved_deadlock_is_one_finding(result):
    assert [each.name for each in findings_in(result, "/deadlock.py")] == ["dma-unpaired"]


def test_the_time_limit_ends_a_simulation_and_then_the_program(project):
    program = """
    def kernel(n, x_ref, y_ref):
        lax.fori_loop(0, n, lambda *_: y_ref.__setitem__(..., x_ref[:8]), None)
    assert steered(kernel, 1e9)[0, 1] == 5
    """
    script = project.write("main.py", HEADER + program)
    result = run_program([script], project.options(simulate=True, timeout=15))
    assert project.lines(result) == []
    assert any("did not finish within 15 s" in each.message for each in result.findings)
    assert any("the program ends here" in each.message for each in result.findings)


def test_a_launch_over_the_budget_ends_its_program_with_a_note(project):
    program = """
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...] @ x_ref[...]
    v = jnp.eye(512)
    assert pl.pallas_call(kernel, v, grid=(10**6,))(v)[0, 0] == 0
    """
    result = run_program([project.write("main.py", HEADER + program)], project.options())
    assert {"budget", "stand-in"} <= {each.cause for each in result.findings}
    assert project.lines(result) == []


def test_a_launch_that_is_interrupted_is_not_checked_in_full(project):
    script = """
    import os, signal, sys, threading, time

    def interrupt():
        name = os.path.join("data", "operations.py")
        while not any(f.f_code.co_filename.endswith(name) for f in sys._current_frames().values()):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    def slow(x_ref, y_ref):
        y_ref[...] = jax.lax.while_loop(lambda v: v[0, 0] < 2, jnp.sin, x_ref[...])

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    x = jnp.ones((8, 128))
    pl.pallas_call(slow, x)(x).block_until_ready()
    """
    result = run_program([project.write("main.py", script)], project.options())
    assert any("the program was stopped" in each.message for each in result.findings)
    assert result.counts.full == 0
