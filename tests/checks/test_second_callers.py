"""Safe fixes change nothing for a caller that worked, with JAX as the judge.

Each fixable fixture is rewritten as one function with two callers. The first makes the fixture's
mistake. The second, in another module, passes what the fixed form has in its place.
"""

import ast
import copy
import re

import jax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pallint.target import parse_version
from tests.fixture_files import fixtures
from tests.judge.lowering import lower, trace
from tests.reading import apply_once, fixed_path, fixture_findings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# How the callers' values reach the place of the mistake, and what each caller passes.
ROUTES = {
    "condition": ("WRONG if choice else RIGHT", "True", False),
    "callback": ("choice(lambda: WRONG, lambda: RIGHT)", "lambda a, b: a()", lambda a, b: b()),
    "table": ("(lambda: WRONG, lambda: RIGHT)[choice]()", "0", 1),
}


def has_safe_fix(fixture):
    return any(one.fix and one.fix.applicability == "safe" for one in fixture_findings(fixture))


FIXABLE = [
    fixture
    for fixture in fixtures("bad*.py")
    if fixed_path(fixture).exists()
    and fixture.applies_to(parse_version(jax.__version__))
    and has_safe_fix(fixture)
]


def is_value(node):
    is_read = type(getattr(node, "ctx", ast.Load())) is ast.Load
    return isinstance(node, ast.expr) and is_read and not isinstance(node, ast.Slice | ast.Starred)


def either(wrong, right, route):
    class Filler(ast.NodeTransformer):
        def visit_Name(self, node):
            return {"WRONG": wrong, "RIGHT": right}.get(node.id, node)

    return Filler().visit(ast.parse(ROUTES[route][0], mode="eval").body)


def merge(wrong, right, route):
    """One tree that is either of two, by `choice`. None if no part of it can hold the choice."""
    if isinstance(wrong, list):
        parts = [merge(*pair, route) for pair in zip(wrong, right, strict=False)]
        if len(wrong) == len(right) and None not in parts:
            return parts
        is_block = all(isinstance(one, ast.stmt) for one in [*wrong, *right])
        test = either(ast.Constant(True), ast.Constant(False), route)
        return [ast.If(test, wrong, right)] if is_block else None
    if not isinstance(wrong, ast.AST) or not isinstance(right, ast.AST):
        return None
    if type(wrong) is type(right):
        merged = copy.copy(wrong)
        for field, one in ast.iter_fields(wrong):
            other = getattr(right, field)
            if (type(one), one) != (type(other), other):
                if (part := merge(one, other, route)) is None:
                    break
                setattr(merged, field, part)
        else:
            return merged
    return either(wrong, right, route) if is_value(wrong) and is_value(right) else None


def shared_program(fixture, route):
    imports, bodies = {}, []
    for text in (fixture.text, fixed_path(fixture).read_text(encoding="utf-8")):
        *statements, _ = ast.parse(text).body  # the last one calls `main`
        own = [one for one in statements if isinstance(one, ast.Import | ast.ImportFrom)]
        imports |= dict.fromkeys(map(ast.unparse, own))
        bodies.append([one for one in statements if one not in own])
    first = f"def first():\n    return shared({ROUTES[route][1]})()"
    frame = ast.parse(f"def shared(choice):\n    return main\n{first}")
    frame.body[0].body[:0] = merge(*bodies, route)
    return "\n".join([*imports, ast.unparse(ast.fix_missing_locations(frame)), ""])


def second_callers_result(text, fixture, route):
    module = {}
    exec(text, module)
    main = module["shared"](ROUTES[route][2])
    lower(main, fixture.target, fixture.chip)
    jaxpr = str(trace(main, fixture.target, fixture.chip).jaxpr)
    return re.sub(r"<string>:\d+|0x\w+", "", jaxpr)


def after_fixes(text, fixture, *grades):
    found = fixture_findings(fixture, text)
    return apply_once(text, [one for one in found if one.fix and one.fix.applicability in grades])


@pytest.mark.parametrize("fixture", FIXABLE, ids=repr)
@settings(derandomize=True, deadline=None, database=None)
@given(route=st.sampled_from(list(ROUTES)))
def test_safe_fixes_leave_a_working_caller_as_it_was(fixture, route):
    before = shared_program(fixture, route)
    after = after_fixes(before, fixture, "safe")
    if after != before:
        results = [second_callers_result(text, fixture, route) for text in (before, after)]
        assert results[0] == results[1]


@pytest.mark.parametrize("route", ROUTES)
def test_the_same_edit_harms_that_caller_if_it_is_applied_regardless(route):
    (fixture,) = (one for one in FIXABLE if one.rule == "specs-structure")
    before = shared_program(fixture, route)
    second_callers_result(before, fixture, route)
    with pytest.raises(ValueError, match="in_specs"):
        second_callers_result(after_fixes(before, fixture, "unsafe"), fixture, route)
