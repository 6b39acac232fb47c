"""Entries that are held to a reference, through workers."""

import contextlib
import textwrap

import pytest

from pallint.trace.session import trace_files

COMMON = """
    import numpy as np
    from jax import lax

    F32 = jnp.float32

    def whole(function, *arrays):
        def kernel(*refs):
            refs[-1][...] = function(*(each[...] for each in refs[:-1]))
        return pl.pallas_call(kernel, jax.eval_shape(function, *arrays))(*arrays)

    def double(x):
        return whole(lambda x: 2 * x, x)

    def sharded(x):
        return jax.device_put(x, jax.NamedSharding(jax.make_mesh((4,), ("x",)), jax.P("x")))

    def on_shards(function, x):
        rows = jax.P("x")
        return jax.shard_map(function, in_specs=rows, out_specs=rows, check_vma=False)(x)

    def in_steps(a, b, factor_type=None, sum_type=F32):
        def product(a, b):
            a, b, total = a.astype(factor_type or a.dtype), b.astype(factor_type or b.dtype), 0
            for at in range(0, len(b), 128):
                part = jnp.dot(a[:, at : at + 128], b[at : at + 128], preferred_element_type=F32)
                total = (total + part).astype(sum_type).astype(F32)
            return total
        return whole(product, a, b)

    def product(a, b):
        return jnp.dot(a, b, preferred_element_type=F32)

    def with_gradient(forward, backward, primal=None):
        function = jax.custom_vjp(primal or forward)
        function.defvjp(lambda *xs: (forward(*xs), xs), lambda xs, g: backward(*xs, g))
        return function

    def softmax(x, shift=lambda x: x.max(1, keepdims=True)):
        weights = jnp.exp(x - shift(x))
        return weights / weights.sum(1, keepdims=True)

    def first_largest(x, pick=jnp.min, other=128):
        columns = lax.broadcasted_iota(jnp.int32, x.shape, 1).astype(F32)
        chosen = jnp.where(x == x.max(1, keepdims=True), columns, other)
        return pick(chosen, 1, keepdims=True).astype(jnp.int32)

    def exp_forever(x_ref, o_ref):
        o_ref[...] = x_ref[...]

        @pl.loop(0, 10**6)
        def _(_):
            o_ref[...] = jnp.exp(o_ref[...])

    def length(x, least):
        return jnp.sqrt((x * x).sum(1, keepdims=True) + least)
"""
X, MATRICES = "f32[16,128]", "f32[8,256], f32[256,128]"
# A function, its arguments and its reference.
EQUAL = {
    "rounds_its_own_way": ("lambda x: whole(softmax, x)", X, "jax.nn.softmax"),
    "sums_in_steps": ("in_steps", "bf16[8,1024], bf16[1024,128]", "product"),
    "sums_to_one_number": (
        "lambda x: whole(lambda x: x.sum(0, keepdims=True).sum(1, keepdims=True), x)[0, 0]",
        "f32[n,128] for n in range(8, 80, 8)",
        "jnp.sum",
    ),
    "rounds_a_scaled_operand": (
        "lambda a, b: whole(lambda s: softmax(s).astype(a.dtype), in_steps(a * 0.75, b))",
        "bf16[64,256], bf16[256,128]",
        "lambda a, b: jax.nn.softmax(product(a, b) * 0.75)",
    ),
    "has_a_gradient_that_cancels": (
        "with_gradient(lambda x: whole(lambda x: softmax(x.astype(F32)).astype(x.dtype), x),"
        " lambda x, g: ((y := jax.nn.softmax(x)) * (g - (y * g).sum(1, keepdims=True)),))",
        "8 * bf16[16,128]",
        "lambda x: jax.nn.softmax(x.astype(F32))",
    ),
    "multiplies_as_a_chip": ("lambda a, b: in_steps(a, b, jnp.bfloat16)", MATRICES, "product"),
    "has_a_numpy_reference": ("in_steps", MATRICES, "lambda a, b: np.asarray(a) @ np.asarray(b)"),
    "has_an_imported_reference": ("double", X, "elsewhere:twice"),
    "has_a_reference_in_a_file": ("double", X, "elsewhere.py:twice"),
    "takes_keywords": (
        "lambda x, scale, block: scale * double(x)",
        f"{X}, scale=3, block=8",
        "lambda x, scale: 2 * scale * x",
    ),
    "returns_a_tree": (
        "lambda p: {'y': (double(p['x']), None), 'n': p['n'] + 1}",
        f"{{'x': {X}, 'n': i8[4]}}",
        "lambda p: {'y': [2 * p['x'], None], 'n': p['n'] + 1}",
    ),
    "is_padded": (
        "lambda x, n: double(x)",
        f"{X}, 3",
        "lambda x, n: 2 * x[:n], part=lambda out, x, n: out[:n]",
    ),
    "is_within_a_tolerance": ("double", X, "lambda x: 2.001 * x, rtol=1e-3"),
    "needs_positive_data": ("lambda x: whole(jnp.log, x)", X, "jnp.log"),
    "gets_no_large_data": (
        "lambda x: whole(lambda x: softmax(x, lambda x: 0), x)",
        X,
        "jax.nn.softmax, data=('normal', 'ties')",
    ),
    "breaks_ties_alike": (
        "lambda x: whole(first_largest, x)",
        X,
        "lambda x: x.argmax(1, keepdims=True)",
    ),
    "needs_values": ("lambda x: double(x) if float(x.sum()) < 1e9 else x", X, "lambda x: 2 * x"),
    "has_one_slope_at_a_kink": (
        "with_gradient(lambda x: whole(jax.nn.relu, x), lambda x, g: (g * (x > 0),))",
        X,
        "lambda x: jnp.maximum(x, 0)",
    ),
    "has_a_mask": (
        "with_gradient(lambda x, m: double(x) + m, lambda x, m, g: (double(g), None))",
        f"{X}, {X}",
        "lambda x, m: 2 * x + lax.stop_gradient(m)",
    ),
    "skips_its_gradient": (
        "with_gradient(double, lambda x, g: (g,))",
        X,
        "lambda x: 2 * x, grad=False",
    ),
    "is_sharded": (
        "lambda x: on_shards(double, x)",
        "sharded(f32[32,128])",
        "lambda x: 2 * x",
    ),
    "ignores_its_block": (
        "lambda a, b, t: sum(in_steps(a[:, k : k + t], b[k : k + t]) for k in range(0, 256, t))",
        f"{MATRICES}, t=t for t in (64, 128)",
        "lambda a, b: ignores_its_block(a, b, 256)",
    ),
}
# And words of the finding.
DIFFERENT = {
    "sums_in_bfloat16": (
        "lambda a, b: in_steps(a, b, sum_type=jnp.bfloat16)",
        "bf16[8,256], bf16[256,128]",
        "product",
        "with ordinary data",
    ),
    "sums_in_its_narrow_result": (
        "lambda a, b: in_steps(a, b, sum_type=a.dtype).astype(a.dtype)",
        "bf16[64,2048], bf16[2048,128]",
        "jnp.matmul",
        "larger than rounding explains",
    ),
    "sums_wide_factors_in_bfloat16": (
        "lambda a, b: in_steps(a, b, sum_type=jnp.bfloat16)",
        MATRICES,
        "product",
        "with ordinary data",
    ),
    "is_less_precise_than_asked": (
        "lambda a, b: in_steps(a, b, jnp.bfloat16)",
        MATRICES,
        "lambda a, b: jnp.dot(a, b, precision='highest')",
        "with ordinary data",
    ),
    "is_off_by_a_fiftieth": (
        "lambda x: whole(lambda x: x * 1.02, x)",
        "bf16[16,128]",
        "lambda x: x",
        "with ordinary data",
    ),
    "overflows": (
        "lambda x: whole(lambda x: softmax(x, lambda x: 0), x)",
        X,
        "jax.nn.softmax",
        "with large values",
    ),
    "divides_by_zero": (
        "lambda x: whole(lambda x: x / length(x, 0), x)",
        X,
        "lambda x: x / length(x, 1e-12)",
        "with rows of zeros",
    ),
    "has_a_large_epsilon": (
        "lambda x: whole(lambda x: x / length(x, 1e-4), x)",
        X,
        "lambda x: x / length(x, 1e-12)",
        "with tiny values",
    ),
    "starts_a_maximum_at_zero": (
        "lambda x: whole(lambda x: jnp.maximum(x.max(1, keepdims=True), 0), x)",
        X,
        "lambda x: x.max(1, keepdims=True)",
        "with negative values",
    ),
    "takes_the_last_of_a_tie": (
        "lambda x: whole(lambda x: first_largest(x, jnp.max, -1), x)",
        X,
        "lambda x: x.argmax(1, keepdims=True), data=('normal', 'ties')",
        "with many equal values",
    ),
    "exceeds_a_tolerance": ("double", X, "lambda x: 2.001 * x, rtol=1e-4", "the tolerance is"),
    "has_one_wrong_leaf": (
        "lambda x: {'a': double(x), 'b': double(x + 1)}",
        X,
        "lambda x: {'a': 2 * x, 'b': 2 * x}",
        "result['b'][",
    ),
    "has_a_wrong_gradient": (
        "with_gradient(lambda x, y: double(x) * y, lambda x, y, g: (double(g * y), double(g)))",
        f"{X}, {X}",
        "lambda x, y: 2 * x * y",
        "the gradient of y at [",
    ),
    "launches_only_backwards": (
        "with_gradient(lambda x: 3 * x, lambda x, g: (double(g),))",
        X,
        "lambda x: 3 * x",
        "the gradient of x at [",
    ),
    "has_a_wrong_forward_rule": (
        "with_gradient(lambda x: double(x + 1), lambda x, g: (2 * g,), double)",
        X,
        "lambda x: 2 * x",
        "the forward rule's result[",
    ),
    "sums_each_shard_alone": (
        "lambda x: on_shards(lambda x: whole(lambda x: x - x.sum(0), x), x)",
        "sharded(f32[32,128])",
        "lambda x: x - x.sum(0)",
        "in all devices",
    ),
    "depends_on_its_block": (
        "lambda x, t: jnp.concatenate([whole(softmax, e) for e in jnp.split(x, 256 // t, 1)], 1)",
        "f32[8,256], t=128",
        "lambda x: depends_on_its_block(x, 256)",
        "with ordinary data",
    ),
    "has_a_fragile_reference": (
        "lambda x: whole(lambda x: x + x * x * x / 1024, x)",
        X,
        "lambda x: x + jnp.sqrt(x * x - x * x)",
        "with ordinary data",
    ),
    "has_no_launch": ("lambda x: 3 * x", X, "lambda x: 2 * x", "compared elements are wrong"),
}
NOT_COMPARED = {
    "is_too_large": ("double", "f32[2**20,128]", "lambda x: 2 * x", "too large"),
    "is_too_large_on_a_mesh": (EQUAL["is_sharded"][0], "sharded(f32[2**20,128])", "abs", "large"),
    "is_too_much_work": (
        "lambda x: pl.pallas_call(exp_forever, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)",
        "f32[1024,1024]",
        "lambda x: np.asarray(x)[10**9]",
        "over the budget",
    ),
    "has_no_table": ("lambda x, t: double(x)", f"{X}, i32[3]", "max", "`i32[...]` has no values"),
    "is_never_finite": ("double", X, "lambda x: x / 0", "not finite"),
}
LEFT_OUT = {
    "gives_no_gradient": (*EQUAL["has_a_mask"][:2], "lambda x, m: 2 * x + m", "gradient for `m`"),
    "needs_values_for_its_gradient": (
        "with_gradient(needs_values, lambda x, g: (g,))",
        X,
        "lambda x: 2 * x",
        "`jit` cannot trace it",
    ),
    "has_a_numpy_gradient": (
        "with_gradient(double, lambda x, g: (g,))",
        X,
        "lambda x: 2 * np.asarray(x)",
        "cannot differentiate the reference",
    ),
}
BAD_REFERENCES = {
    "referense": "cannot find the reference `referense`: NameError",
    "elsewhere:thrice": "cannot find the reference `elsewhere:thrice`: AttributeError",
    "3": "the reference `3` is int, and not a function",
    "lambda x: 1 // 0": "the reference `lambda x: 1 // 0` raises ZeroDivisionError",
    "jnp.dot": "the reference `jnp.dot` raises TypeError",
    "jnp.sum": "the reference `jnp.sum` returns f32[], but the function returns f32[16,128]",
    "lambda x: (x, x)": "returns (f32[16,128], f32[16,128]), but the function returns f32[16,128]",
    "abs, atol='a'": "`atol='a'` after the reference `abs` must be a number",
    "abs, data='huge'": "must be one or more of 'normal'",
    "abs, part=lambda out: out.x": "`part` of `abs` raises AttributeError",
}
CASES = EQUAL | DIFFERENT | NOT_COMPARED | LEFT_OUT


def _entry(name, arguments):
    written, word, clauses = arguments.partition(" for ")
    return f"cases.py:{name}({written}){word}{clauses}"


@pytest.fixture(scope="module")
def rows(shared_project):
    functions = "".join(f"{name} = {case[0]}\n" for name, case in CASES.items())
    shared_project.write("cases.py", textwrap.dedent(COMMON) + functions)
    shared_project.write("elsewhere.py", "def twice(x): return 2 * x")
    entries = [(_entry(name, case[1]), case[2]) for name, case in CASES.items()]
    with contextlib.chdir(shared_project.root):
        result = trace_files([], entries, shared_project.options(inspect=True))
    found = {}
    for row in result.rows:
        found.setdefault(row.entry.removeprefix("cases.py:").partition("(")[0], []).append(row)
    return found


@pytest.mark.parametrize("name", EQUAL)
def test_a_correct_kernel_is_quiet(rows, name):
    assert {(row.comparison.status, *row.findings) for row in rows[name]} == {("equal",)}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_difference_is_one_wrong_result(rows, name):
    [row] = rows[name]
    [finding] = row.findings
    assert (row.status, row.comparison.status, finding.name) == ("wrong", "differs", "wrong-result")
    assert DIFFERENT[name][3] in " ".join([finding.message, finding.label, *finding.notes])


@pytest.mark.parametrize("name", NOT_COMPARED | LEFT_OUT)
def test_what_is_not_compared_gets_a_note(rows, name):
    [row] = rows[name]
    assert row.comparison.status == ("equal" if name in LEFT_OUT else "not compared")
    notes = [each.message for each in row.findings if each.name == "partial-check"]
    assert any(CASES[name][3] in each for each in notes)
    assert "trace-failed" not in [each.name for each in row.findings]


def test_a_wider_tolerance_is_told(rows):
    assert "it multiplies in bfloat16" in rows["multiplies_as_a_chip"][0].comparison.remarks[0]


def test_a_bad_comment_is_an_error_that_names_the_reference(project):
    project.write("elsewhere.py", "")
    comments = "".join(
        f"# pallint: trace {X}\n# pallint: equals {reference}\ndef f{at}(x): return x\n"
        for at, reference in enumerate([*BAD_REFERENCES, "abs, tolerance=1", ""])
    )
    alone = "# pallint: equals abs\ndef g(x): ...\n# pallint: equals abs\ny = 1\n"
    result = trace_files([project.write("bad.py", comments + alone)], [], project.options())
    findings = sorted(result.findings, key=lambda each: each.place.span)
    wanted = [
        *BAD_REFERENCES.values(),
        "`tolerance` is not one of rtol, atol",
        "it must name one function",
        "needs a `# pallint: trace` of its own",
        "must stand above a top-level function",
    ]
    assert {each.name for each in findings} == {"trace-failed"}
    for words, finding in zip(wanted, findings, strict=True):
        assert words in finding.message
