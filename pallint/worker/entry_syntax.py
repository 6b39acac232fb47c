"""The call in an entry: Python, in which `f32[256,128]` stands for an array."""

import ast
import re
from typing import Any

ARRAY = "__pallint_array__"
_KINDS = {"f": "float", "bf": "bfloat", "i": "int", "s": "int", "u": "uint", "c": "complex"}
_PREFIXES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_DTYPE = re.compile(
    r"bool|key|(?:f|float)(?:16|32|64)|(?:bf|bfloat)16|(?:[isu]|u?int)(?:2|4|8|16|32|64)"
    r"|(?:c|complex)(?:64|128)|(?:f|float)[48]_?e\dm\d\w*"
)
_SCALAR = re.compile(rf"\b({_DTYPE.pattern})\s*\[\s*\]")


def dtype_named(name: str) -> str | None:
    """NumPy's name for `f32`, `bfloat16`, `f8e4m3fn` and the like."""
    if not _DTYPE.fullmatch(name):
        return None
    long = re.sub(r"^[a-z]+(?=\d)", lambda match: _KINDS.get(match[0], match[0]), name)
    return re.sub(r"(?<=\d)e(?=\d)", "_e", long)


def short_dtype(name: str) -> str:
    return re.sub(r"^[a-z]+(?=\d)", lambda match: _PREFIXES.get(match[0], match[0]), name)


def type_of(value: Any) -> str:
    """`f32[8,128]` for an array or an abstract value."""
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        return type(value).__name__
    return f"{short_dtype(str(value.dtype))}[{','.join(map(str, value.shape))}]"


class _Arrays(ast.NodeTransformer):
    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        dtype = dtype_named(node.value.id) if isinstance(node.value, ast.Name) else None
        if dtype is None:
            return self.generic_visit(node)
        shape = (
            node.slice if isinstance(node.slice, ast.Tuple) else ast.Tuple([node.slice], ast.Load())
        )
        return ast.Call(ast.Name(ARRAY, ast.Load()), [ast.Constant(dtype), shape], [])


def parse_call(text: str) -> ast.Expression:
    """Raises SyntaxError."""
    tree = ast.parse(_SCALAR.sub(r"\1[()]", text.strip()), mode="eval")
    return ast.fix_missing_locations(ast.Expression(_Arrays().visit(tree.body)))
