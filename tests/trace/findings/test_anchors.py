"""Where each kind of anchor stands. Nothing here runs the program."""

import pytest

from pallint.target import NEWEST_JAX, Target
from pallint.trace.files import Files
from pallint.trace.findings.locate.anchors import Locator
from pallint.trace.plan.outlines import Outlines
from pallint.worker.protocol import (
    Argument,
    Context,
    Location,
    Parameter,
    Part,
    Positional,
    Rebinding,
    Returned,
)

PROGRAM = """\
import functools
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

ROWS = 8

def kernel(x_ref, o_ref, *, steps):
    o_ref = lax.fori_loop(0, steps, add, 0)
    stream = pltpu.emit_pipeline(add, grid=(7,), in_specs=[first, second])
    stream(x_ref)

def offsets(i):
    row = i * ROWS
    return row, 0

def options(n):
    return dict(grid=(n // ROWS,))

def plain(x, width=256):
    other = pl.pallas_call(kernel, x, grid=(9,))(x)
    spec = pl.BlockSpec((ROWS, width), offsets)
    params = pltpu.CompilerParams(dimension_semantics=["parallel"])
    body = functools.partial(kernel, steps=5)
    return pl.pallas_call(body, other, in_specs=[spec], compiler_params=params)(other)

def indirect(x, flags):
    specs = [pl.BlockSpec((8, 128), offsets) for _ in flags]
    return pl.pallas_call(kernel, x, in_specs=specs, **options(64))(x)

def named(x):
    pl.kernel(kernel, scratch_types=dict(tile=first, done=second))(x)
    pl.kernel(add, scratch_types={"tile": first, "done": second})(x)

plain(x, 512)
"""


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM)
    return Program(str(path))


class Program:
    def __init__(self, filename):
        self.filename, self.files = filename, Files()

    def call(self, start):
        """The innermost call whose text starts like this."""
        source = self.files[self.filename]
        *_, node = (n for n in source.calls if self.text(source.place_of(n)).startswith(start))
        return Location(
            self.filename, node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
        )

    def function(self, name):
        return Location(self.filename, PROGRAM[: PROGRAM.index(f"def {name}")].count("\n") + 1)

    def text(self, place):
        return self.files[self.filename].source.slice(place.span)

    def resolve(self, anchor, launch="pl.pallas_call(body", **context):
        outlines = Outlines(self.files, Target("tpu", (), NEWEST_JAX))
        locator = Locator(outlines, Context(self.call(launch), **context))
        return [self.text(note.place) for note in locator.resolve("here", anchor)]


def test_an_item_comes_with_its_definition_and_the_sizes_of_the_running_call(program):
    item = Argument(program.call("pl.pallas_call(body"), ("in_specs",), 0)
    definition = ["spec", "pl.BlockSpec((ROWS, width), offsets)", "8"]
    assert program.resolve(item) == [*definition, "256"]
    assert program.resolve(item, callers=(program.call("plain(x, 512"),)) == [*definition, "512"]


@pytest.mark.parametrize("launch", ["pl.kernel(kernel", "pl.kernel(add"])
def test_the_items_of_a_dict_count_in_the_order_of_their_keys(program, launch):
    item = Argument(program.call(launch), ("scratch_types",), 0)
    assert program.resolve(item, launch) == ["second"]


def test_an_argument_is_found_inside_the_compiler_parameters(program):
    anchor = Argument(program.call("pl.pallas_call(body"), ("dimension_semantics",))
    assert program.resolve(anchor) == ['["parallel"]']


def test_the_argument_of_another_launch_is_not_taken(program):
    assert program.resolve(Argument(program.call("pl.pallas_call(body"), ("grid",))) == []


def test_the_model_finds_an_argument_that_a_helper_gives(program):
    launch = "pl.pallas_call(kernel, x, in_specs"
    assert program.resolve(Argument(program.call(launch), ("grid",)), launch) == [
        "(n // ROWS,)",
        "8",
    ]


def test_a_stamp_finds_the_item_of_a_computed_list(program):
    launch = "pl.pallas_call(kernel, x, in_specs"
    item = Argument(program.call(launch), ("in_specs",), 1)
    stamp = Part("item", program.call("pl.BlockSpec((8"), keyword="in_specs", item=1)
    assert program.resolve(item, launch, parts=(stamp,))[0] == "pl.BlockSpec((8, 128), offsets)"
    assert program.resolve(item, launch)[0] == "specs"


def test_a_pipeline_is_found_from_the_line_that_runs_it(program):
    assert program.resolve(Argument(program.call("stream("), ("grid",))) == ["(7,)"]
    assert program.resolve(Argument(program.call("stream("), ("in_specs",), 1)) == ["second"]


def test_a_bound_is_followed_through_a_partial(program):
    assert program.resolve(Positional(program.call("lax.fori_loop"), 1))[:2] == ["steps", "5"]


def test_a_result_comes_with_its_assignments(program):
    found = program.resolve(Returned(program.function("offsets")))
    assert found == ["row, 0", "i * ROWS", "8"]


def test_a_parameter_and_its_rebinding(program):
    kernel = program.function("kernel")
    assert program.resolve(Parameter(kernel, "o_ref")) == ["o_ref"]
    assert program.resolve(Rebinding(kernel, "o_ref")) == ["o_ref"]
    assert program.resolve(Rebinding(kernel, "x_ref")) == []
