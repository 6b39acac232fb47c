"""Finds in a kernel's text what JAX objects to without naming a line."""

import ast
import re
from collections.abc import Iterable, Iterator

from pallint.findings import Related
from pallint.trace.files import Code, Function, callee, names_in, own_nodes
from pallint.trace.findings.locate.anchors import results_of
from pallint.trace.findings.locate.names import binding_of, partials_of

_CONSTANT_ARRAY = re.compile(r"\w+\.(?:as)?array\(|n(?:p|umpy)\.")


def results(kernel: Code) -> Iterator[Related]:
    return (each.note("the kernel returns this") for each in results_of(kernel))


def leaks(kernel: Code) -> Iterator[Related]:
    """Assignments, in decorated functions, to the kernel's own variables."""
    for body in (n for n in ast.walk(kernel.node) if isinstance(n, Function) and n.decorator_list):
        shared = {name for n in own_nodes(body) if isinstance(n, ast.Nonlocal) for name in n.names}
        for name in names_in(body):
            if name.id in shared and isinstance(name.ctx, ast.Store):
                yield kernel.at(name).note("this leaves the body")


def called_bodies(calls: Iterable[Code]) -> Iterator[Related]:
    """`pl.when` and `pl.loop` run the function that they decorate, and leave None in its place."""
    for call in calls:
        for node in call.file.parents:
            if isinstance(node, Function) and node.name == callee(call.node):
                for each in node.decorator_list:
                    if callee(each) in ("when", "loop"):
                        yield call.at(each).note("this has already run the function")


def writes(kernel: Code, error: str) -> Iterator[Related]:
    """Stores and copies to the parameter that JAX names, as `x_ref` or as `refs[0]`."""
    if (match := re.search(r"writes to input (\w+)(?:\[(\d+)\])?", error)) is None:
        return
    parameters = [node.arg for node in own_nodes(kernel.node) if isinstance(node, ast.arg)]
    written = parameters[int(match[2]) :][:1] if match[2] else [match[1]]
    for node in ast.walk(kernel.node):
        targets: list[ast.expr] = []
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            targets = [node]
        elif isinstance(node, ast.Call) and "copy" in (callee(node) or ""):
            targets = node.args[1:2]
        for each in targets:
            if re.split(r"\W", ast.unparse(each))[0] in written:
                yield kernel.at(each).note("the write")


def captures(kernel: Code) -> Iterator[Related]:
    """What can bring an array into a kernel: a literal, a name from outside, or a partial."""
    inside = list(ast.walk(kernel.node))
    for node in inside:
        if isinstance(node, ast.Call) and _CONSTANT_ARRAY.match(ast.unparse(node)):
            yield kernel.at(node).note("this makes a constant array")
    for name in {each.id: each for each in reversed(names_in(kernel.node))}.values():
        source = binding_of(kernel.at(name))
        if source is None or source.node in inside:
            continue
        if isinstance(source.node, ast.arg) or re.search(r"np\.|jax\.", ast.unparse(source.parent)):
            yield kernel.at(name).note(f"`{name.id}` comes from outside the kernel")
            yield source.note(f"`{name.id}` is set here")
    yield from (call.note("this binds values to the kernel") for call in partials_of(kernel))


def indexes_a_ref(operations: Iterable[Code]) -> bool:
    """Whether an operation has a parameter, which in a kernel is a ref, among its operands."""
    names = (code.at(name) for code in operations for name in names_in(code.node))
    return any(isinstance(each.node, ast.arg) for each in filter(None, map(binding_of, names)))
