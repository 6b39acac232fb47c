"""Follows names back to where their values were written."""

import ast
import re
from collections.abc import Iterator

from pallint.findings import Place, Related
from pallint.trace.files import File, Files, Function, Node
from pallint.worker.entry_syntax import dtype_named
from pallint.worker.protocol import Context

MOST_OF_A_KIND = 3
_ORDINARY_DTYPES = ("float32", "int32", "bool", "key")
_ARITHMETIC = (
    *("arange", "axis_index", "broadcasted_iota", "cdiv", "ds", "dslice", "len", "max", "min"),
    *("multiple_of", "num_programs", "program_id", "range", "rem", "slice"),
)


def callee(node: ast.AST | None) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a function or module, without those of the functions inside it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Function | ast.Lambda | ast.ClassDef):
            yield from own_nodes(child)


def names_in(node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name)]


def binding(file: File, name: ast.Name) -> ast.Assign | ast.arg | None:
    """The parameter, or the last assignment before it, that a name refers to."""
    for scope in file.scopes(name):
        sources = [
            node
            for node in own_nodes(scope)
            if isinstance(node, ast.arg | ast.Assign) and name.id in _bound_by(node)
        ]
        if sources:
            earlier = [node for node in sources if (node.end_lineno or 0) < name.lineno]
            return (earlier or sources)[-1]
    return None


def _bound_by(node: ast.Assign | ast.arg) -> set[str]:
    if isinstance(node, ast.arg):
        return {node.arg}
    names = (name for target in node.targets for name in names_in(target))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def assignments(file: File, node: ast.AST) -> list[Related]:
    """Where the variables in a piece of code got their values."""
    sources = {name.id: binding(file, name) for name in names_in(node)}
    return [
        Related(f"`{name}` is set here", file.place_of(source))
        for name, source in sources.items()
        if isinstance(source, ast.Assign) and source is not node
    ][:MOST_OF_A_KIND]


def constants_behind(place: Place, files: Files) -> list[Related]:
    """Where the sizes, offsets and Python loops that some lines use are written down."""
    file = files[place.filename]
    rows = range(place.span.start.row, place.span.end.row + 1)
    names = [name for name in names_in(file.tree) if name.lineno in rows]
    literal: list[Related] = []
    derived: list[Related] = []
    seen = set()
    for name in names:
        source = _loop_over(file, name) or _bound_early(file, binding(file, name))
        value = _value_of(file, source) if isinstance(name.ctx, ast.Load) else None
        if source is None or value is None or source in seen or not _is_arithmetic(value):
            continue
        seen.add(source)
        note = Related(f"`{name.id}` is set here", file.place_of(source))
        numbers = (each.value for each in ast.walk(value) if isinstance(each, ast.Constant))
        if any(type(number) is int and number > 1 for number in numbers):
            literal.append(note)
        elif _is_size(source, value):
            derived.append(note)
        names += names_in(value)
    return [*literal, *derived][:MOST_OF_A_KIND]


def _loop_over(file: File, name: ast.Name) -> ast.expr | None:
    loops = (node for node in file.ancestors(name) if isinstance(node, ast.For))
    return next((n.iter for n in loops if name.id in [t.id for t in names_in(n.target)]), None)


def partials_of(file: File, function: Function) -> list[ast.Call]:
    calls = (n for n in file.parents if isinstance(n, ast.Call) and callee(n) == "partial")
    return [call for call in calls if call.args and ast.unparse(call.args[0]) == function.name]


def _bound_early(file: File, source: ast.Assign | ast.arg | None) -> Node | None:
    """In place of a parameter, the value that a `partial` gives it."""
    function = next(iter(file.scopes(source)), None) if source else None
    if isinstance(source, ast.arg) and isinstance(function, Function):
        keywords = (each for call in partials_of(file, function) for each in call.keywords)
        return next((each.value for each in keywords if each.arg == source.arg), source)
    return source


def _value_of(file: File, source: ast.AST | None) -> ast.expr | None:
    if isinstance(source, ast.expr):
        return source
    return source.value if isinstance(source, ast.Assign) else _default(file, source)


def _is_size(source: ast.AST, value: ast.expr) -> bool:
    """Unpacking a shape, naming a program id and loading from a ref leave little to get wrong."""
    if isinstance(source, ast.Assign) and not isinstance(source.targets[0], ast.Name):
        return False
    if source is value:
        return True
    subscripts = (node.value for node in ast.walk(value) if isinstance(node, ast.Subscript))
    is_load = any(not isinstance(each, ast.Attribute) for each in subscripts)
    is_plain = isinstance(value, ast.Attribute | ast.Lambda | ast.Constant)
    return not (is_load or is_plain) and callee(value) not in ("program_id", "axis_index")


def _is_arithmetic(value: ast.expr) -> bool:
    calls = (node for node in ast.walk(value) if isinstance(node, ast.Call))
    return all(callee(call) in _ARITHMETIC for call in calls)


def _default(file: File, parameter: ast.AST | None) -> ast.expr | None:
    arguments = file.parents.get(parameter) if parameter else None
    if not isinstance(arguments, ast.arguments):
        return None
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = zip(positional[::-1], arguments.defaults[::-1], strict=False)
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return next((default for each, default in [*pairs, *keywords] if each is parameter), None)


def dtype_mentions(text: str, near: Place, context: Context, files: Files) -> list[Related]:
    """Where the user names an unusual dtype that the error is about, the nearest first."""
    words = re.findall(r"(?:\b|(?<=\dx))[a-z]+\d\w*", text.lower())
    dtypes = set(map(dtype_named, words)) - {None, *_ORDINARY_DTYPES}
    anchors = [(at.filename, at.row) for at in (context.site, *context.callers)]
    anchors.append((near.filename, near.span.start.row))
    found = []
    for filename in {name for name, _ in anchors} if dtypes else ():
        file, rows = files[filename], [row for name, row in anchors if name == filename]
        for node in file.parents:
            name = getattr(node, "attr", None) or getattr(node, "value", None)
            if isinstance(node, ast.expr) and isinstance(name, str) and name in dtypes:
                distance = min(abs(node.lineno - row) for row in rows)
                found.append((distance, Related(f"{name} is chosen here", file.place_of(node))))
    return [note for _, note in sorted(found)[:MOST_OF_A_KIND]]
