"""Tells a kernel that no launch in sight runs from host code, and stands in for its launch."""

from collections.abc import Iterator
from functools import reduce

import libcst as cst

from pallint.catalog.pallas import KERNELS, backend_of, kernel_operations
from pallint.model.definitions import forced, function_name, heading, positional_parameters
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import UNSEEN, Buffer, Call, Function, Launch, Ref, Surroundings
from pallint.model.values import Arguments, Symbol, Unknown, Value
from pallint.names.canonical import is_pallas, member
from pallint.source.walk import called_word, children, dotted_name, walk

_GRID_QUERIES = {"pl.program_id", "pl.num_programs"}


def as_kernel(machine: Machine, function: Function, arguments: dict[str, Value]) -> Surroundings:
    """The context to run a function in. If it is evidently a kernel, `arguments` get its refs.

    That is so if it asks about its grid, or if it stores into a parameter and either uses Pallas
    or is named like a kernel, with parameters that are named like refs.
    """
    context, node = machine.context, function.node
    if context.home or not machine.reach.may_hold_kernel(function.site.chunk):
        return context
    parameters = {one.name.value: one.name for one in positional_parameters(function)}
    stores = list(_stores(node.body, set(parameters)))
    used = set(_pallas_calls(function, walk(node.body)))
    if stores:
        is_kernel = any(name.rpartition(".")[2] in kernel_operations() for name in used)
        takes_refs = all((dotted_name(store.value) or "").endswith("_ref") for store in stores)
        is_named = takes_refs and "kernel" in function_name(function)
        is_kernel |= is_named and machine.model.mentions("pallas")
    else:
        is_kernel = not _GRID_QUERIES.isdisjoint(_pallas_calls(function, _own_nodes(node.body)))
    if not is_kernel or not used.isdisjoint(KERNELS):
        return context
    call = Call(UNSEEN, Arguments(more_keywords=True), heading(function), context)
    launch = Launch(call, context, None, {}, settled=False, complete=False)
    launch.backends = (
        frozenset(filter(None, map(backend_of, used))) or machine.model.default_backends
    )
    launch.sparse_core = "tpu" in launch.backends and machine.model.mentions("tpu_sc", "plsc")
    stored_into = {dotted_name(store.value) for store in stores if _takes_a_window(store)}
    for name, parameter in parameters.items():
        if type(arguments[name]) is Unknown and (name in stored_into or name.endswith("_ref")):
            buffer = Buffer("unknown", launch, parameter=function.site.at(parameter), escaped=True)
            arguments[name] = Ref(buffer, None, None, certain=False)
    return context._replace(launch=launch)


def _stores(code: cst.CSTNode, parameters: set[str]) -> Iterator[cst.Subscript]:
    """Each `parameter[...]` that is assigned to, unless an inner function has its own."""
    for node in children(code):
        if type(node) is cst.AssignTarget or type(node) is cst.AugAssign:
            if type(node.target) is cst.Subscript and dotted_name(node.target.value) in parameters:
                yield node.target
        elif type(node) is cst.FunctionDef:
            yield from _stores(
                node.body, parameters - {one.name.value for one in node.params.params}
            )
        elif not hasattr(type(node), "lpar"):  # expressions hold no statements
            yield from _stores(node, parameters)


def _takes_a_window(store: cst.Subscript) -> bool:
    """Whether no list or dict takes this index."""
    first = store.slice[0].slice
    if len(store.slice) > 1:
        return any(type(element.slice) is cst.Slice for element in store.slice)
    index = first.value if type(first) is cst.Index else first
    return type(index) is cst.Ellipsis or called_word(index) in ("ds", "dslice")


def _own_nodes(code: cst.CSTNode) -> Iterator[cst.CSTNode]:
    for node in children(code):
        if type(node) is not cst.FunctionDef and type(node) is not cst.Lambda:
            yield node
            yield from _own_nodes(node)


def _pallas_calls(function: Function, nodes: Iterator[cst.CSTNode]) -> Iterator[str]:
    for written in {dotted_name(node.func) or "" for node in nodes if type(node) is cst.Call}:
        root, *attributes = written.split(".")
        owner = function.closure.owner_of(root)
        value = forced(owner.variables[root], unless=lambda _: True) if owner else None
        if type(value) is Symbol and is_pallas(name := reduce(member, attributes, value.name)):
            yield name
