"""A function that is evidently a kernel is checked as one, and a host function is not."""

import pytest

from pallint.target import Target
from tests.reading import findings, names, program
from tests.releases import LAST_WITH_TRITON

PRINT = 'jax.debug.print("{} {}", a[...], b[...])'
TWO_ARRAYS = ["debug-print-multiple-arrays"]


def function(*lines, indent=""):
    body = "".join(f"{indent}    {line}\n" for line in lines)
    return f"{indent}def f(a, b, out):\n{body}"


@pytest.mark.parametrize(
    "evidence",
    [
        "out[pl.ds(0, 8)] = a[:8]",
        "out[...] = pltpu.roll(a[...], 1, 0)",
        "out[pl.program_id(0)] += 1",
        "@pl.when(a[0] > 0)\n    def _(): out[0] = 1",
        "store(out, pl.program_id(0))",
    ],
)
def test_a_function_that_stores_and_uses_pallas_is_a_kernel(evidence):
    assert names(function(PRINT, evidence)) == TWO_ARRAYS


@pytest.mark.parametrize(
    "line",
    [
        "return a",
        "out[...] = a[...]",
        "out[pl.cdiv(n, 8)] = pltpu.get_tpu_info()",
        "out[...] = pl.pallas_call(kernel, a)(a[pl.ds(0, 8)])",
        "return a[pl.ds(0, 8)]",
        "def kernel(out): out[pl.program_id(0)] = 0",
    ],
)
def test_a_host_function_may_print_two_arrays(line):
    assert names(function(PRINT, line)) == []


@pytest.mark.parametrize(
    ("name", "out", "expected"),
    [("add_kernel", "o_ref", TWO_ARRAYS), ("add", "o_ref", []), ("kernel_in_numpy", "out", [])],
)
def test_in_a_file_with_pallas_the_names_may_tell(name, out, expected):
    text = f"def {name}(a, b, {out}):\n    {PRINT}\n    {out}[...] = a[...]\n"
    assert names(text) == expected
    assert findings(f"import jax\n{text}") == []


@pytest.mark.parametrize("around", ["def make(n):\n", "class Kernels:\n"])
def test_a_kernel_may_be_nested(around):
    assert names(around + function(PRINT, "out[pl.ds(0, 8)] = 0", indent="    ")) == TWO_ARRAYS


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("if x_ref[...].sum() > 0: pass", ["python-control-flow-on-tracer"]),
        ("y = jnp.exp(x_ref)", ["ref-used-as-value"]),
        ("y = x_ref[step : step + 8]", []),
        ("y = x_ref[step : step + 8, :]", ["traced-slice"]),
        ("y = jnp.exp(scale) if scale > 0 else sizes[0] + len(sizes[1:])", []),
        ("y = x_ref[...] * TABLE", []),
        ("return x_ref[...]", []),
    ],
)
def test_only_what_no_launch_could_excuse_is_reported(line, expected):
    text = f"""
TABLE = jnp.ones(8)
def helper(x_ref, o_ref, scale, sizes):
    step = pl.program_id(0)
    o_ref[...] = x_ref[...]
    {line}
"""
    assert names(text) == expected


def test_the_backend_is_the_one_whose_functions_the_kernel_calls():
    text, unsupported = function("out[...] = jnp.cumsum(a[...] + {})"), ["unsupported-primitive"]
    assert names(text.format("pltpu.roll(b[...], 1, 0)")) == unsupported
    assert names(text.format("plt.load(b)"), Target("tpu", (), LAST_WITH_TRITON)) == []
    assert names(text.format("pl.program_id(0)"), Target("tpu")) == unsupported
    assert names(text.format("pl.program_id(0)")) == []


def test_the_finding_says_why_it_takes_the_function_for_a_kernel():
    (found,) = findings(program(function(PRINT, "out[pl.ds(0, 8)] = 0")))
    assert [note.message for note in found.related] == ["this is evidently a kernel"]
