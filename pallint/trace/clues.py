"""Finds the lines that an error is really about, when JAX names none or only the last of them."""

import ast
import re
from collections.abc import Iterator

from pallint.findings import Place, Related
from pallint.trace.diagnose import miscalled_function, unexpected_keyword
from pallint.trace.places import File, Files, Function, Node
from pallint.trace.worker.entry_syntax import dtype_named
from pallint.trace.worker.records import Context, Failure, Location, Part

# The arguments of the launch that each rule is about.
_ARGUMENTS = {
    "non-integer-size": ("grid", "cost_estimate", "vmem_limit_bytes"),
    "kernel-arity": ("out_shape", "out_type", "scratch_shapes", "scratch_types"),
    "specs-structure": ("in_specs", "out_specs"),
    "grid-spec-conflict": ("grid", "in_specs", "out_specs", "scratch_shapes"),
    "invalid-shape-argument": ("out_shape", "out_type", "scratch_shapes", "scratch_types"),
    "invalid-alias": ("input_output_aliases",),
    "dimension-semantics": ("dimension_semantics",),
    "program-id-axis": ("grid",),
    "index-map-arity": ("grid", "num_scalar_prefetch"),
    "store-mismatch": ("out_shape", "out_type"),
    "shard-map-missing-vma": ("out_shape", "out_type"),
    "collective-id-mismatch": ("collective_id",),
    "tpu-vmem-capacity": ("vmem_limit_bytes",),
    "triton-unsupported-feature": ("scratch_shapes", "num_scalar_prefetch", "grid"),
    "triton-shared-memory": ("num_stages",),
    "mgpu-mesh-names": ("grid_names", "cluster_names", "num_threads", "thread_name", "grid"),
}
# The parts of the set-up that each rule is about.
_PARTS = {
    "tiling-rank": ("tiling",),
    "tiling-divisibility": ("tiling",),
    "tile-offset": ("tiling",),
    "swizzle-mismatch": ("swizzle", "tiling"),
    "wgmma-operands": ("swizzle",),
}
_CAPACITY_RULES = ("tpu-vmem-capacity", "tpu-smem-capacity", "mgpu-smem-capacity")
_PART_NAMES = {"params": "compiler's parameters"}
_CALLS = {
    "collective-id-mismatch": "get_barrier_semaphore",
    "shard-map-missing-vma": "shard_map",
}
_ABOUT_VALUES = ("store-mismatch", "kernel-rejected", "ref-index-out-of-range", "wgmma-operands")
_ORDINARY_DTYPES = ("float32", "int32", "bool", "key")
_OFF_CHIP = re.compile(r"any|hbm|gmem|semaphore|host", re.IGNORECASE)
_MOST_OF_A_KIND = 3


def clues(rule_name: str, failure: Failure, context: Context, files: Files) -> list[Related]:
    """The likeliest first. If the error has no line of its own, the first one is its place."""
    launch = files[context.site.filename]
    call = launch.node_at(context.site)
    found = list(_in_index_map(rule_name, failure, context, files))
    found += _in_kernel(rule_name, context, files, call)
    found += _near_error(rule_name, failure, files)
    found += _parts(rule_name, failure, context, files)
    if call is not None:
        found += _arguments(rule_name, failure.text, launch, call)
    if callee := _CALLS.get(rule_name):
        calls = [node for node in launch.parents if _callee(node) == callee]
        found += [Related(f"`{callee}` is called here", launch.place_of(n)) for n in calls[:1]]  # type: ignore[arg-type]
    return found


def keyword_at_fault(failure: Failure, call: Location, files: Files) -> Place | None:
    file, name = files[call.filename], unexpected_keyword(failure)
    keywords = getattr(file.node_at(call), "keywords", ()) if name else ()
    return next((file.place_of(each) for each in keywords if each.arg == name), None)


def _in_index_map(
    rule_name: str, failure: Failure, context: Context, files: Files
) -> Iterator[Related]:
    location = failure.index_map
    if rule_name == "index-map-non-integer" and location is None:
        location = next((p.location for p in context.parts if p.kind == "float map"), None)
    if location is None or (function := files[location.filename].node_at(location)) is None:
        return
    file = files[location.filename]
    if miscalled_function(failure):
        yield Related("the index map", file.place_of(function))
        return
    position = re.search(r"Output\[(\d+)\]", failure.text)
    for result in _results(function):
        item = getattr(result, "elts", [])[int(position[1]) :] if position else []
        yield Related("the index map returns this", file.place_of([*item, result][0]))


def _results(function: ast.AST) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [n.value for n in _own_nodes(function) if isinstance(n, ast.Return) and n.value]


def _near_error(rule_name: str, failure: Failure, files: Files) -> Iterator[Related]:
    """The function that JAX called or decorated there, and the value that was stored."""
    if not failure.trail:
        return
    file = files[failure.trail[0].filename]
    node = file.node_at(failure.trail[0])
    parent = file.parents.get(node) if node else None
    name = miscalled_function(failure)
    if isinstance(parent, Function) and node in parent.decorator_list:
        yield Related("the function", file.place_of(parent))
        if not name:
            yield from (Related("it returns this", file.place_of(n)) for n in _results(parent))
    elif name:
        named = [n for n in file.parents if isinstance(n, Function) and n.name == name]
        nearest = sorted(named, key=lambda each: abs(each.lineno - failure.trail[0].row))
        yield from (Related(f"`{name}` is defined here", file.place_of(n)) for n in nearest[:1])
    if failure.stage == "trace" and node is not None and rule_name in _ABOUT_VALUES:
        statement = parent if isinstance(parent, ast.Assign | ast.AugAssign) else node
        yield from list(_assignments(file, statement))[:_MOST_OF_A_KIND]


def _assignments(file: File, node: ast.AST) -> Iterator[Related]:
    """Where the local variables in a piece of code got their values."""
    for name in (each for each in ast.walk(node) if isinstance(each, ast.Name)):
        source = binding(file, name)
        if isinstance(source, ast.Assign) and source is not node:
            yield Related(f"`{name.id}` is set here", file.place_of(source))


def _callee(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a function or module, without those of the functions inside it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Function | ast.Lambda | ast.ClassDef):
            yield from _own_nodes(child)


def _in_kernel(
    rule_name: str, context: Context, files: Files, call: Node | None
) -> Iterator[Related]:
    if context.kernel is None:
        return
    file = files[context.kernel.filename]
    kernel = file.node_at(context.kernel)
    if kernel is None:
        return
    if rule_name == "kernel-returns-value":
        yield from (Related("the kernel returns this", file.place_of(n)) for n in _results(kernel))
    elif rule_name == "kernel-captures-array":
        yield from _captures(file, kernel, files[context.site.filename], call)
    if rule_name in ("kernel-arity", "kernel-returns-value", "kernel-captures-array"):
        yield Related("the kernel", file.place_of(kernel))


def _captures(file: File, kernel: Node, launch: File, call: Node | None) -> Iterator[Related]:
    """What can bring an array into a kernel: a literal array, an outer name, a `partial`."""
    bound = {node.arg for node in ast.walk(kernel) if isinstance(node, ast.arg)}
    names = [node for node in ast.walk(kernel) if isinstance(node, ast.Name)]
    bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    for node in ast.walk(kernel):
        if isinstance(node, ast.Call) and re.match(
            r"\w+\.(?:as)?array\(|n(?:p|umpy)\.", ast.unparse(node)
        ):
            yield Related("this makes a constant array", file.place_of(node))
    outer = {name.id: name for name in reversed(names) if name.id not in bound}
    for name in reversed(outer.values()):
        source = binding(file, name)
        is_computed = isinstance(source, ast.Assign) and re.search(
            r"np\.|jax\.", ast.unparse(source)
        )
        if is_computed or isinstance(source, ast.arg):
            yield Related(f"`{name.id}` comes from outside the kernel", file.place_of(name))
            yield Related(f"`{name.id}` is set here", file.place_of(source))  # type: ignore[arg-type]
    for node in _own_nodes(launch.scopes(call)[0]) if call else ():
        if isinstance(node, ast.Call) and _callee(node) == "partial":
            yield Related("this binds values to the kernel", launch.place_of(node))


def _parts(rule_name: str, failure: Failure, context: Context, files: Files) -> list[Related]:
    if rule_name in _CAPACITY_RULES:
        on_chip = [part for part in context.parts if not _OFF_CHIP.search(part.memory)]
        if rule_name == "tpu-smem-capacity":
            on_chip = [part for part in on_chip if "smem" in part.memory.lower()]
        chosen = sorted((part for part in on_chip if part.shape), key=_weight, reverse=True)
        chosen = [part for part in chosen if _weight(part) * 8 >= _weight(chosen[0])]
    elif rule_name == "gpu-architecture":
        chosen = [part for part in context.parts if "tmem" in part.memory.lower()]
    elif rule_name == "kernel-rejected" and not failure.trail:
        chosen = [part for part in context.parts if part.kind == "params"]
    else:
        kinds = _PARTS.get(rule_name, ())
        chosen = [part for kind in kinds for part in context.parts if part.kind == kind]
        chosen.sort(key=lambda part: not part.shape or str(part.shape)[1:-1] not in failure.text)
    distinct = {part.location: part for part in reversed(chosen)}
    parts = [part for part in chosen if distinct[part.location] is part][:_MOST_OF_A_KIND]
    return [Related(_label(part), files.place(part.location)) for part in parts]


def _weight(part: Part) -> int:
    """Blocks are held twice, so that the next one can load while this one is used."""
    elements = 1
    for size in part.shape:
        elements *= size
    return (part.size or elements) * (2 if part.kind == "block" else 1)


def _label(part: Part) -> str:
    if not part.size:
        return f"the {_PART_NAMES.get(part.kind, part.kind)}"
    amount = f"{part.size / 2**20:.4g} MiB" if part.size >= 2**20 else f"{part.size / 1024:.4g} KiB"
    return f"this {part.kind} of {part.dtype}{list(part.shape)} takes {amount}"


def _arguments(rule_name: str, text: str, file: File, call: Node) -> list[Related]:
    """Keywords of the launch, or of a grid spec or compiler parameters made just before it."""
    near = [*ast.walk(call), *_own_nodes(file.scopes(call)[0]), *_own_nodes(file.tree)]
    keywords = {node.arg: node for node in reversed(near) if isinstance(node, ast.keyword)}
    names = [name for name in _ARGUMENTS.get(rule_name, ()) if name in keywords]
    squeezed = text.lower().replace("_", "").replace(" ", "")
    mentioned = [name for name in names if name.replace("_", "") in squeezed]
    if rule_name == "kernel-rejected":
        mentioned = [name for name in keywords if name and "_" in name and name in text]
    found = []
    for name in (mentioned or names)[:_MOST_OF_A_KIND]:
        found.append(Related(f"`{name}` is given here", file.place_of(keywords[name])))
        value = keywords[name].value
        if isinstance(value, ast.Name) and isinstance(source := binding(file, value), ast.Assign):
            found.append(Related(f"`{value.id}` is set here", file.place_of(source)))
    return found


def binding(file: File, name: ast.Name) -> ast.Assign | ast.arg | None:
    """The parameter, or the last assignment before it, that a name refers to."""
    for scope in file.scopes(name):
        sources: list[ast.Assign | ast.arg] = [
            node
            for node in _own_nodes(scope)
            if (isinstance(node, ast.arg) and node.arg == name.id)
            or (isinstance(node, ast.Assign) and name.id in _targets(node))
        ]
        if sources:
            earlier = [node for node in sources if (node.end_lineno or 0) < name.lineno]
            return (earlier or sources)[-1]
    return None


def _targets(node: ast.Assign) -> set[str]:
    names = (each for target in node.targets for each in ast.walk(target))
    return {n.id for n in names if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def constants_behind(place: Place, files: Files) -> list[Related]:
    """Where the sizes that an expression uses are written down."""
    file = files[place.filename]
    first, last = place.span.start.row, place.span.end.row
    names = [n for n in file.parents if isinstance(n, ast.Name) and first <= n.lineno <= last]
    found: dict[ast.AST, Related] = {}
    seen: set[ast.AST] = set()
    for name in names:
        source = binding(file, name) if isinstance(name.ctx, ast.Load) else None
        value = source.value if isinstance(source, ast.Assign) else _default(file, source)
        if source is None or value is None or source in seen:
            continue
        seen.add(source)
        leaves = list(ast.walk(value))
        if any(
            isinstance(leaf, ast.Call) and _callee(leaf) not in ("ds", "dslice", "min", "max")
            for leaf in leaves
        ):
            continue
        if any(
            isinstance(leaf, ast.Constant) and type(leaf.value) is int and leaf.value > 1
            for leaf in leaves
        ):
            found[source] = Related(f"`{name.id}` is set here", file.place_of(source))
        names += [leaf for leaf in leaves if isinstance(leaf, ast.Name)]
    return list(found.values())[:_MOST_OF_A_KIND]


def _default(file: File, parameter: ast.AST | None) -> ast.expr | None:
    arguments = file.parents.get(parameter) if parameter else None
    if not isinstance(arguments, ast.arguments):
        return None
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [*zip(positional[::-1], arguments.defaults[::-1], strict=False)]
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return next((default for each, default in [*pairs, *keywords] if each is parameter), None)


def dtype_mentions(text: str, near: Place, context: Context, files: Files) -> list[Related]:
    """Where the user names an unusual dtype that the error is about, the nearest first."""
    words = re.findall(r"(?:\b|(?<=\dx))[a-z]+\d\w*", text.lower())
    dtypes = set(map(dtype_named, words)) - {None, *_ORDINARY_DTYPES}
    anchors = [(at.filename, at.row) for at in (context.site, *context.callers)]
    anchors.append((near.filename, near.span.start.row))
    found = []
    for filename in dict.fromkeys(name for name, _ in anchors):
        file, rows = files[filename], [row for name, row in anchors if name == filename]
        for node in file.parents:
            name = getattr(node, "attr", None) or getattr(node, "value", None)
            if isinstance(node, ast.expr) and isinstance(name, str) and name in dtypes:
                distance = min(abs(node.lineno - row) for row in rows)
                found.append((distance, Related(f"{name} is chosen here", file.place_of(node))))
    return [note for _, note in sorted(found)[:_MOST_OF_A_KIND]]
