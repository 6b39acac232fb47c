"""Cutting a module into chunks, positions, and the text test."""

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider

from pallint.source.relevance import mentions_pallas
from pallint.source.site import Site
from pallint.source.syntax import SyntaxTree
from pallint.source.text import Source
from pallint.source.walk import walk
from tests.fixture_files import fixtures
from tests.reading import FILENAME, findings, program

BAD_SPEC = "pl.BlockSpec((8,), lambda i: (i / 2,))"


def test_chunks_are_definitions_with_their_decorators_and_the_code_between():
    text = 'A = """\ndef no(): ...\n"""\n@one\n# note\n@two(\n  3)\n'
    text += "def f(\n): ...\nclass C: ...\nB = 1\n"
    chunks = SyntaxTree(Source(FILENAME, text)).chunks
    assert [(one.name, one.first_row) for one in chunks] == [
        (None, 1),
        ("f", 4),
        ("C", 10),
        (None, 11),
    ]
    assert "".join(one.text for one in chunks) == text


def test_a_cut_inside_a_statement_falls_back_to_the_whole_module():
    text = program(f"def f():\n    return [\n{BAD_SPEC},\n]\n")
    assert [found.name for found in findings(text)] == ["index-map-non-integer"]


def test_a_syntax_error_is_found_in_a_definition_that_nothing_uses():
    (found,) = findings("import os\n\ndef unused():\n    x = = 1\n")
    assert (found.name, found.place.span.start) == ("syntax-error", (4, 9))


def test_syntax_newer_than_python_3_11_is_read():
    text = program(f"type Size = int\n\ndef f[T](x: T):\n    return {BAD_SPEC}\n")
    assert [found.name for found in findings(text)] == ["index-map-non-integer"]


@pytest.mark.parametrize("fixture", fixtures("good*.py")[::12], ids=repr)
def test_positions_agree_with_those_of_libcst(fixture):
    for chunk in SyntaxTree(Source(FILENAME, fixture.text)).chunks:
        ranges = MetadataWrapper(chunk.module, unsafe_skip_copy=True).resolve(PositionProvider)
        for node in walk(chunk.module):
            if isinstance(node, cst.BaseExpression | cst.BaseSmallStatement | cst.FunctionDef):
                ends = ranges[node].start, ranges[node].end
                expected = [(at.line + chunk.first_row - 1, at.column + 1) for at in ends]
                assert list(chunk.span(node)) == expected


def test_columns_survive_white_space_that_libcst_drops():
    (chunk,) = SyntaxTree(Source(FILENAME, "try: pass\nexcept E : é = 1 / 2\n")).chunks
    (division,) = (node for node in walk(chunk.module) if isinstance(node, cst.BinaryOperation))
    assert Site(division, chunk).text == "1 / 2"


@pytest.mark.parametrize(
    ("text", "is_relevant"),
    [
        ("from jax.experimental import pallas as pl", True),
        ("from jax.experimental import (\n    mesh_utils,  # first\n    pallas,\n)", True),
        ("from jax import lax, \\\n    pallas", True),
        ("import jax.pallas.tpu as pltpu", True),
        ("from .compat import pl\nspec = pl.BlockSpec()", True),
        ("from jax.experimental.mosaic.gpu.dialect_lowering import tile_offset", True),
        ("# a pallas kernel would be quicker", False),
        ("import polars as pl", False),
        ("from mine import (pallas_ops,\n" + "    name,\n" * 5000 + ")", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_text_test(text, is_relevant):
    assert mentions_pallas(text.encode()) == is_relevant
