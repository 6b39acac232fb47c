"""The call in an entry: Python, in which `f32[256,128]` stands for an array.

A sweep is a call that ends in the clauses of a comprehension.
"""

import ast
import copy
import functools
import keyword
import re
from collections.abc import Callable
from typing import Any, NamedTuple

ARRAY = "__pallint_array__"
TERMS = ("rtol", "atol", "part", "data", "grad")  # the keywords that may follow a reference
DATA = {
    "normal": "ordinary data",
    "zeros": "rows of zeros",
    "ties": "many equal values",
    "large": "large values",
    "tiny": "tiny values",
    "negative": "negative values",
    "positive": "positive values",
}
ORDINARY_DATA = ("normal", "zeros", "ties")
_LONGEST_NAME = 40
_IMPORTED = re.compile(r"(?!lambda\b)(?:[\w.]+|[^\s,()'\"]+\.py):[\w.]+(?=\s*(?:,|$))")
_KINDS = {"f": "float", "bf": "bfloat", "i": "int", "s": "int", "u": "uint", "c": "complex"}
_PREFIXES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_DTYPE = re.compile(
    r"bool|key|(?:f|float)(?:16|32|64)|(?:bf|bfloat)16|(?:[isu]|u?int)(?:2|4|8|16|32|64)"
    r"|(?:c|complex)(?:64|128)|(?:f|float)[48]_?e\dm\d\w*"
)
_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_SCALAR = re.compile(rf"{_STRING}|\b(?!(?:{'|'.join(keyword.kwlist)})\b)(\w+)\s*\[\s*\]")
_TOKEN = re.compile(rf"{_STRING}|\w+|[][(){{}}]")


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


class ArrayType(NamedTuple):
    """What `f32[8,128]` is in the clauses of a sweep."""

    dtype: str
    shape: tuple[int, ...]


class _Arrays(ast.NodeTransformer):
    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        dtype = dtype_named(node.value.id) if isinstance(node.value, ast.Name) else None
        if dtype is None:
            return self.generic_visit(node)
        shape = (
            node.slice if isinstance(node.slice, ast.Tuple) else ast.Tuple([node.slice], ast.Load())
        )
        return ast.Call(ast.Name(ARRAY, ast.Load()), [ast.Constant(dtype), shape], [])


def parse(text: str) -> ast.expr:
    """A call, or for a sweep a generator expression. Raises SyntaxError."""
    python = _SCALAR.sub(lambda match: f"{match[1]}[()]" if match[1] else match[0], text.strip())
    call, clauses = split_clauses(python)
    return ast.parse(f"({call} {clauses}\n)" if clauses else call, mode="eval").body


def parse_equals(text: str) -> ast.Call:
    """The reference and its terms as arguments, with `module:name` as a string."""
    quoted = text.strip()
    if match := _IMPORTED.match(quoted):
        quoted = repr(match[0]) + quoted[match.end() :]
    tree = parse(f"equals({quoted}\n)")
    if not isinstance(tree, ast.Call) or len(tree.args) != 1 or not isinstance(tree.func, ast.Name):
        raise SyntaxError("it must name one function")
    if unknown := [each.arg or "**" for each in tree.keywords if each.arg not in TERMS]:
        raise SyntaxError(f"`{unknown[0]}` is not one of {', '.join(TERMS)}")
    return tree


def reference_text(equals: ast.Call) -> str:
    written = equals.args[0]
    return str(written.value) if isinstance(written, ast.Constant) else ast.unparse(written)


def short_name(reference: str) -> str:
    return f"`{reference}`" if len(reference) <= _LONGEST_NAME else "the reference"


def equals_text(equals: ast.Call) -> str:
    return ", ".join([reference_text(equals), *map(ast.unparse, equals.keywords)])


def split_clauses(text: str) -> tuple[str, str]:
    """What stands before the first `for` outside brackets, and the rest."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "for" and not depth:
            return text[: token.start()].rstrip(), text[token.start() :]
    return text, ""


def with_arrays(node: ast.expr) -> ast.Expression:
    """Returns the entry ready to compile, with a call of `ARRAY` for each array."""
    return ast.fix_missing_locations(ast.Expression(_Arrays().visit(copy.deepcopy(node))))


def evaluator(node: ast.expr) -> Callable[[dict[str, Any]], Any]:
    """A function from the global names to the expression's value."""
    return functools.partial(eval, compile(with_arrays(node), "<entry>", "eval"))


def names_in(node: ast.AST) -> list[str]:
    return list(dict.fromkeys(each.id for each in ast.walk(node) if isinstance(each, ast.Name)))
