"""Derives arguments for a function that has no entry, from its signature and its launches."""

import ast
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from pallint.model.outline import ArrayHint, Caller
from pallint.trace.places import File, Function
from pallint.trace.worker.entry_syntax import dtype_named, short_dtype


class Guess(NamedTuple):
    call: str
    is_exact: bool  # the function's text fixes every argument
    has_only_arrays: bool  # no number or flag had to be made up


class _Style(NamedTuple):
    """One way to fill in what is unknown."""

    rank: int
    size: int
    dtype: str


# Small and large, and of each kind of dtype: an error that all of them meet is not the guess's.
_STYLES = (
    _Style(2, 256, "f32"),
    _Style(2, 128, "bf16"),
    _Style(1, 1024, "f32"),
    _Style(3, 128, "f32"),
    _Style(4, 128, "bf16"),
    _Style(2, 2048, "i32"),
)
_LEADING = 2  # the size of a dimension before the last two
_JAXTYPING = {"Float": None, "Inexact": None, "Real": None, "Num": None, "Shaped": None,
              "Int": "i32", "Integer": "i32", "UInt": "u32", "Key": "key"}  # fmt: skip
_INDICES = re.compile(
    r"(?:^|_)(?:ids?|idx|ind(?:ex|ices)|lens?|lengths?|order|offsets?|sizes)(?:_|$)"
)
_SIZE = re.compile(r"^(?:[bt][a-z]|[kmn])$|block|tile|chunk|size|dim|width|rows|cols|len")
_COUNT = re.compile(r"^(?:num|n)_|count|stages|steps|axis")
_REAL = re.compile(r"scale|eps|alpha|beta|rate|slope|temperature|threshold|^lr$")
_FLAG = re.compile(r"^(?:is|use|has|with)_|causal|interpret|debug|transpose")


class _Value(NamedTuple):
    text: str
    is_exact: bool = False
    is_array: bool = True


def guesses(file: File, caller: Caller) -> list[Guess]:
    functions = (node for node in reversed(file.tree.body) if isinstance(node, Function))
    function = next((node for node in functions if node.name == caller.name), None)
    if function is None:
        return []
    return list(dict.fromkeys(_guess(file, function, caller, style) for style in _STYLES))


def _guess(file: File, function: Function, caller: Caller, style: _Style) -> Guess:
    values, arguments = [], []
    for parameter, is_keyword in _required(function.args):
        values.append(_value(file, parameter, caller.arrays.get(parameter.arg), style))
        arguments.append(f"{parameter.arg}={values[-1].text}" if is_keyword else values[-1].text)
    is_open = function.args.vararg is not None or function.args.kwarg is not None
    return Guess(
        f"{function.name}({', '.join(arguments)})",
        not is_open and all(value.is_exact for value in values),
        not is_open and all(value.is_array for value in values),
    )


def _required(arguments: ast.arguments) -> Iterator[tuple[ast.arg, bool]]:
    positional = [*arguments.posonlyargs, *arguments.args]
    yield from ((each, False) for each in positional[: len(positional) - len(arguments.defaults)])
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    yield from ((each, True) for each, default in keywords if default is None)


def _value(file: File, parameter: ast.arg, hint: ArrayHint | None, style: _Style) -> _Value:
    annotation = _resolved(file, parameter.annotation)
    if annotated := _from_jaxtyping(annotation, hint or ArrayHint(), style):
        return annotated
    if hint is not None:
        return _from_hint(parameter.arg, hint, style)
    kind = ast.unparse(annotation) if annotation else ""
    if "None" in kind or kind.startswith("Optional"):
        return _Value("None", is_array=False)
    if static := _static(parameter.arg.lower(), kind, style):
        return _Value(static, is_array=False)
    return _from_hint(parameter.arg, ArrayHint(), style)._replace(is_array="Array" in kind)


def _resolved(file: File, annotation: ast.expr | None) -> ast.expr | None:
    """An annotation, seen through quotes and through an alias in the same file."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        try:
            return ast.parse(annotation.value.strip(), mode="eval").body
        except SyntaxError:
            return None
    for node in file.tree.body if isinstance(annotation, ast.Name) else ():
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == annotation.id:  # type: ignore[union-attr]
            return node.value
    return annotation


def _static(name: str, kind: str, style: _Style) -> str | None:
    if "Array" in kind:
        return None
    if kind == "bool" or (not kind and _FLAG.search(name)):
        return "False"
    if kind == "float" or (not kind and _REAL.search(name)):
        return "1.0"
    if "dtype" in name or "DType" in kind:
        return f"jnp.{dtype_named(style.dtype)}"
    if kind in ("int", "") and _COUNT.search(name):
        return "0" if "axis" in name else "2"
    if kind == "int" or (
        not kind and _SIZE.search(name) and not _INDICES.search(name) and name != "k"
    ):
        return "128"
    return None


def _from_jaxtyping(annotation: ast.expr | None, hint: ArrayHint, style: _Style) -> _Value | None:
    """For `Float[Array, "batch 128"]`. Every named dimension of one place gets the same size."""
    match annotation:
        case ast.Subscript(owner, ast.Tuple([_, ast.Constant(str(dimensions))])):
            category = ast.unparse(owner).rpartition(".")[2]
        case _:
            return None
    exact = dtype_named(category.lower())
    if exact is None and category not in _JAXTYPING:
        return None
    words = [word.rpartition("=")[2].lstrip("#_?") for word in dimensions.split()]
    fixed = [word for word in words if word != "..." and not word.startswith("*")]
    sizes = [int(word) if word.isdecimal() else _named_size(word, style) for word in fixed]
    floating = style.dtype if style.dtype != "i32" else "f32"
    dtype = short_dtype(exact or hint.dtype or _JAXTYPING[category] or floating)
    if fixed != words:
        sizes = [style.size] * max(min(style.rank, 2) - len(sizes), 0) + sizes
    return _Value(_array(dtype, sizes), exact is not None and all(map(str.isdecimal, words)))


def _named_size(name: str, style: _Style) -> int:
    is_small = re.fullmatch(r"b|h|batch.*|.*heads?|.*groups?|experts?", name, re.IGNORECASE)
    return _LEADING if is_small else style.size


def _from_hint(name: str, hint: ArrayHint, style: _Style) -> _Value:
    is_table = hint.is_prefetch or _INDICES.search(name) is not None
    dtype = short_dtype(hint.dtype) if hint.dtype else "i32" if is_table else style.dtype
    rank = len(hint.shape or hint.block or ()) or (1 if is_table else style.rank)
    sizes = []
    for axis in range(0 if hint.shape == () else rank):
        block = hint.block[axis] if hint.block and len(hint.block) == rank else None
        usual = _LEADING if hint.is_prefetch or axis < rank - 2 else style.size
        sizes.append((hint.shape and hint.shape[axis]) or math.lcm(usual, block or 1))
    return _Value(_array(dtype, sizes))


def _array(dtype: str, sizes: list[int]) -> str:
    return f"{dtype}[{','.join(map(str, sizes))}]"
