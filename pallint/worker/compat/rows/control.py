"""Calls, conditions, loops, scopes and positions in the grid."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import jaxprs, ops
from ..decoder import Atom, Equation, Row, variables_in
from ..equations import inner_jaxprs
from ..ops import Body, Path, Ref, Var
from .pure import otherwise


def _call(e: Equation) -> list[Atom]:
    return e.decoder.inline_call(e, inner_jaxprs(e.eqn)[0])


def _body(e: Equation, jaxpr: Any, arguments: Sequence[Atom], own: Sequence[Var] = ()) -> Body:
    return e.decoder.body(partial(e.decoder.inline, jaxpr, arguments), own)


def _fresh(e: Equation, variables: Sequence[Var]) -> list[Var]:
    return [e.decoder.var(var.shape, var.dtype) for var in variables]


def _cond(e: Equation) -> None:
    which, *arguments = e.operands
    e.emit(ops.Branch(which, tuple(_body(e, case, arguments) for case in e.params["branches"])))


def _scan(e: Equation) -> None:
    """Pallas lowers only the scans that `fori_loop` makes, which have no `xs` and no `ys`."""
    constants, carried = jaxprs.scan_split(e.params)
    if len(e.operands) > constants + carried or len(e.results) > carried:
        return otherwise(e)
    initial, number = e.operands[constants:], e.decoder.number
    carry = _fresh(e, initial)
    body = _body(e, e.params["jaxpr"], [*e.operands[:constants], *carry], [e.decoder.var(), *carry])
    bounds = number(0), number(e.params["length"]), number(1)
    e.emit(ops.Repeat(bounds, body, tuple(initial), e.params["unroll"] in (0, e.params["length"])))


def _parallel_loop(e: Equation) -> None:
    low, high, step, constants, initial = e.unflattened("tree")
    own = [e.decoder.var(), *_fresh(e, initial)]
    body = _body(e, e.params["jaxpr"], [*constants, *own], own)
    number = e.decoder.number
    e.emit(ops.Repeat((number(low), number(high), number(step)), body, tuple(initial)))


def _while(e: Equation) -> None:
    tests, fixed = e.params["cond_nconsts"], e.params["body_nconsts"]
    initial = e.operands[tests + fixed :]
    carry = _fresh(e, initial)
    test = _body(e, e.params["cond_jaxpr"], [*e.operands[:tests], *carry])
    body = _body(e, e.params["body_jaxpr"], [*e.operands[tests : tests + fixed], *carry], carry)
    e.emit(ops.While(test, body, tuple(initial)))


def _scope(e: Equation, refs: Sequence[Ref], body: Body) -> None:
    op = e.emit(ops.Scope(tuple(refs), body, bool(e.params.get("collective_axes"))))
    for ref in refs:
        ref.scope, ref.is_internal = op, op.is_internal
        if op.in_pipeline:
            ref.name = "the pipeline's " + ("block" if ref.counts is None else "semaphore")


def _run_scoped(e: Equation) -> None:
    jaxpr = e.params["jaxpr"]
    avals = [var.aval for var in jaxprs.binders(jaxpr)[len(e.operands) :]]
    names = jaxprs.argument_names(jaxpr, len(avals))
    layouts = e.params.get("ref_transforms") or ()
    if len(layouts) != len(avals):  # lowering has split a ref of a compound type into several
        layouts = [()] * len(avals)
    refs = []
    for name, aval, layout in zip(names, avals, layouts, strict=True):
        refs.append(ref := e.decoder.ref(name or "scratch", "scratch", aval))
        for transform in layout:
            e.decoder.untile(ref, transform)
    _scope(e, refs, _body(e, jaxpr, [*e.operands, *map(Path, refs)]))


def _empty_ref(e: Equation) -> None:
    """A ref outlasts its scope, unwritten, so one with no body allocates it."""
    _scope(e, [each.ref for each in e.results if isinstance(each, Path)], Body((), (), ()))


def _run_state(e: Equation) -> list[Atom]:
    """Its arrays become refs for a while, as a `wgmma` accumulator does."""
    jaxpr, decoder = e.params["jaxpr"], e.decoder
    paths = [
        given if isinstance(given, Path) else Path(decoder.ref("the state", "scratch", var.aval))
        for given, var in zip(e.operands, jaxprs.binders(jaxpr), strict=True)
    ]
    held = [(path, given) for path, given in zip(paths, e.operands, strict=True) if path != given]

    def fill() -> list[Var]:
        e.effect(*(ops.Store(path, given) for path, given in held))
        decoder.inline(jaxpr, paths)
        final = _fresh(e, [given for _, given in held])
        for (path, _), var in zip(held, final, strict=True):
            if path.ref.space == "regs":
                e.effect(ops.Drain("wgmma", decoder.number(0)))
            e.emit(ops.Load(path), [var])
        return final

    pairs = zip(e.operands, e.results, strict=True)
    results = [given if isinstance(given, Path) else result for given, result in pairs]
    e.results = list(variables_in(results))
    _scope(e, [path.ref for path, _ in held], decoder.body(fill))
    return results


def _warps(e: Equation) -> None:
    """Inside a kernel, a mesh is that of the warps."""
    (mesh,) = e.params.get("meshes") or [e.params["mesh"]]
    (jaxpr,) = inner_jaxprs(e.eqn)
    e.effect(ops.Warps(mesh.axis_name, _body(e, jaxpr, e.operands)))


def _position(e: Equation) -> None:
    axes = e.decoder.program_axes
    if e.params["axis"] < len(axes):
        e.emit(ops.Position(axes[e.params["axis"]], is_size=e.name == "num_programs"))


def _axis_index(e: Equation) -> None:
    e.emit(ops.Position(e.params["axis_name"]))


ROWS: dict[str, Row] = {
    **dict.fromkeys(("closed_call", "custom_jvp_call", "custom_vjp_call", "jit", "remat2"), _call),
    "axis_index": _axis_index,
    "cond": _cond,
    "core_map": _warps,
    "mpmd_map": _warps,
    "num_programs": _position,
    "parallel_loop": _parallel_loop,
    "program_id": _position,
    "empty_ref": _empty_ref,
    "run_scoped": _run_scoped,
    "run_state": _run_state,
    "scan": _scan,
    "while": _while,
}
