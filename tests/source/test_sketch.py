"""A sketch must mean what libcst's own parse means, or a finding could go unseen."""

import contextlib
import importlib.util
from collections import Counter
from pathlib import Path

import libcst as cst
import pytest

from pallint.checks.runner import check_exactly, check_sketch, static_checks
from pallint.model.build import build_model, sketch_model
from pallint.source.sketch import SketchError, sketch
from pallint.source.text import Source
from pallint.source.walk import walk
from pallint.target import Target
from tests.fixture_files import fixtures
from tests.reading import FILENAME, program, target_of

SHIPPED = Path(importlib.util.find_spec("jax").origin).parent / "experimental/pallas/ops"
EVERY_CONSTRUCT = """\
import a.b as c, d
from ..e.f import g as h
from . import *
@one(2)
class C(A, *more, key=1):
    x: int = 1
    y: T
def f(a, /, b: int = 1, *c, d, e=2.5, **g) -> None:
    global p, q
    a, *b = c = [1j, None, True, ..., b'x', 'y', {1, 2}, {1: 2, **g}, ()]
    a.b[1:2, ::3, i][j][k,] **= -a + ~b @ (not c) // d
    del a, b
    del c[0]
    if a < b <= c and d is not e or f in g:
        return lambda x=1: (y := x) if x else f(*a, k=1, **b)
    elif a:
        raise E
    else:
        if b:
            assert a, b
    for i in [x for x in y if x if z for w in x]:
        continue
    else:
        pass
    while {k: v for k, v in a}:
        break
    with a as b, c:
        yield {x for x in (y for y in z)}
        yield from a
    try:
        pass
    except E as error:
        pass
    else:
        pass
    finally:
        pass
"""


def outline(module):
    """The class of each node in order, with the text of the leaves."""
    nodes = (node for node in walk(module) if type(node) is not cst.ParamSlash)
    return [
        (
            type(node).__name__,
            type(getattr(node, "operator", None)).__name__,
            text if isinstance(text := getattr(node, "value", None), str) else None,
        )
        for node in nodes
    ]


def summary(model):
    calls = Counter({name: len(found) for name, found in model.calls_by_name.items()})
    return len(model.launches), len(model.index_maps), len(model.accesses), +calls


def test_a_sketch_has_the_nodes_of_the_parse():
    assert outline(sketch(EVERY_CONSTRUCT)) == outline(cst.parse_module(EVERY_CONSTRUCT))


@pytest.mark.parametrize("text", ["async def f(): pass", "x = = 1", "x = '\0'"], ids=range(3))
def test_other_text_is_left_to_libcst(text):
    assert sketch(text) is None


@pytest.mark.parametrize("path", sorted(SHIPPED.rglob("*.py"))[::3], ids=lambda path: path.name)
@pytest.mark.slow
def test_the_kernels_that_ship_in_jax_give_the_same_model(path):
    source = Source.from_bytes(str(path), path.read_bytes())
    assert summary(sketch_model(source, Target())) == summary(build_model(source, Target()))


def test_the_names_that_a_case_binds_hide_outer_ones():
    text = (
        "from jax.experimental import pallas as pl\n"
        "match value:\n"
        "    case [pl, *_] | {'key': 1, **pl}: pl.BlockSpec()\n"
        "    case _: pl.BlockSpec()\n"
    )
    source = Source(FILENAME, text)
    assert summary(sketch_model(source, Target())) == summary(build_model(source, Target()))


@pytest.mark.parametrize("field", ["lpar", "whitespace_after_func"])
def test_a_rule_that_reads_layout_gets_the_exact_tree(field):
    def check(model):
        assert getattr(model.launches[0].call.site.node, field) is not None
        return []

    arguments = Source(FILENAME, program("pl.pallas_call(k, x)")), Target(), {"kernel-arity": check}
    with pytest.raises(SketchError):
        check_sketch(*arguments)
    assert check_exactly(*arguments).findings == []


def test_a_bug_in_a_rule_is_not_taken_for_a_gap_in_the_sketch():
    checks = {"kernel-arity": lambda model: model.launches[0].call.site.node.no_such_field}
    result = check_sketch(Source(FILENAME, program("pl.pallas_call(k, x)")), Target(), checks)
    assert [found.name for found in result.findings] == ["internal-error"]


@pytest.mark.slow
def test_correct_code_rarely_needs_a_second_pass():
    near_misses, settled = fixtures("good*.py"), 0
    for fixture in near_misses:
        arguments = Source(FILENAME, fixture.text), target_of(fixture), static_checks()
        with contextlib.suppress(SketchError):
            assert check_sketch(*arguments) == check_exactly(*arguments)
            settled += 1
    assert settled > 0.95 * len(near_misses)
