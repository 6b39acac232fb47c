"""Calls, conditions, loops, scopes and positions in the grid."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import jaxprs, ops
from ..decoder import Atom, Equation, Row, variables_in
from ..equations import inner_jaxprs
from ..ops import Body, Path, Ref, Var


def _call(e: Equation) -> list[Atom]:
    return e.decoder.inline_call(e, inner_jaxprs(e.eqn)[0])


def _body(e: Equation, jaxpr: Any, arguments: Sequence[Atom], own: Sequence[Var] = ()) -> Body:
    return e.decoder.body(partial(e.decoder.inline, jaxpr, arguments), own)


def _fresh(e: Equation, variables: Sequence[Var]) -> list[Var]:
    fresh = [e.decoder.var(var.shape, var.dtype) for var in variables]
    for new, old in zip(fresh, variables, strict=True):
        new.storage = old.storage
    return fresh


def _cond(e: Equation) -> None:
    which, *arguments = e.take()
    e.emit(ops.Branch(which, tuple(_body(e, case, arguments) for case in e.param("branches"))))


def _scan(e: Equation) -> None:
    """Emits a loop. Pallas lowers only the scans of `fori_loop`, without `xs` or `ys`."""
    constants, initial = map(e.take, jaxprs.scan_split(e.params()))
    if len(e.results) > len(initial):
        raise ValueError("it stacks results")
    carry, length, number = _fresh(e, initial), e.param("length"), e.decoder.number
    body = _body(e, e.param("jaxpr"), [*constants, *carry], [e.decoder.var(), *carry])
    bounds = number(0), number(length), number(1)
    e.emit(ops.Repeat(bounds, body, tuple(initial), e.param("unroll") in (0, length)))


def _parallel_loop(e: Equation) -> None:
    low, high, step, constants, initial = e.unflattened("tree")
    own = [e.decoder.var(), *_fresh(e, initial)]
    body = _body(e, e.param("jaxpr"), [*constants, *own], own)
    number = e.decoder.number
    bounds = number(low), number(high), number(step)
    e.emit(ops.Repeat(bounds, body, tuple(initial), is_parallel=True))


def _while(e: Equation) -> None:
    tested, fixed = e.take(e.param("cond_nconsts")), e.take(e.param("body_nconsts"))
    initial = e.take()
    carry = _fresh(e, initial)
    test = _body(e, e.param("cond_jaxpr"), [*tested, *carry])
    body = _body(e, e.param("body_jaxpr"), [*fixed, *carry], carry)
    e.emit(ops.While(test, body, tuple(initial)))


def _scope(e: Equation, refs: Sequence[Ref], body: Body) -> None:
    op = e.emit(ops.Scope(tuple(refs), body))
    for ref in refs:
        ref.scope, ref.is_internal = op, op.is_internal
        if op.in_pipeline:
            ref.name = "the pipeline's " + ("block" if ref.counts is None else "semaphore")


def _run_scoped(e: Equation) -> None:
    jaxpr, operands = e.param("jaxpr"), e.take()
    avals = [var.aval for var in jaxprs.binders(jaxpr)[len(operands) :]]
    names = jaxprs.argument_names(jaxpr, len(avals))
    layouts = e.param("ref_transforms", None) or ()
    if len(layouts) != len(avals):  # lowering has split a ref of a compound type into several
        layouts = [()] * len(avals)
    refs = []
    for name, aval, layout in zip(names, avals, layouts, strict=True):
        refs.append(ref := e.decoder.ref(name or "a scratch buffer", "scratch", aval))
        ref.layout = ref if ref.type_name == "union" and any(layout) else None
        for transform in layout:
            e.decoder.untile(ref, transform)
    _scope(e, refs, _body(e, jaxpr, [*operands, *map(Path, refs)]))


def _empty_ref(e: Equation) -> None:
    """Emits a scope without a body, which allocates a ref that outlasts it."""
    _scope(e, [each.ref for each in e.results if isinstance(each, Path)], Body((), (), ()))


def _run_state(e: Equation) -> list[Atom]:
    """Emits a body whose arrays are refs for a while, as a `wgmma` accumulator is."""
    jaxpr, operands, decoder = e.param("jaxpr"), e.take(), e.decoder
    paths = [
        given if isinstance(given, Path) else Path(decoder.ref("the state", "scratch", var.aval))
        for given, var in zip(operands, jaxprs.binders(jaxpr), strict=True)
    ]
    held = [(path, given) for path, given in zip(paths, operands, strict=True) if path != given]
    for path, _ in held:
        path.ref.is_value = True

    def fill() -> list[Var]:
        e.effect(*(ops.Store(path, given) for path, given in held))
        returned = variables_in(decoder.inline(jaxpr, paths))
        final = _fresh(e, [given for _, given in held])
        for (path, _), var in zip(held, final, strict=True):
            if path.ref.space == "regs":
                e.effect(ops.Drain("wgmma", decoder.number(0)))
            e.emit(ops.Load(path), [var])
        return [*returned, *final][: len(final)]  # as JAX lowers a body that returns something

    pairs = zip(operands, e.results, strict=True)
    results = [given if isinstance(given, Path) else result for given, result in pairs]
    e.results = list(variables_in(results))
    _scope(e, [path.ref for path, _ in held], decoder.body(fill))
    return results


def _warps(e: Equation) -> None:
    """Emits a body for each warp, which is what a mesh means inside a kernel."""
    (mesh,) = e.param("meshes", None) or [e.param("mesh")]
    (jaxpr,) = inner_jaxprs(e.eqn)
    e.effect(ops.Warps(mesh.axis_name, _body(e, jaxpr, e.take())))


def _position(e: Equation) -> list[Var] | None:
    axes, axis = e.decoder.program_axes, e.param("axis")
    in_pipeline = e.decoder.pipeline_grid if e.name == "num_programs" else e.decoder.pipeline_step
    if axis < len(in_pipeline):
        return [in_pipeline[axis]]
    if axis < len(axes):
        e.emit(ops.Position(axes[axis], is_size=e.name == "num_programs"))
    return None


def _axis_index(e: Equation) -> None:
    e.emit(ops.Position(e.param("axis_name")))


_OF_WARPS = """compiler_params cost_estimate debug debug_info external_meshes grid_mappings
    input_output_aliases interpret jaxpr jaxprs metadata out_avals"""
_OF_JIT = """compiler_options_kvs ctx_mesh donated_invars in_layouts in_shardings inline jaxpr
    keep_unused out_layouts out_shardings"""
_OF_SCAN = "_split_transpose ft_in ft_out linear num_carry num_consts reverse"

ROWS: dict[str, Row] = {
    "axis_index": Row(_axis_index),
    "closed_call": Row(_call, "call_jaxpr"),
    "cond": Row(_cond, "branches_platforms"),
    "core_map": Row(_warps, _OF_WARPS),
    "custom_jvp_call": Row(_call, "call_jaxpr jvp_jaxpr_fun num_consts symbolic_zeros"),
    "custom_vjp_call": Row(
        _call, "bwd call_jaxpr fwd_jaxpr_thunk num_consts out_trees symbolic_zeros"
    ),
    "empty_ref": Row(_empty_ref, "memory_space pin ty"),
    "eval_jaxpr": Row(_call, "call_jaxpr jaxpr"),
    "jit": Row(_call, _OF_JIT),
    "mpmd_map": Row(_warps, _OF_WARPS),
    "num_programs": Row(_position),
    "parallel_loop": Row(_parallel_loop, "unroll"),
    "program_id": Row(_position),
    "remat2": Row(_call, "differentiated jaxpr policy prevent_cse"),
    "run_scoped": Row(_run_scoped, "collective_axes"),
    "run_state": Row(_run_state, "is_initialized which_linear"),
    "scan": Row(_scan, _OF_SCAN),
    "while": Row(_while),
}
