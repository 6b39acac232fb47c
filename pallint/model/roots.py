"""Chooses the functions to evaluate without a caller, and what to assume of their arguments."""

from collections.abc import Iterator

import libcst as cst

from pallint.model.definitions import Class, Instance, positional_parameters
from pallint.model.evaluate.classes import methods_of
from pallint.model.evaluate.functions import define, finish, run, run_uncalled
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Array, Function, name_of
from pallint.model.library.transforms import Transformed, as_tracer, static_parameters
from pallint.model.values import Const, Dict, Number, Seq, Symbol, Unknown, Value
from pallint.source.syntax import Chunk
from pallint.source.walk import children, dotted_name

_ARRAY_TYPES = ("jax.Array", "jnp.ndarray", "jnp.array")


def functions_in(machine: Machine, chunk: Chunk) -> Iterator[tuple[Function, Value | None]]:
    """The top-level functions and methods of a chunk, each with what its name is bound to."""
    for definition in _definitions(chunk.module):
        if isinstance(definition, cst.ClassDef):
            bound, reach = machine.evaluate(definition.name), machine.reach
            takes_all = chunk in reach.launching or reach.may_hold_kernel(chunk)
            for method in methods_of(machine, definition):
                if takes_all or reach.holds_checked_call(method.node):
                    yield method, bound
        elif not _is_covered(machine, definition):
            yield define(machine, definition), machine.evaluate(definition.name)


def _is_covered(machine: Machine, function: cst.CSTNode) -> bool:
    """Whether a function has run, and so has all of it that a rule could object to."""
    unseen = machine.budget.unseen(function)
    return machine.budget.has_run(function) and not any(
        map(machine.reach.holds_checked_call, unseen)
    )


def _definitions(block: cst.CSTNode) -> Iterator[cst.FunctionDef | cst.ClassDef]:
    for child in children(block):
        if isinstance(child, cst.FunctionDef | cst.ClassDef):
            yield child
        elif not isinstance(child, cst.SimpleStatementLine | cst.BaseExpression):
            yield from _definitions(child)


def run_root(machine: Machine, function: Function, bound: Value | None) -> None:
    """Evaluate a function for any arguments, if its callers left some of it unseen."""
    has_run = machine.budget.has_run(function.node)
    if _is_covered(machine, function.node):
        return
    launches = len(machine.model.launches)
    (run if has_run else run_uncalled)(machine, function, _any_arguments(machine, function, bound))
    finish(machine)
    sizes = {name: value for name, value in function.defaults.items() if _is_size(value)}
    if sizes and not has_run and len(machine.model.launches) > launches:
        run(machine, function, _any_arguments(machine, function, bound) | sizes)
        finish(machine)


def _is_size(value: Value) -> bool:
    if type(value) is Seq:
        return bool(value.items) and all(map(_is_size, value.values))
    return type(value) is Instance or (type(value) is Const and value.kind in ("int", "float"))


def _any_arguments(machine: Machine, function: Function, bound: Value | None) -> dict[str, Value]:
    declared, positional = function.node.params, positional_parameters(function)
    static = static_parameters(bound) if type(bound) is Transformed else None
    arguments: dict[str, Value] = {}
    for parameter in (*positional, *declared.kwonly_params):
        name, value = parameter.name.value, _annotated(machine, parameter)
        is_traced = static is not None and name not in static and not parameter.default
        arguments[name] = as_tracer(machine, value) if is_traced else value
    if type(bound) is Class and positional and positional[0].name.value == "self":
        arguments["self"] = Instance(bound, {}, machine.context, exact=False)
    if isinstance(declared.star_arg, cst.Param):
        arguments[declared.star_arg.name.value] = Seq([], exact=False)
    if declared.star_kwarg:
        arguments[declared.star_kwarg.name.value] = Dict({}, exact=False)
    return arguments


def _annotated(machine: Machine, parameter: cst.Param) -> Value:
    annotation = parameter.annotation.annotation if parameter.annotation else None
    if annotation is None or not dotted_name(annotation):
        return Unknown()
    if parameter.default and dotted_name(parameter.default) == "None":
        return Unknown()
    root = (dotted_name(annotation) or "").partition(".")[0]
    # Only a library's name is worth evaluating; a project's would load its module for nothing.
    is_library = type(machine.frame.variables.get(root)) is Symbol or root in ("int", "bool")
    name = name_of(machine.evaluate(annotation)) if is_library else ""
    if name in ("builtins.int", "builtins.bool"):
        return Number("int" if name == "builtins.int" else "bool")
    return Array() if name in _ARRAY_TYPES else Unknown()
