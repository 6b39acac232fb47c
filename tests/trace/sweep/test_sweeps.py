"""Sweeps of real launches, through workers."""

import re
import shlex

import pytest

from pallint.errors import PallintError
from pallint.trace.run import pool
from pallint.trace.session import trace_files

COMMON = """
    import numpy as np
    from jax.experimental.pallas import tpu as pltpu

    def copy(x_ref, o_ref):
        o_ref[...] = x_ref[...]

    def by_rows(x, rows, steps):
        spec = pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))
        return pl.pallas_call(copy, x, grid=(steps,), in_specs=[spec], out_specs=spec)(x)
"""
KERNELS = """
    # pallint: trace f32[rows, 128] for rows in range(8, 65537, 8)
    def floor(x):
        return by_rows(x, min(len(x), 256), max(len(x) // 256, 1))

    # pallint: trace np.array([n], np.int32), f32[4096, 128] for n in range(1, 4097)  # lengths
    @jax.jit
    def last_block(length, x):
        here = pl.BlockSpec((128, 128), lambda i, n: (n[0] // 128, 0))
        grid = pltpu.PrefetchScalarGridSpec(1, grid=(1,), in_specs=[here])
        out = jax.ShapeDtypeStruct((128, 128), x.dtype)
        return pl.pallas_call(lambda _, x, o: copy(x, o), out, grid_spec=grid)(length, x)

    # pallint: trace dt[rows, 128], 8 for rows in range(6, 18) for dt in (f32, jnp.int8)
    def picky(x, block):
        if len(x) % block:
            raise ValueError("whole blocks only")
        return by_rows(x, block, len(x) // block)

    # pallint: trace f32[8, 128], i32[n] for n in (1, 2, 3)
    def picky_inside(x, unused):
        def kernel(x_ref, o_ref):
            assert len(unused) > 1
            copy(x_ref, o_ref)
        return pl.pallas_call(kernel, x)(x)

    # pallint: trace f32[rows, 128] for rows in (1, 2)
    def never(x):
        assert len(x) > 2, "too short"

    # pallint: trace f32[rows, 128] for rows in (0, 8)
    def divides(x):
        return by_rows(x, len(x), 8 // len(x))

    # pallint: trace f32[rows, 128] for rows in (8, 16)
    def checks_its_result(x):
        result = by_rows(x, 8, len(x) // 8)[:8]
        assert result.shape == x.shape
        return result

    # pallint: trace f32[8, 128], np.array([n]) for n in range(6)
    @jax.jit
    def traced_once(x, unused):
        def kernel(x_ref, o_ref):
            o_ref[...] = x_ref[:4]
        return pl.pallas_call(kernel, x)(x)

    # pallint: trace f32[2**20, columns] for columns in (2**16, 2**17)
    def huge(x):
        return by_rows(x, 8, len(x) // 8)

    # pallint: trace f32[rows, 1024], f32[2**16 - rows, 1024] for rows in (2**14, 3 * 2**14)
    def too_large(x, y):
        first = pl.BlockSpec(x.shape, lambda: (0, 0))
        second = pl.BlockSpec(y.shape, lambda: (0, 0))
        def kernel(x_ref, y_ref, o_ref):
            o_ref[...] = x_ref[:8] + y_ref[:8]
        out = jax.ShapeDtypeStruct((8, 1024), x.dtype)
        return pl.pallas_call(kernel, out, in_specs=[first, second])(x, y)

    # pallint: trace f32[8, 128], n for n in range(4)
    def dies(x, n):
        if n == 1:
            import os
            os._exit(3)
        return by_rows(x, 8, 1)

    # pallint: trace f32[rows, 128] for rows in range(8, 8)
    def empty(x):
        return x
"""
BUDGET = 30


@pytest.fixture(scope="module")
def swept(shared_project):
    file = shared_project.write("kernels.py", COMMON + KERNELS)
    return trace_files([file], [], shared_project.options(variants=BUDGET))


def told(finding):
    return "; ".join([finding.message, *finding.notes])


def findings_of(result, function):
    return [each for each in result.findings if f":{function}(" in told(each)]


def summary_of(result, function):
    return next(each for each in result.remarks if f"`{function}`" in each)


def test_a_mistake_is_one_finding_whose_smallest_variant_can_be_pasted(swept, shared_project):
    (found,) = findings_of(swept, "floor")
    share = re.search(r"fails in (\d+) of (\d+) variants tried", told(found))
    assert found.name == "grid-coverage" and "the smallest being rows=264" in told(found)
    assert 1 < int(share[1]) < int(share[2]) <= 1.5 * BUDGET
    assert summary_of(swept, "floor").startswith(f"checked {share[2]} of 8,192 variants")
    assert "a sample" in summary_of(swept, "floor")
    (entry,) = shlex.split(told(found).partition("--entry")[2])
    (again,) = trace_files([], [entry], shared_project.options()).findings
    assert (
        again.place == found.place
        and found.message == again.message
        and found.label.startswith("for rows=264: ")
    )


def test_a_variable_may_stand_in_an_index_table(swept):
    (found,) = findings_of(swept, "last_block")
    assert "fails in 1 of" in told(found) and "n=4096" in told(found)


def test_refused_variants_are_counted_apart(swept):
    assert (
        summary_of(swept, "picky") == "checked 4 of 24 variants of `picky`, which refuses 20 more"
    )
    assert summary_of(swept, "picky_inside").endswith("which refuses 1 more")
    assert findings_of(swept, "picky") == findings_of(swept, "picky_inside") == []


def test_a_sweep_that_is_refused_throughout_does_not_pass(swept):
    (found,) = findings_of(swept, "never")
    assert found.name == "trace-failed"
    assert "too short; no variant was checked, as the function refuses them all" in told(found)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        ("divides", "ZeroDivisionError.* 1 of 2 variants tried, the smallest being rows=0"),
        ("checks_its_result", "AssertionError.* 1 of 2 variants tried, the smallest being rows=16"),
        ("too_large", "VMEM.* fails in 2 of 2 variants"),
        ("traced_once", "fails in 6 of 6 variants"),
        ("dies", "exit status 3.* 1 of 4 variants tried, the smallest being n=1"),
    ],
)
def test_any_other_failure_is_a_finding(swept, function, text):
    (found,) = findings_of(swept, function)
    assert re.search(text, told(found))


def test_arrays_of_hundreds_of_gigabytes_are_never_made(swept):
    assert summary_of(swept, "huge") == "checked 2 of 2 variants of `huge`"
    assert findings_of(swept, "huge") == []


def test_a_bad_comment_is_a_finding_and_a_bad_option_an_error(swept, shared_project):
    (found,) = [each for each in swept.findings if "has no variant" in told(each)]
    assert found.name == "trace-failed" and len(swept.findings) == 9
    with pytest.raises(PallintError, match=r"'kernels:empty.* is endless"):
        entry = "kernels:empty(n) for n in itertools.count()"
        trace_files([], [entry], shared_project.options())


def test_the_number_of_workers_changes_nothing(swept, shared_project, monkeypatch):
    monkeypatch.setattr(pool, "usable_cores", lambda: 1)
    monkeypatch.chdir(shared_project.root)
    entry, shown = "kernels:floor(f32[rows, 128]) for rows in range(8, 65537, 8)", []
    alone = trace_files([], [entry], shared_project.options(variants=BUDGET), shown.append)
    (first,), (second,) = alone.findings, findings_of(swept, "floor")
    assert told(first).partition("--entry")[0] == told(second).partition("--entry")[0]
    assert shown[0] == f"[{' ' * 20}] variant 1 of 8,192: floor(f32[8, 128])"


def test_variants_that_hang_end_the_sweep(project):
    project.write("slow.py", "def wait(n):\n    while n: pass\n", imports="")
    result = trace_files([], ["slow:wait(n) for n in range(50)"], project.options(timeout=1))
    (found,) = result.findings
    assert "did not finish in 1 s" in told(found) and "n=1:" in told(found)
    assert result.remarks[0].endswith("(stopped, since variants hang)")
