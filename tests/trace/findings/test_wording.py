import pytest

from pallint.trace.findings.wording import detail
from pallint.worker.entry_syntax import dtype_named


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
