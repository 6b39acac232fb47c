"""Clues in the set-up of a launch: its arguments, its specs and its scratch buffers."""

import ast
import math
import re
from collections.abc import Iterator

from pallint.findings import Place, Related
from pallint.trace.files import Files
from pallint.trace.findings.api_errors import unexpected_keyword
from pallint.trace.findings.locate.names import MOST_OF_A_KIND, assignments, callee, own_nodes
from pallint.worker.protocol import Context, Failure, Location, Part
from pallint.worker.sizes import size_text

_OUTPUTS, _SCRATCH = ("out_shape", "out_type"), ("scratch_shapes", "scratch_types")
# The arguments of the launch that each rule is about.
_ARGUMENTS = {
    "collective-id-mismatch": ("collective_id", "compiler_params"),
    "dimension-semantics": ("dimension_semantics",),
    "grid-spec-conflict": ("grid", "in_specs", "out_specs", "scratch_shapes"),
    "index-map-arity": ("grid", "num_scalar_prefetch"),
    "invalid-alias": ("input_output_aliases",),
    "invalid-shape-argument": (*_OUTPUTS, *_SCRATCH),
    "kernel-arity": (*_OUTPUTS, *_SCRATCH, "num_scalar_prefetch"),
    "mgpu-mesh-names": ("grid_names", "cluster_names", "num_threads", "thread_name", "grid"),
    "non-integer-size": ("grid", "cost_estimate", "vmem_limit_bytes"),
    "program-id-axis": ("grid",),
    "removed-api": ("compiler_params",),
    "shard-map-missing-vma": _OUTPUTS,
    "specs-structure": ("in_specs", "out_specs"),
    "store-mismatch": (*_OUTPUTS, *_SCRATCH),
    "tpu-smem-capacity": ("num_scalar_prefetch",),
    "tpu-vmem-capacity": ("vmem_limit_bytes",),
    "triton-shared-memory": ("num_stages",),
    "triton-unsupported-feature": ("scratch_shapes", "num_scalar_prefetch", "grid"),
}
# The kinds of part that each rule is about.
_PARTS = {
    "swizzle-mismatch": ("swizzle", "tiling"),
    "tile-offset": ("tiling",),
    "tiling-divisibility": ("tiling",),
    "tiling-rank": ("long tiling", "tiling"),
    "wgmma-operands": ("swizzle",),
}
# The memories that each rule is about.
_MEMORIES = {
    "gpu-architecture": "tmem",
    "mgpu-smem-capacity": "smem|default|^$",
    "tpu-smem-capacity": "smem",
    "tpu-vmem-capacity": "vmem|default|^$",
}
_CALLS = {
    "collective-id-mismatch": "get_barrier_semaphore",
    "inline-mgpu-return-mismatch": "inline_mgpu",
    "inline-mgpu-signature": "inline_mgpu",
    "shard-map-missing-vma": "shard_map",
    "sharded-operand": "shard_map",
    "wgmma-operands": "wgmma",
}
# The rules in which the shape of a block or of scratch may be at fault, or that of an operand.
_ABOUT_SHAPES = (
    "dma-invalid-operands",
    "kernel-rejected",
    "mgpu-array-size",
    "mgpu-copy-operands",
    "store-mismatch",
    "tpu-unaligned-access",
    "tpu-unsupported-layout",
    "triton-dot",
    "triton-power-of-two",
)
_ABOUT_OPERANDS = ("sharded-operand", "tpu-smem-capacity")
_ABOUT_BLOCKS = ("tpu-block-alignment", "tpu-vmem-capacity")
_WIDE_TYPE = re.compile(r"(?:\b|x)(?:[fiu]|u?int|float)64\b|64-bit")
_SMALL_SHARE = 1 / 8  # of the largest buffer; a smaller one is not worth shrinking


def keyword_at_fault(failure: Failure, call: Location, files: Files) -> Place | None:
    name = unexpected_keyword(failure.text)
    keywords = getattr(files.node_at(call), "keywords", ()) if name else ()
    return next((files[call.filename].place_of(k) for k in keywords if k.arg == name), None)


def in_parts(rule_name: str, failure: Failure, context: Context, files: Files) -> list[Related]:
    if memory := _MEMORIES.get(rule_name):
        buffers = (part for part in context.parts if part.kind in ("block", "scratch"))
        there = [part for part in buffers if part.shape and re.search(memory, part.memory, re.I)]
        there.sort(key=_weight, reverse=True)
        chosen = [part for part in there if _weight(part) >= _weight(there[0]) * _SMALL_SHARE]
    elif rule_name == "kernel-rejected" and not failure.trail:
        chosen = [part for part in context.parts if part.kind == "params"]
    elif rule_name in _ABOUT_SHAPES and failure.trail:
        chosen = [part for part in context.parts if _is_named(part, failure)]
    else:
        kinds = _PARTS.get(rule_name, ())
        chosen = [part for kind in kinds for part in context.parts if part.kind == kind]
        chosen.sort(key=lambda part: not part.shape or str(part.shape)[1:-1] not in failure.text)
    notes: dict[Location, Related] = {}
    for part in chosen:
        notes.setdefault(part.location, Related(_label(part), files.place(part.location)))
    return list(notes.values())[:MOST_OF_A_KIND]


def _is_named(part: Part, failure: Failure) -> bool:
    """Whether the error quotes the shape of a buffer, as `(8, 128)` or as `[8,128]`."""
    quoted = re.findall(
        r"[(\[](\d[\d,]*?),?[)\]]", (failure.text + failure.operation).replace(" ", "")
    )
    return part.kind in ("block", "scratch") and ",".join(map(str, part.shape)) in quoted


def _weight(part: Part) -> int:
    """Blocks are held twice, so that the next one can load while this one is used."""
    return (part.size or math.prod(part.shape)) * (2 if part.kind == "block" else 1)


def _label(part: Part) -> str:
    if not part.size:
        return "the compiler's parameters" if part.kind == "params" else f"the {part.kind}"
    return f"this {part.kind} of {part.dtype}{list(part.shape)} takes {size_text(part.size)}"


def in_arguments(
    rule_name: str, failure: Failure, context: Context, files: Files
) -> Iterator[Related]:
    """Keywords of the launch, or of a grid spec or compiler parameters made just before it."""
    file, call = files[context.site.filename], files.node_at(context.site)
    if call is None:
        return
    near = [*ast.walk(call), *own_nodes(file.scopes(call)[0]), *own_nodes(file.tree)]
    keywords = {n.arg: n for n in reversed(near) if isinstance(n, ast.keyword) and n.arg}
    names = [name for name in _ARGUMENTS.get(rule_name, ()) if name in keywords]
    squeezed = re.sub("[_ ]", "", failure.text.lower())
    mentioned = [name for name in names if name.replace("_", "") in squeezed]
    if rule_name == "kernel-rejected":
        said = failure.traceback if failure.text == "AssertionError: " else failure.text
        mentioned = [name for name in keywords if "_" in name and name in said]
        mentioned += [name for name in keywords if name == "pipeline_mode" and "buffering" in said]
    for name in (mentioned or names)[:MOST_OF_A_KIND]:
        yield Related(f"`{name}` is given here", file.place_of(keywords[name]))
        yield from assignments(file, keywords[name])


def in_calls(rule_name: str, failure: Failure, context: Context, files: Files) -> Iterator[Related]:
    """The nearest call of the function that the rule is about."""
    if (name := _CALLS.get(rule_name)) is None:
        return
    at = failure.trail[0] if failure.trail else context.site
    file = files[at.filename]
    calls = [node for node in file.parents if isinstance(node, ast.Call) and callee(node) == name]
    for nearest in sorted(calls, key=lambda call: abs(call.lineno - at.row))[:1]:
        yield Related(f"`{name}` is called here", file.place_of(nearest))


def in_operands(
    rule_name: str, failure: Failure, context: Context, files: Files
) -> Iterator[Related]:
    """An operand without a spec is its own block, so the array itself may have to change."""
    has_specs = any(part.kind == "block" for part in context.parts)
    if rule_name in _ABOUT_OPERANDS or (rule_name in _ABOUT_BLOCKS and not has_specs):
        for at in dict.fromkeys(context.callers[:2]):
            file, call = files[at.filename], files.node_at(at)
            outer = file.parents.get(call) if call else None
            call = outer if isinstance(outer, ast.Call) and outer.func is call else call
            if isinstance(call, ast.Call) and call.args:
                yield Related("the operands", file.place_of(call.args[0]))
                named = [*call.args, *([call.func] if isinstance(call.func, ast.Name) else [])]
                yield from (note for each in named for note in assignments(file, each))


def in_settings(_: str, failure: Failure, context: Context, files: Files) -> Iterator[Related]:
    """64-bit types come from a setting, which may be far from the kernel."""
    if not _WIDE_TYPE.search(failure.text + failure.operation):
        return
    for filename in dict.fromkeys(at.filename for at in (context.site, *context.callers)):
        file = files[filename]
        for node in file.parents:
            first = node.args[0] if isinstance(node, ast.Call) and node.args else None
            if first and getattr(first, "value", None) == "jax_enable_x64":
                yield Related("this makes literals 64 bits wide", file.place_of(first))
