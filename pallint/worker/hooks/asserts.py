"""Compiles the user's code so that a failed `assert` asks whether a stand-in is to blame."""

import ast
import builtins
import functools
import importlib.machinery
from types import CodeType, ModuleType
from typing import Any

from . import comparisons, patching
from .frames import is_user_file

_HANDLER = """
try:
    pass
except AssertionError:
    if not _pallint_forgives():
        raise
"""


def install() -> None:
    vars(builtins)["_pallint_forgives"] = comparisons.forgives_assert
    _hook_imports()
    patching.after_import("_pytest.assertion.rewrite", _hook_pytest)


def guarded(tree: ast.Module) -> ast.Module:
    return _Guard().visit(tree)  # type: ignore[no-any-return]


def compile_file(source: bytes, filename: str) -> CodeType:
    return compile(guarded(ast.parse(source, filename)), filename, "exec", dont_inherit=True)


class _Guard(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        """An expression holds no statement, and may be too deep to visit."""
        return node if isinstance(node, ast.expr) else super().generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        handler = ast.parse(_HANDLER).body[0]
        assert isinstance(handler, ast.Try)
        for each in ast.walk(handler):
            ast.copy_location(each, node)
        handler.body = [node]
        return handler


def _hook_imports() -> None:
    """Such code is neither read from the cache of bytecode nor written to it."""
    loader = importlib.machinery.SourceFileLoader
    original = loader.get_code
    is_user_file(__file__)  # its first call imports modules, which must not come back here

    @functools.wraps(original)
    def get_code(self: Any, name: str) -> CodeType | None:
        if is_user_file(self.path) and b"assert" in (source := self.get_data(self.path)):
            return compile_file(source, self.path)
        return original(self, name)

    loader.get_code = get_code  # type: ignore[assignment,method-assign]


def _hook_pytest(module: ModuleType) -> None:
    """pytest compiles the tests itself, and has a cache that other runs share."""
    original = module.rewrite_asserts
    vars(module).update(
        rewrite_asserts=lambda tree, *args, **kwargs: original(guarded(tree), *args, **kwargs),
        PYC_TAIL=f".pallint{module.PYC_TAIL}",
    )
