"""What a function's own text says about its parameters."""

import ast
import re

from pallint.model.outline import ArrayHint
from pallint.trace.files import File, Function
from pallint.worker.entry_syntax import dtype_named

_DIMENSIONS = r"\[(?P<dimensions>[^\[\]\n]+)\]"


def _resolved(file: File, annotation: ast.expr) -> ast.expr:
    """An annotation, seen through quotes and through an alias in the same file."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        try:
            return ast.parse(annotation.value.strip(), mode="eval").body
        except SyntaxError:
            return annotation
    if isinstance(annotation, ast.Name):
        for node in file.tree.body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == annotation.id:
                return node.value
    return annotation


def alternatives(file: File, annotation: ast.expr | None) -> list[ast.expr]:
    """The members of an annotation that may be a union."""
    members = _members(_resolved(file, annotation)) if annotation else []
    return [_resolved(file, member) for member in members]


def _members(annotation: ast.expr) -> list[ast.expr]:
    match annotation:
        case ast.BinOp(left, ast.BitOr(), right):
            return [*_members(left), *_members(right)]
        case ast.Subscript(owner, inner) if ast.unparse(owner).endswith("Optional"):
            return [inner, ast.Constant(None)]
    return [annotation]


def static_names(function: Function) -> set[str]:
    """The parameters that a `jax.jit` decorator declares static."""
    keywords = (node for each in function.decorator_list for node in ast.walk(each))
    values = (
        k.value for k in keywords if isinstance(k, ast.keyword) and k.arg == "static_argnames"
    )
    names = (node for value in values for node in ast.walk(value))
    return {
        node.value
        for node in names
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def hint_in_text(file: File, function: Function, parameter: ast.arg) -> ArrayHint | None:
    """From `m, k = x.shape`, checks such as `x.ndim == 2`, and comments such as `# [m, k]`."""
    name = re.escape(parameter.arg)
    rows = range(function.lineno, (function.end_lineno or function.lineno) + 1)
    text = "\n".join(map(file.source.line, rows))
    checked = re.search(rf"\b{name}\.dtype (?:==|!=|(?:not )?in) \W?\w+\.(\w+)", text)
    dtype = dtype_named(checked[1]) if checked else None
    if (rank := _rank(name, text, file.source.line(parameter.lineno))) is not None:
        return ArrayHint((None,) * rank, dtype=dtype)
    return ArrayHint(dtype=dtype) if re.search(rf"\b{name}\.(?:shape|dtype|ndim)\b", text) else None


def _rank(name: str, text: str, own_line: str) -> int | None:
    if found := re.search(rf"\b(?:{name}\.ndim|len\({name}\.shape\)) [=!]= (\d)", text):
        return int(found[1])
    listed = (
        re.search(rf"^ *\(?(?P<dimensions>(?:\w+, ?)+\w*)\)? = {name}\.shape$", text, re.M)
        or re.search(rf"\b{name}\.shape [=!]= \((?P<dimensions>[^()*]+)\)", text)
        or re.search(rf"#[^\[]*{_DIMENSIONS}", own_line)
        or re.search(rf"^ +{name}: [^\[\n=]{{0,12}}{_DIMENSIONS}(?![,\]])", text, re.M)
    )
    return (
        len([each for each in listed["dimensions"].split(",") if each.strip()]) if listed else None
    )
