import pytest

from pallint.trace.findings.pasted import explain_error
from pallint.trace.findings.wording import detail
from pallint.worker.entry_syntax import dtype_named

INDEX_MAP_TRACEBACK = """
Traceback (most recent call last):
  File "jax/_src/pallas/core.py", line 768, in to_block_mapping
TypeError: pick() takes 1 positional argument but 2 were given
"""


def rules_for(text):
    return [each.rule.name for each in explain_error(text).diagnoses]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            "ValueError: ... must return integer scalars. Output[0] has type float32[].",
            "index-map-non-integer",
        ),
        (
            "ValueError: ... must return integer scalars. Output[0] has type int32[1].",
            "index-map-non-scalar",
        ),
        (
            "\x1b[31mTypeError\x1b[0m: 'function' object is not iterable",
            "blockspec-swapped-arguments",
        ),
        ("ValueError: Can only load\n    scalars from SMEM", "tpu-scalar-vector-memory"),
        ("ValueError: Must wait an int32 value.", "semaphore-value-non-integer"),
        ("Offsets (4,) have lower rank than tiling (8, 4)", "tile-offset"),
        ("    assert batch_dims == ((), ())\nAssertionError", "triton-dot"),
        ("module 'jax.experimental.pallas' has no attribute 'load'", "removed-api"),
        ("module 'jax.experimental.pallas' has no attribute 'lod'", "unknown-api"),
        ("pallas_call() got an unexpected keyword argument 'num_warps'", "removed-api"),
        ("pallas_call() got an unexpected keyword argument 'gird'", "unknown-keyword"),
        (INDEX_MAP_TRACEBACK, "index-map-arity"),
    ],
)
def test_a_pasted_error_names_its_rule(text, name):
    assert rules_for(text) == [name]


@pytest.mark.parametrize("text", ["", "KeyError: 'batch'", "ZeroDivisionError: division by zero"])
def test_an_unrelated_error_names_none(text):
    assert rules_for(text) == []


@pytest.mark.parametrize(
    ("text", "short"),
    [
        (
            "VerificationError: Pallas encountered an internal verification error. Please file a "
            "bug. Error details: 'tpu.iota' op is wrong\n see current operation: %2 = tpu.iota",
            "'tpu.iota' op is wrong",
        ),
        (
            "JaxRuntimeError: INTERNAL: Mosaic failed to compile TPU kernel: Invalid vector type"
            '\n\nat location: loc("get"("/a.py":1:2))\n\nThe MLIR operation involved:',
            "Invalid vector type",
        ),
        ("ValueError: The kernel k at /a/b.py:3 is wrong", "ValueError: The kernel k is wrong"),
        ("AssertionError: ", "AssertionError"),
    ],
)
def test_an_error_is_cut_down_to_what_it_says_about_the_kernel(text, short):
    assert detail(text) == short


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bf16", "bfloat16"),
        ("u8", "uint8"),
        ("f8e4m3fn", "float8_e4m3fn"),
        ("int32", "int32"),
        ("f3", None),
    ],
)
def test_the_dtypes_of_an_entry(name, dtype):
    assert dtype_named(name) == dtype


def test_an_error_with_several_causes_names_them_all():
    found = rules_for("ValueError: Failed to infer a possible set of layouts.")
    names = {"mgpu-array-size", "mgpu-layout-conflict", "tile-offset", "wgmma-operands"}
    assert set(found) == names
