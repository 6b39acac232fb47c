"""`explain` on errors as people paste them. tests/judge gives it those of the fixtures."""

import json
import textwrap

import pytest

from pallint.trace.findings.pasted import explain_error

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


def test_an_error_with_several_causes_names_them_all():
    found = rules_for("ValueError: Failed to infer a possible set of layouts.")
    names = {"mgpu-array-size", "mgpu-layout-conflict", "tile-offset", "wgmma-operands"}
    assert set(found) == names


ERROR = "NotImplementedError: `broadcast_to` is a Triton-specific primitive. Please consider"
LOG = "(Worker rank=0 pid=25) ERROR 06-17 19:23:59 [core.py:527] "


def narrow(text, margin):
    return textwrap.indent(textwrap.fill(text, 24), margin)


@pytest.mark.parametrize(
    "text",
    [
        narrow(ERROR, "> > "),
        narrow(ERROR, "E   "),
        narrow(ERROR, LOG),
        narrow(ERROR, "[rank0]: 2026-01-02T03:04:05.6Z "),
        narrow(ERROR, "│ ").replace("\n", " │\r\n"),
        json.dumps(narrow(ERROR, "\x1b[31m")),
        ERROR.replace("specific", "spe\ncific").replace("`", "").upper(),
        ERROR.partition("imitive")[0] + "...",
        "a Triton-specific primitive",
        f"{ERROR}\n" + "allocation 1: 4 bytes\n" * 10_000,
    ],
    ids=range(10),
)
def test_an_error_survives_pasting(text):
    assert [each.cause_name for each in explain_error(text).diagnoses] == ["foreign-operation"]


@pytest.mark.parametrize(
    "text",
    [
        "NotImplementedError: `broadcast_to` is a",
        "TypeError: Linear.__init__() got an unexpected keyword argument 'bias'",
        "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "ValueError: Incompatible shapes for broadcasting: shapes=[(8,), (4,)]",
        "XlaRuntimeError: INTERNAL: Mosaic failed to compile TPU kernel",
        "NotImplementedError: this operation is not supported",
    ],
)
def test_too_little_or_another_programs_error_is_not_guessed_at(text):
    assert rules_for(text) == []


def test_an_error_that_any_jax_code_can_raise_is_explained_below_a_frame_of_pallas():
    frame = 'File "jax/_src/pallas/pallas_call.py", line 1, in _trace_kernel_to_jaxpr'
    error = "ValueError: Incompatible shapes for broadcasting: shapes=[(8,), (4,)]"
    assert rules_for(f"{frame}\n{error}") == ["shape-mismatch"]


def test_the_source_that_a_notebook_shows_around_a_frame_is_not_the_error():
    text = """
File jax/_src/pallas/mosaic/lowering.py:12, in load(ctx)
     10     raise ValueError("Loads are only allowed on VMEM and SMEM references")
     11   if shape:
---> 12     raise ValueError(message)

ValueError: Can only load scalars from SMEM
"""
    assert rules_for(text) == ["tpu-scalar-vector-memory"]


@pytest.mark.parametrize(
    ("folder", "name"), [("mosaic", "tpu-dot-accumulator"), ("triton", "triton-dot")]
)
def test_the_frames_tell_which_backend_is_meant(folder, name):
    error = "NotImplementedError: Unsupported dot precision: HIGH"
    assert name in rules_for(error)
    assert rules_for(f'File "jax/_src/pallas/{folder}/lowering.py", line 1\n{error}') == [name]


def test_a_missing_primitive_gets_the_workaround_for_its_backend():
    def help_on(backend):
        found = explain_error(f"Unimplemented primitive in Pallas {backend} lowering: cumsum")
        return found.diagnoses[0].workaround(found.text, found.backend)

    assert "triangular" in help_on("TPU")
    assert "triangular" not in help_on("Mosaic GPU")


def test_unknown_words_are_placed_by_their_operation():
    frame = 'File "jax/_src/pallas/mosaic_gpu/primitives.py", line 1, in _tcgen05_mma_lowering'
    found = explain_error(f"{frame}\nAssertionError")
    assert (found.diagnoses[0].rule.name, found.operation) == ("tcgen05-operands", "tcgen05_mma")


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("KeyError: 'batch'", "pallint run SCRIPT"),
        ("FAILED tests/test_a.py::test_b - KeyError", "pallint run -m pytest"),
        (
            'File "/my work/a.py", line 3, in <module>\nMosaic failed to compile TPU kernel: ?',
            "pallint run --target tpu --compile '/my work/a.py'",
        ),
    ],
)
def test_the_command_that_finds_the_line(text, command):
    assert explain_error(text).command == command


def test_a_chip_that_halts_on_a_semaphore():
    text = "Semaphore (scratch argument 1) has a nonzero value upon exit from a Mosaic kernel."
    [found] = explain_error(text).diagnoses
    assert (found.rule.name, found.cause_name) == ("dma-unpaired", "leftover-signal")


def test_a_rule_that_only_the_compiler_finds_is_offered_with_compile():
    found = explain_error("cannot statically prove that index in dimension 0 is a multiple of 8")
    assert found.diagnoses[0].rule.name == "tpu-unaligned-access"
    assert found.command == "pallint run --compile SCRIPT"
