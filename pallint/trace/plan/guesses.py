"""Derives arguments for a function that has no entry, from its signature and its launches."""

import ast
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from pallint.model.outline import ArrayHint, Caller
from pallint.trace.files import File, Function
from pallint.trace.plan.signatures import alternatives, hint_in_text, static_names
from pallint.worker.entry_syntax import dtype_named, short_dtype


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
    _Style(2, 1024, "bf16"),
    _Style(2, 2048, "i32"),
)
_LEADING = 2  # the size of a dimension before the last two
_JAXTYPING = {"Float": None, "Inexact": None, "Real": None, "Num": None, "Shaped": None,
              "Int": "i32", "Integer": "i32", "UInt": "u32", "Key": "key"}  # fmt: skip
_INDICES = re.compile(
    r"(?:^|_)(?:ids?|idx|ind(?:ex|ices)|lens?|lengths?|order|offsets?|sizes)(?:_|$)"
)
_COUNT = re.compile(r"^(?:num|n)_|count|stages|steps|axis")
_BY_ANNOTATION = {"bool": "False", "float": "1.0", "int": "128", "str": "'name'"}
_BY_NAME = (
    (r"^(?:is|use|has|with)_|causal|interpret|debug", "False"),
    (r"scale|eps|alpha|beta|rate|slope|temperature|threshold|^lr$", "1.0"),
    (r"^(?:[bt][a-z]|[mn])$|block|tile|chunk|size$|dim$|width|^rows$|^cols$", "128"),
)


class _Argument(NamedTuple):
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
    values, arguments, static = [], [], static_names(function)
    for parameter, is_keyword in _required(function.args):
        hint = caller.arrays.get(parameter.arg)
        if not (hint and (hint.shape or hint.block)) and parameter.arg not in static:
            found = hint_in_text(file, function, parameter)
            hint = (
                hint._replace(shape=found.shape, dtype=found.dtype)
                if hint and found
                else hint or found
            )
        values.append(value := _value(file, parameter, hint, style, parameter.arg in static))
        arguments.append(f"{parameter.arg}={value.text}" if is_keyword else value.text)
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


def _value(
    file: File, parameter: ast.arg, hint: ArrayHint | None, style: _Style, is_static: bool
) -> _Argument:
    name, kinds = parameter.arg, alternatives(file, parameter.annotation)
    for kind in kinds:
        if annotated := _from_jaxtyping(kind, hint or ArrayHint(), style):
            return annotated._replace(is_exact=annotated.is_exact and len(kinds) == 1)
    texts = [ast.unparse(kind) for kind in kinds]
    if hint is not None and "None" not in texts:
        return _from_hint(name, hint, style)
    if "None" in texts:
        return _Argument("None", is_array=False)
    if static := _static(name.lower(), texts[0] if texts else "", style):
        return _Argument(static, is_array=False)
    if is_static:
        return _Argument("128", is_array=False)
    return _from_hint(name, ArrayHint(), style)._replace(is_array="Array" in "".join(texts))


def _static(name: str, kind: str, style: _Style) -> str | None:
    """A value for what is no array: by its annotation if it has one, else by its name."""
    if re.search("[Aa]rray", kind) and "Callable" not in kind:
        return None
    if re.search("d?type$", name) or "dtype" in kind.lower():
        return f"jnp.dtype({dtype_named(style.dtype)!r})"
    if kind in ("int", "") and _COUNT.search(name):
        return "0" if "axis" in name else "2"
    if not kind:
        return next((text for pattern, text in _BY_NAME if re.search(pattern, name)), None)
    if choices := re.fullmatch(r"(?:\w+\.)?Literal\[([^,\]]+).*", kind):
        return choices[1]
    if "Callable" in kind:
        return "lambda x: x"
    return _BY_ANNOTATION.get(kind) or (
        f"{kind}()" if re.fullmatch(r"[\w.]*Config", kind) else None
    )


def _from_jaxtyping(annotation: ast.expr, hint: ArrayHint, style: _Style) -> _Argument | None:
    """Returns an array for `Float[Array, "batch 128"]`, with a size for each named axis."""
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
    return _Argument(_array(dtype, sizes), exact is not None and all(map(str.isdecimal, words)))


def _named_size(name: str, style: _Style) -> int:
    is_small = re.fullmatch(r"b|h|batch.*|.*heads?|.*groups?|experts?", name, re.IGNORECASE)
    return _LEADING if is_small else style.size


def _from_hint(name: str, hint: ArrayHint, style: _Style) -> _Argument:
    is_table = hint.is_prefetch or _INDICES.search(name) is not None
    dtype = short_dtype(hint.dtype) if hint.dtype else "i32" if is_table else style.dtype
    rank = len(hint.shape or hint.block or ()) or (1 if is_table else style.rank)
    sizes = []
    for axis in range(0 if hint.shape == () else rank):
        block = hint.block[axis] if hint.block and len(hint.block) == rank else None
        usual = _LEADING if hint.is_prefetch or axis < rank - 2 else style.size
        sizes.append((hint.shape and hint.shape[axis]) or math.lcm(usual, block or 1))
    return _Argument(_array(dtype, sizes))


def _array(dtype: str, sizes: list[int]) -> str:
    return f"{dtype}[{','.join(map(str, sizes))}]"
