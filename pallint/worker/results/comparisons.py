"""Finds the comparison of arrays, if any, that has made a program or a test fail.

It loads neither jax nor NumPy.
"""

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from ..compat.frames import location_of
from ..process import expected_errors, frames, patching
from ..process.state import STATE
from ..protocol import Location

# The helpers of chex and of JAX's tests end in these.
_ASSERTIONS = (
    *("assert_allclose", "assert_array_equal", "assert_equal"),
    *("assert_array_almost_equal", "assert_almost_equal"),
)
PREDICATES = ("allclose", "array_equal")
_ABOUT_TYPES = ("shape", "dtype", "ndim", "size", "sharding")


class Comparison(NamedTuple):
    sides: tuple[Any, ...]
    options: Mapping[str, Any] | None  # such as `rtol`; None if it is written by hand
    callers: tuple[Location, ...]


def install() -> None:
    patching.after_import("numpy.testing", functools.partial(_wrap, _ASSERTIONS, _assertion))
    patching.after_import("numpy", functools.partial(_wrap, PREDICATES, predicate))


def _wrap(names: tuple[str, ...], watch: Callable[..., Any], module: ModuleType) -> None:
    for name in names:
        setattr(module, name, watch(getattr(module, name)))


def _assertion(compare: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(compare)
    def watched(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True  # pytest reads this
        try:
            compare(*args, **kwargs)
        except AssertionError:
            _remember(compare, args, kwargs)
            raise

    return watched


def predicate(compare: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compare)
    def watched(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        verdict = compare(*args, **kwargs)
        is_traced = hasattr(verdict, "_trace")
        if not is_traced and frames.is_authored(sys._getframe(1).f_code.co_filename):
            _remember(compare, args, kwargs)
        return verdict

    return watched


def _remember(compare: Callable[..., Any], args: Any, kwargs: Any) -> None:
    if STATE.is_watching and not expected_errors.is_expected(callers := frames.user_stack()):
        bound = _signature(compare).bind(*args, **kwargs)
        bound.apply_defaults()
        STATE.trust.comparison = Comparison(bound.args[:2], bound.arguments, callers)


_signature = functools.cache(inspect.signature)


def report_wrong_result(error: BaseException) -> bool:
    """Whether the error comes of a comparison on a launch's result, which is then reported."""
    raised = frames.raised_through(error)
    own = [pair for pair in raised if frames.is_user_file(pair[0].f_code.co_filename)]
    if not own or f"{__package__}.lineage" not in sys.modules:
        return False
    from . import mismatches

    (frame, offset), last = own[0], STATE.trust.comparison
    at = location_of(frame.f_code, offset)
    deciding = _deciding(at, is_assertion=isinstance(error, AssertionError))
    rows = {each.row for each in last.callers if each.filename == at.filename} if last else set()
    if any(node.lineno <= row <= (node.end_lineno or 0) for node in deciding for row in rows):
        return mismatches.report(*last)
    by_hand = (sides for node in deciding for sides in _sides(node, frame))
    return any(mismatches.report(sides, None, (at,)) for sides in by_hand)


def _deciding(at: Location, is_assertion: bool) -> list[ast.expr]:
    """The expressions for which the statement has failed, and those assigned to their names."""
    match frames.enclosing_statements(at):
        case [*_, ast.Assert(test)] if is_assertion:
            pass
        case [*_, ast.If(test), last] if _gives_up(last):
            pass
        case [*_, ast.Expr(test) | ast.Return(ast.expr() as test)] if is_assertion:
            pass
        case _:
            return []
    assigned = {
        target.id: node.value
        for node in sorted(frames.statements(at.filename), key=lambda each: each.lineno)
        if isinstance(node, ast.Assign)
        and node.lineno < at.row
        and _function_at(at) is _function_at(Location(at.filename, node.lineno))
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    return [test, *(assigned[name] for name in _names(test) if name in assigned)]


def _function_at(at: Location) -> ast.stmt | None:
    around = reversed(frames.enclosing_statements(at))
    return next((node for node in around if isinstance(node, ast.FunctionDef)), None)


def _gives_up(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Call(func=function)):
            return ast.unparse(function).endswith(("fail", "exit"))
    return isinstance(node, ast.Raise)


def _names(node: ast.AST) -> Iterator[str]:
    """Those that it uses for their values."""
    if isinstance(node, ast.Name):
        yield node.id
    elif not (isinstance(node, ast.Attribute) and node.attr in _ABOUT_TYPES):
        for child in ast.iter_child_nodes(node):
            yield from _names(child)


def _sides(expression: ast.expr, frame: FrameType) -> Iterator[tuple[Any, ...]]:
    """The values of each `a - b` and `a == b` between two variables."""
    values = {**frame.f_globals, **frame.f_locals}
    for node in ast.walk(expression):
        match node:
            case ast.BinOp(a, ast.Sub(), b) | ast.Compare(a, [ast.Eq()], [b]):
                names = _converted(a), _converted(b)
                if all(name in values for name in names):
                    yield tuple(values[name] for name in names)


def _converted(node: ast.expr) -> str:
    """The variable in `y`, `y.astype(...)` or `np.asarray(y)`, or nothing."""
    match node:
        case ast.Call(ast.Attribute(inner, "astype")):
            return _converted(inner)
        case ast.Call(ast.Attribute(_, "asarray" | "array"), [inner, *_]):
            return _converted(inner)
    return node.id if isinstance(node, ast.Name) else ""
