"""Clues in the user's functions: the kernel, an index map, the body of a loop."""

import ast
import re
from collections.abc import Iterator

from pallint.findings import Related
from pallint.trace.files import File, Files, Function, Node
from pallint.trace.findings.diagnose import miscalled_function
from pallint.trace.findings.locate.names import (
    assignments,
    binding,
    callee,
    names_in,
    own_nodes,
    partials_of,
)
from pallint.worker.protocol import Context, Failure

# The rules whose cause is often a few lines above the error.
_ABOUT_VALUES = (
    "dma-invalid-operands",
    "index-map-non-scalar",
    "kernel-rejected",
    "ref-index-out-of-range",
    "semaphore-wrong-ref",
    "store-mismatch",
    "tpu-unaligned-access",
    "wgmma-operands",
)
_ABOUT_ROLES = (
    "dma-invalid-operands",
    "kernel-rejected",
    "ref-used-as-value",
    "semaphore-wrong-ref",
    "store-mismatch",
    "tpu-any-memory",
    "tpu-scalar-vector-memory",
)
_TRACED_ARGUMENT = re.compile(r"JitTracer|DynamicJaxprTracer|for jit\b|captures constants")
_MOST_CALLERS = 3
_CONSTANT_ARRAY = re.compile(r"\w+\.(?:as)?array\(|n(?:p|umpy)\.")


def misuses_a_body(rule_name: str, failure: Failure, context: Context, files: Files) -> bool:
    """Two mistakes with `pl.when` and `pl.loop` show only as something else."""
    if rule_name == "kernel-captures-array" and context.kernel is not None:
        kernel = files.node_at(context.kernel)
        return kernel is not None and bool(_leaks(kernel))
    if "'NoneType' object is not callable" not in failure.text or not failure.trail:
        return False
    name = callee(files.node_at(failure.trail[0]))
    nodes = files[failure.trail[0].filename].parents
    functions = (node for node in nodes if isinstance(node, Function) and node.name == name)
    return any(callee(each) in ("when", "loop") for f in functions for each in f.decorator_list)


def in_index_map(
    rule_name: str, failure: Failure, context: Context, files: Files
) -> Iterator[Related]:
    location = failure.index_map
    if rule_name == "index-map-non-integer" and location is None:
        location = next((p.location for p in context.parts if p.kind == "float map"), None)
    if location is None or (function := files.node_at(location)) is None:
        return
    file = files[location.filename]
    if miscalled_function(failure):
        yield Related("the index map", file.place_of(function))
        return
    position = re.search(r"Output\[(\d+)\]", failure.text)
    for result in _results(function):
        items = getattr(result, "elts", [])[int(position[1]) :] if position else []
        yield Related("the index map returns this", file.place_of([*items, result][0]))


def in_kernel(
    rule_name: str, failure: Failure, context: Context, files: Files
) -> Iterator[Related]:
    if context.kernel is None or (kernel := files.node_at(context.kernel)) is None:
        return
    file = files[context.kernel.filename]
    if rule_name == "kernel-returns-value":
        yield from (Related("the kernel returns this", file.place_of(n)) for n in _results(kernel))
    elif rule_name == "kernel-captures-array":
        yield from _captures(file, kernel)
        yield from _partials(context, files)
    elif rule_name == "kernel-writes-input":
        yield from (Related("the write", file.place_of(n)) for n in _writes(kernel, failure.text))
    elif rule_name == "when-loop-misuse" and not failure.trail:
        yield from (Related("this leaves the body", file.place_of(n)) for n in _leaks(kernel))
    if rule_name.startswith("kernel-") and rule_name != "kernel-rejected":
        yield Related("the kernel", file.place_of(kernel))


def near_error(rule_name: str, failure: Failure, _: Context, files: Files) -> Iterator[Related]:
    """The function that JAX called or decorated there, and the values that the line uses."""
    if not failure.trail or (node := files.node_at(failure.trail[0])) is None:
        return
    file, name = files[failure.trail[0].filename], miscalled_function(failure)
    parent = file.parents.get(node)
    if isinstance(parent, Function) and node in parent.decorator_list:
        yield Related("the function", file.place_of(parent))
        results = () if name else _results(parent)
        yield from (Related("it returns this", file.place_of(each)) for each in results)
    elif name:
        named = [each for each in file.parents if isinstance(each, Function) and each.name == name]
        for nearest in sorted(named, key=lambda each: abs(each.lineno - node.lineno))[:1]:
            yield Related(f"`{name}` is defined here", file.place_of(nearest))
    if rule_name in _ABOUT_VALUES and (failure.operation or "dma_").startswith("dma_"):
        is_store = isinstance(parent, ast.Assign | ast.AugAssign)
        yield from assignments(file, parent if parent and is_store else node)


def under_jit(_: str, failure: Failure, context: Context, files: Files) -> Iterator[Related]:
    """The `jit` that makes a tracer of an argument which the launch needs as a Python value."""
    if failure.stage != "trace" or not _TRACED_ARGUMENT.search(failure.text):
        return
    for at in context.callers[:_MOST_CALLERS]:
        file, node = files[at.filename], files.node_at(at)
        for scope in file.scopes(node) if node else ():
            for decorator in getattr(scope, "decorator_list", ()):
                if re.search(r"\bjit\b", ast.unparse(decorator)):
                    yield Related(
                        "this traces all but the static arguments", file.place_of(decorator)
                    )


def in_signature(
    rule_name: str, failure: Failure, context: Context, files: Files
) -> Iterator[Related]:
    """Refs are passed by position, so a misused one may be another than its name says."""
    if rule_name not in _ABOUT_ROLES or context.kernel is None or not failure.trail:
        return
    file, kernel = files[context.kernel.filename], files.node_at(context.kernel)
    if not isinstance(kernel, Function):
        return
    rows = {at.row for at in failure.trail if at.filename == context.kernel.filename}
    used = {name.id for name in names_in(kernel) if name.lineno in rows}
    for number, parameter in enumerate(kernel.args.args, 1):
        if parameter.arg in used:
            yield Related(f"`{parameter.arg}` is parameter {number}", file.place_of(parameter))
    for call in partials_of(file, kernel):
        if len(call.args) > 1:
            yield Related("this fills the first parameters", file.place_of(call))


def _results(function: ast.AST) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [n.value for n in own_nodes(function) if isinstance(n, ast.Return) and n.value]


def _leaks(kernel: Node) -> list[ast.Name]:
    """Assignments, in nested functions, to the kernel's own variables."""
    found = []
    for body in (node for node in ast.walk(kernel) if isinstance(node, Function)):
        shared = {name for n in own_nodes(body) if isinstance(n, ast.Nonlocal) for name in n.names}
        stores = (name for name in names_in(body) if isinstance(name.ctx, ast.Store))
        found += [name for name in stores if name.id in shared and body.decorator_list]
    return found


def _writes(kernel: Node, text: str) -> Iterator[ast.expr]:
    """Stores and copies to the parameter that JAX names, as `x_ref` or as `refs[0]`."""
    match = re.search(r"writes to input (\w+)(?:\[(\d+)\])?", text)
    parameters = [node.arg for node in own_nodes(kernel) if isinstance(node, ast.arg)]
    if match is None:
        return
    written = parameters[int(match[2]) :][:1] if match[2] else [match[1]]
    for node in ast.walk(kernel):
        targets: list[ast.expr] = []
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            targets = [node]
        elif isinstance(node, ast.Call) and "copy" in (callee(node) or ""):
            targets = node.args[1:2]
        yield from (each for each in targets if re.split(r"\W", ast.unparse(each))[0] in written)


def _captures(file: File, kernel: Node) -> Iterator[Related]:
    """What can bring an array into a kernel: a literal array, or a name from outside."""
    for node in ast.walk(kernel):
        if isinstance(node, ast.Call) and _CONSTANT_ARRAY.match(ast.unparse(node)):
            yield Related("this makes a constant array", file.place_of(node))
    seen = {node.arg for node in ast.walk(kernel) if isinstance(node, ast.arg)}
    seen |= {name.id for name in names_in(kernel) if isinstance(name.ctx, ast.Store)}
    for name in names_in(kernel):
        source = None if name.id in seen else binding(file, name)
        seen.add(name.id)
        if source and (
            isinstance(source, ast.arg) or re.search(r"np\.|jax\.", ast.unparse(source))
        ):
            yield Related(f"`{name.id}` comes from outside the kernel", file.place_of(name))
            yield Related(f"`{name.id}` is set here", file.place_of(source))


def _partials(context: Context, files: Files) -> Iterator[Related]:
    file, launch = files[context.site.filename], files.node_at(context.site)
    for node in own_nodes(file.scopes(launch)[0]) if launch else ():
        if isinstance(node, ast.Call) and callee(node) == "partial":
            yield Related("this binds values to the kernel", file.place_of(node))
