"""Tells whether a test runs the current code in order to see it fail."""

import ast
import functools
import re
from collections.abc import Iterable
from typing import Any

from ..protocol import Location
from . import patching
from .frames import enclosing_statements

_EXPECTING = re.compile("raises", re.IGNORECASE)
_FAILING = re.compile(r"(?:\w+\.)?fail\(|assert (?:False|0)\b|raise AssertionError")
_open_blocks: list[object] = []


def install() -> None:
    patching.after_import(
        "unittest.case", lambda module: _watch(module.TestCase().assertRaises(Exception))
    )
    patching.after_import("pytest", lambda module: _watch(module.raises(Exception)))


def _watch(sample: object) -> None:
    """Tracks the open blocks of this kind, which a helper far from the launch may enter."""
    block: Any = type(sample)
    enter, leave = block.__enter__, block.__exit__

    @functools.wraps(enter)
    def entering(self: object) -> object:
        _open_blocks.append(self)
        return enter(self)

    @functools.wraps(leave)
    def leaving(self: object, *exception: object) -> object:
        __tracebackhide__ = True  # pytest reads this
        _open_blocks[:] = [each for each in _open_blocks if each is not self]
        return leave(self, *exception)

    block.__enter__, block.__exit__ = entering, leaving


def is_expected(callers: Iterable[Location]) -> bool:
    return bool(_open_blocks) or any(map(_stands_in_a_block, callers))


@functools.cache
def _stands_in_a_block(location: Location) -> bool:
    """Returns whether it is in a `raises` of any library, or a `try` that must raise."""
    return any(_expects(node, location.row) for node in enclosing_statements(location))


def _expects(node: ast.stmt, row: int) -> bool:
    if isinstance(node, ast.Try) and node.handlers and row < node.handlers[0].lineno:
        return _FAILING.match(ast.unparse((node.orelse or node.body)[-1])) is not None
    entered = (each.context_expr for each in node.items) if isinstance(node, ast.With) else ()
    return any(_EXPECTING.search(ast.unparse(e.func)) for e in entered if isinstance(e, ast.Call))
