"""A comparison that fails only because of a stand-in is counted, and the program goes on."""

import ast
import functools
import re
import sys
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import Any

from ..protocol import ComparisonExcused, error_text
from . import escapes, expected_errors, frames, patching
from .state import STATE

# JAX's and chex's comparisons end in these.
_NUMPY_COMPARISONS = re.compile(r"assert_($|allclose|almost|approx|array_(?!compare)|equal)")
_UNITTEST_COMPARISONS = re.compile(
    r"assert(True|False|(Not)?(Almost)?Equal|(Greater|Less)(Equal)?|(Not)?In"
    r"|(Sequence|List|Tuple|Set|Dict|Count)Equal|(Not)?Between|SequenceAlmostEqual)$"
)
_ABOUT_TYPES = re.compile(
    r"\((?:shapes|dtypes) .* mismatch\)|Tuples differ: \([\d, ]*\) != \([\d, ]*\)"
)
_JUDGED = "_pallint_is_real"


def install() -> None:
    patching.after_import("numpy.testing", lambda module: _wrap(module, _NUMPY_COMPARISONS))
    for name in ("unittest.case", "absl.testing.absltest"):
        patching.after_import(name, _wrap_test_case)


def _wrap_test_case(module: ModuleType) -> None:
    _wrap(module.TestCase, _UNITTEST_COMPARISONS)


def _wrap(owner: object, names: re.Pattern[str]) -> None:
    for name in filter(names.match, list(vars(owner))):
        setattr(owner, name, _forgiving(getattr(owner, name)))


def _forgiving(comparison: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(comparison)
    def compare(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # pytest reads this
        try:
            return comparison(*args, **kwargs)
        except AssertionError as error:
            if _is_about_types(error, args) or not _forgive(sys._getframe()):
                setattr(error, _JUDGED, True)
                raise

    return compare


def _is_about_types(error: BaseException, compared: Iterable[object]) -> bool:
    is_type = (isinstance(each, type) or hasattr(each, "isbuiltin") for each in compared)
    return any(is_type) or _ABOUT_TYPES.search(error_text(error)) is not None


def forgives_assert() -> bool:
    """Called by the handler around an `assert`, whose test may also have failed further down."""
    error = sys.exception()
    is_own = error is not None and len(frames.raised_through(error)) == 1
    return is_own and _forgive(sys._getframe(1))


def _forgive(frame: FrameType) -> bool:
    statement = escapes.exposed_statement() if STATE.is_watching else None
    if statement is None or not statement.uses:
        return False
    callers = frames.user_stack(frame)
    if expected_errors.is_expected(callers):
        return False
    STATE.unchecked_comparisons += 1
    STATE.emit(ComparisonExcused(callers[0]))
    return True


def is_from_stand_in(error: BaseException) -> bool:
    """Whether the error that ends a program or a test is such a comparison, written by hand."""
    statement = escapes.exposed_statement(frames.raised_through(error))
    if statement is None or hasattr(error, _JUDGED) or _is_about_types(error, ()):
        return False
    if isinstance(error, AssertionError | ArithmeticError) and statement.uses:
        return True
    return statement.under is not None and _gives_up(statement.node)


def _gives_up(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Call(func=function)):
            return ast.unparse(function).endswith(("fail", "exit"))
    return isinstance(node, ast.Raise)
