"""Findings that depend on the code around a kernel, from one run of many small programs."""

import pytest

from pallint.lint.deeper import settle
from pallint.project.project import Choices, Project
from pallint.trace.session import run_program
from tests.trace.planting import rows_of

HEADER = """
    from functools import partial
    from jax import ShapeDtypeStruct as Shape
    from jax.experimental.pallas import tpu as pltpu
    rows = pl.BlockSpec((8, 128), lambda i: (i, 0))
    first = pl.BlockSpec((8, 128), lambda i: (0, 0))
"""
CROPPED = """
    def kernel(x_ref, y_ref):
        y_ref[:, :4] = x_ref[:, :4]  # blamed

    def narrow(x, width):
        y = pl.pallas_call(kernel, x, grid=(2,), in_specs=[rows], out_specs=rows)(x)
        return y[..., :width]

    jax.vmap(lambda x: narrow(x, WIDTH))(jnp.ones((3, 16, 128)))
"""
PADDED = """
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...]  # blamed

    def copy(x):
        out = Shape((16, 128), x.dtype)
        return pl.pallas_call(kernel, out, grid=(2,), in_specs=[rows], out_specs=rows)(x)[:END]

    copy(jnp.ones((12, 128)))
"""
REMAINDER = """
    def kernel(x_ref, y_ref):
        y_ref[...] = jnp.where(pl.program_id(0) > 0, y_ref[...], 0) + x_ref[...]

    def total(x):
        grid = (x.shape[0] // 8,)  # blamed
        y = pl.pallas_call(kernel, x[:8], grid=grid, in_specs=[rows], out_specs=first)(x)
        return y.sum(0) + REST

    total(jnp.ones((20, 128)))
"""
CORRECT = {
    "cropped": CROPPED.replace("WIDTH", "4"),
    "padded": PADDED.replace("END", "x.shape[0]"),
    "remainder": REMAINDER.replace("REST", "x[16:].sum(0)"),
}
# For each program: its one finding, which must point at every line that is marked as blamed.
WRONG = {
    "cropped_too_little": ("output-never-written", CROPPED.replace("WIDTH", "5")),
    "padding_kept": ("grid-coverage", PADDED.replace("END", "x.shape[0] + 1")),
    "remainder_dropped": ("grid-coverage", REMAINDER.replace("REST", "0")),
    "backward_pass": (
        "unsupported-primitive",
        """
    def kernel(x_ref, y_ref, *, scan):
        y_ref[...] = scan(x_ref[...], 0)  # blamed

    def backward(_, g):
        return (pl.pallas_call(lambda *refs: kernel(*refs, scan=getattr(jnp, "cumsum")), g)(g),)

    same = jax.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), backward)
    jax.grad(lambda x: same(x).sum())(jnp.ones((8, 128)))
    """,
    ),
    "python_loop": (
        "output-never-written",
        """
    def kernel(x_ref, y_ref):
        for head in range(3):  # blamed
            y_ref[head] = x_ref[head]

    x = jnp.ones((4, 8, 128))
    pl.pallas_call(kernel, x)(x)
    """,
    ),
    "mask_without_offset": (
        "grid-coverage",
        """
    def kernel(x_ref, y_ref):
        row = jnp.arange(8)[:, None]  # blamed
        x = jnp.where(row < 12, x_ref[...], 0)
        y_ref[...] = jnp.where(pl.program_id(0) > 0, y_ref[...], 0) + x

    x = jnp.ones((12, 128))
    pl.pallas_call(kernel, x[:8], grid=(2,), in_specs=[rows], out_specs=first)(x)
    """,
    ),
    "traced_block_size": (
        "unsupported-block-dimension",
        """
    @jax.jit  # blamed
    def copy(x, size):
        spec = pl.BlockSpec((size, 128), lambda i: (i, 0))  # blamed
        return pl.pallas_call(pltpu.sync_copy, x, grid=(1,), in_specs=[spec], out_specs=spec)(x)

    copy(jnp.ones((8, 128)), 8)
    """,
    ),
    "axis_not_squeezed": (
        "kernel-rejected",
        """
    def kernel(x_ref, y_ref):
        y_ref[...] = jax.lax.transpose(x_ref[...], (1, 0))  # blamed

    spec = pl.BlockSpec((1, 128, 8), lambda i: (i, 0, 0))  # blamed
    out = Shape((16, 128), jnp.float32)
    pl.pallas_call(kernel, out, grid=(2,), in_specs=[spec], out_specs=rows)(jnp.ones((2, 128, 8)))
    """,
    ),
    "stale_step_count": (
        "accumulator-reset",
        """
    def kernel(x_ref, y_ref, total, *, steps):
        total[...] = jnp.where(pl.program_id(0) > 0, total[...], 0) + x_ref[...]

        @pl.when(pl.program_id(0) == steps - 1)
        def _():
            y_ref[...] = total[...]  # blamed

    x, total = jnp.ones((32, 128)), pltpu.VMEM((8, 128), jnp.float32)
    body = partial(kernel, steps=x.shape[0] // 16)  # blamed
    pl.pallas_call(body, x[:8], grid=(4,), in_specs=[rows], scratch_shapes=[total])(x)
    """,
    ),
    "parameters_out_of_order": (
        "kernel-rejected",
        """
    def kernel(x_ref, y_ref, scale):  # blamed
        y_ref[...] = scale[...] = x_ref[...]  # blamed

    x = jnp.ones((8, 128))
    pl.pallas_call(partial(kernel, 2.0), x)(x)  # blamed
    """,
    ),
    "parameters_in_a_dict": (
        "removed-api",
        """
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...]

    x = jnp.ones((8, 128))
    options = dict(mosaic=dict(vmem_limit_bytes=2**24))  # blamed
    pl.pallas_call(kernel, x, compiler_params=options)(x)
    """,
    ),
    "copy_never_started": (
        "dma-unpaired",
        """
    def kernel(x_ref, y_hbm, done):  # blamed
        pltpu.make_async_copy(x_ref, y_hbm, done)  # blamed

    x, hbm = jnp.ones((8, 128)), pl.BlockSpec(memory_space=pl.ANY)
    pl.pallas_call(kernel, x, out_specs=hbm, scratch_shapes=[pltpu.SemaphoreType.DMA])(x)
    """,
    ),
    "copy_of_another_shape": (
        "dma-invalid-operands",
        """
    def kernel(x_hbm, y_ref, done):
        copy = pltpu.make_async_copy(x_hbm.at[pl.ds(0, 16)], y_ref, done)  # blamed
        copy.start()  # blamed
        copy.wait()

    x, hbm = jnp.ones((32, 128)), pl.BlockSpec(memory_space=pl.ANY)
    out = Shape((8, 128), jnp.float32)
    pl.pallas_call(kernel, out, in_specs=[hbm], scratch_shapes=[pltpu.SemaphoreType.DMA])(x)
    """,
    ),
    "reset_on_the_wrong_axis": (
        "accumulator-reset",
        """
    def kernel(x_ref, y_ref):
        @pl.when(pl.program_id(0) == 0)  # blamed
        def _():
            y_ref[...] = jnp.zeros_like(y_ref)

        y_ref[...] += x_ref[...]  # blamed

    ins = pl.BlockSpec((8, 128), lambda j, k: (k, j))
    out = pl.BlockSpec((8, 128), lambda j, k: (0, j))
    x = jnp.ones((16, 256))
    pl.pallas_call(kernel, x[:8], grid=(2, 2), in_specs=[ins], out_specs=out)(x)
    """,
    ),
    "fraction_of_a_signal": (
        "semaphore-value-non-integer",
        """
    def kernel(y_ref, ready):
        pl.semaphore_signal(ready, 2)  # blamed
        pl.semaphore_wait(ready, 1.5)  # blamed
        y_ref[...] = jnp.zeros_like(y_ref)

    pl.pallas_call(kernel, jnp.ones((8, 128)), scratch_shapes=[pltpu.SemaphoreType.REGULAR])()
    """,
    ),
}


@pytest.fixture(scope="module")
def findings(shared_project):
    programs = {**CORRECT, **{name: text for name, (_, text) in WRONG.items()}}
    for name, text in programs.items():
        shared_project.write(f"{name}.py", HEADER + text)
    main = shared_project.write("main.py", "".join(f"import {name}\n" for name in programs))
    result = run_program([main], shared_project.options())
    assert result.counts.full + result.counts.partial == sum(result.counts) >= len(programs)
    project = Project(Choices(isolated=True), str(shared_project.root))
    return settle(project, [result]).findings


def in_file(findings, name):
    return [
        f for f in findings if f.place.filename.endswith(f"/{name}.py") and f.severity != "note"
    ]


@pytest.mark.parametrize("name", CORRECT)
def test_the_proofs_accept_what_the_caller_drops_or_handles(findings, name):
    assert in_file(findings, name) == []


@pytest.mark.parametrize("name", WRONG)
def test_one_mistake_is_one_finding_on_its_lines(shared_project, findings, name):
    found = in_file(findings, name)
    assert [each.name for each in found] == [WRONG[name][0]]
    lines = (shared_project.root / f"{name}.py").read_text().split("\n")
    blamed = {row for row, line in enumerate(lines, 1) if "# blamed" in line}
    assert blamed <= {row for each in found for row in rows_of(each)}
