"""Follows names back to where their values were written."""

import ast
from collections.abc import Iterable, Iterator

from pallint.findings import Related
from pallint.trace.files import Code, Function, callee, names_in

MOST_OF_A_KIND = 3
_ARITHMETIC = (
    *("arange", "axis_index", "broadcasted_iota", "cdiv", "ds", "dslice", "len", "max", "min"),
    *("multiple_of", "num_programs", "program_id", "range", "rem", "slice"),
)


class Names:
    def __init__(self, frames: Iterable[Code]) -> None:
        """`frames` are the calls that were running, which tell what the parameters held."""
        self._frames = list(frames)

    def value_of(self, name: Code) -> Code | None:
        """What a name was last assigned, looped over, or passed."""
        binding = binding_of(name)
        if binding is None:
            return None
        if isinstance(binding.node, ast.arg):
            return self._passed(binding, binding.node.arg)
        target, parent = binding.node, binding.parent
        match name.file.parents.get(parent):
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                return next(name.at(v) for t, v in zip(targets, values, strict=True) if t is target)
        for node in name.file.ancestors(target):
            if isinstance(node, ast.stmt | ast.comprehension | ast.NamedExpr):
                value = getattr(node, "iter", None) or getattr(node, "value", None)
                return value and name.at(value)
        return None

    def seen_through(self, code: Code) -> Code:
        """The expression that a bare name stands for."""
        seen = set()
        while code not in seen and (value := self.value_of(code)):
            seen.add(code)
            code = value
        return code

    def assignments(self, code: Code) -> list[tuple[str, Code]]:
        """The variables in some code that a computation has set, each with that computation."""
        measured = {getattr(_owner_of_property(n), "id", None) for n in ast.walk(code.node)}
        values = dict(self._values(code)).items()
        computed = [(n, v) for n, v in values if n not in measured and not _is_lookup(v.node)]
        return computed[:MOST_OF_A_KIND]

    def sizes(self, code: Code) -> list[tuple[str, Code]]:
        """Where the sizes, offsets and Python loops that some code uses are written or computed."""
        pending = list(self._values(code))
        found: dict[Code, str] = {}
        for name, value in pending:
            if value not in found and _is_arithmetic(value.node):
                found[value] = name
                pending += self._values(value)
        written = [value for value in found if _has_number(value.node)]
        computed = [value for value in found if value not in written and _computes(value.node)]
        return [(found[value], value) for value in [*written, *computed][:MOST_OF_A_KIND]]

    def _values(self, code: Code) -> Iterator[tuple[str, Code]]:
        for name in names_in(code.node):
            is_called = getattr(code.file.parents[name], "func", None) is name
            if isinstance(name.ctx, ast.Load) and not is_called:
                value = self.value_of(code.at(name))
                if value and not code.holds(value):
                    yield name.id, value

    def _passed(self, parameter: Code, name: str) -> Code | None:
        arguments = parameter.parent
        function = parameter.file.parents[arguments]
        if not isinstance(function, Function) or not isinstance(arguments, ast.arguments):
            return None
        positional = [each.arg for each in [*arguments.posonlyargs, *arguments.args]]
        calls = [each for each in self._frames if callee(each.node) == function.name]
        for call in [*calls[:1], *partials_of(parameter.at(function))]:
            given = getattr(call.node, "args", [])[callee(call.node) == "partial" :]
            passed = dict(zip((each for each in positional if each != "self"), given, strict=False))
            if any(isinstance(each, ast.Starred) for each in given):
                passed.clear()
            passed |= {each.arg: each.value for each in getattr(call.node, "keywords", ())}
            if name in passed:
                return call.at(passed[name])
        defaults: dict[str, ast.expr | None] = {
            **dict(zip(positional[::-1], arguments.defaults[::-1], strict=False)),
            **{a.arg: d for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)},
        }
        return parameter.at(default) if (default := defaults.get(name)) else None


def set_here(definitions: Iterable[tuple[str, Code]]) -> list[Related]:
    return [value.note(f"`{name}` is set here") for name, value in definitions]


def binding_of(name: Code) -> Code | None:
    """The parameter, or the target of the last assignment before it, that a name refers to."""
    file, used = name.file, name.node
    if not isinstance(used, ast.Name):
        return None
    for scope in file.scopes(used):
        if bindings := file.bindings.get((scope, used.id)):
            earlier = [node for node in bindings if name.at(node).ends_before(used)]
            return name.at((earlier or bindings)[-1])
    return None


def partials_of(function: Code) -> list[Code]:
    name = getattr(function.node, "name", None)
    calls = (node for node in function.file.calls if callee(node) == "partial" and node.args)
    return [function.at(call) for call in calls if ast.unparse(call.args[0]) == name]


def _owner_of_property(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Attribute(owner, "shape" | "dtype" | "size" | "ndim"):
            return owner
    return None


def _is_lookup(value: ast.AST) -> bool:
    """Unpacking a shape and naming a program id leave little to get wrong."""
    return bool(_owner_of_property(value)) or callee(value) in ("program_id", "axis_index")


def _is_arithmetic(value: ast.AST) -> bool:
    calls = (node for node in ast.walk(value) if isinstance(node, ast.Call))
    return not isinstance(value, ast.Lambda) and all(callee(c) in _ARITHMETIC for c in calls)


def _has_number(value: ast.AST) -> bool:
    numbers = (each.value for each in ast.walk(value) if isinstance(each, ast.Constant))
    return any(type(number) is int and number > 1 for number in numbers)


def _computes(value: ast.AST) -> bool:
    """Arithmetic on sizes, as opposed to that on what a ref holds."""
    indexed = (node.value for node in ast.walk(value) if isinstance(node, ast.Subscript))
    is_operation = isinstance(value, ast.BinOp | ast.Call | ast.Tuple) and not _is_lookup(value)
    return is_operation and all(isinstance(each, ast.Attribute) for each in indexed)
