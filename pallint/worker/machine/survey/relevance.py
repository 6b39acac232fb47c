"""Which variables and integer refs the survey must follow, and what tells two accesses apart."""

from collections.abc import Hashable, Iterable

from ...compat import ops
from ...compat.launch import Launch
from ...compat.ops import Op, Path, Ref, Var

_SPREADING = ("broadcast_in_dim", "broadcast_to", "convert_element_type", "reshape")


def steering(op: Op) -> list[Var]:
    """Returns the variables, other than indices, on which it depends what the machine does here."""
    match op.action:
        case ops.Compute("select_n", (which, *_)) if not op.results[0].is_integer:
            while which.shape and which.maker and which.maker.name in _SPREADING:
                which = which.maker.inputs[0]
            return [] if which.shape else [which]  # as in `where(i == 0, 0, total)`
        case ops.Load(mask=mask) | ops.Store(mask=mask):
            return [mask] if mask else []
        case ops.Product(accumulates=accumulates):
            return [accumulates]
        case ops.Compute() | ops.Print() | ops.Opaque() | ops.Repeat() | ops.While():
            return []
    return op.inputs[sum(len(path.variables) for path in op.paths) :]


def claim(op: Op) -> Var | None:
    """Returns the integer that an op takes to be a multiple, or to fit a narrower type."""
    if not isinstance(op.action, ops.Compute) or not op.action.operands:
        return None
    before, after = op.action.operands[0], op.results[0].dtype
    if not before.is_integer or before.dtype is None or after is None:
        return None
    narrows = after.kind in "iu" and after.itemsize < before.dtype.itemsize
    is_claim = op.name == "multiple_of" or (op.name == "convert_element_type" and narrows)
    return before if is_claim else None


def is_loop(op: Op) -> bool:
    return isinstance(op.action, ops.Repeat | ops.While)


def carried(op: Op) -> tuple[Var, ...]:
    """Returns the parameters that a loop hands from round to round."""
    if isinstance(op.action, ops.Repeat):
        return op.action.body.parameters[1:]
    return op.action.body.parameters if isinstance(op.action, ops.While) else ()


def twins(body: Iterable[Op]) -> dict[Op, Var]:
    """Returns, for each op that computes what an earlier one has, the result of that one."""
    found: dict[Op, Var] = {}
    firsts: dict[Hashable, Var] = {}
    same: dict[Var, Var] = {}
    for op in body:
        if isinstance(action := op.action, ops.Compute) and len(op.results) == 1:
            (result,) = op.results
            operands = (
                (var.constant, var.dtype) if type(var.constant) is int else same.get(var, var)
                for var in action.operands
            )
            key = action.name, repr(action.parameters), result.shape, result.dtype, *operands
            if (first := firsts.setdefault(key, result)) is not result:
                found[op] = same[result] = first
    return found


def followed(launch: Launch) -> tuple[set[Var], set[Ref]]:
    """Returns all that can steer the machine. The rest is data to it, or masks data."""
    knowable = _knowable(launch)
    variables: set[Var] = set()
    refs: set[Ref] = set()
    for op in launch.ops:
        variables.update(steering(op), filter(None, [claim(op)]), *(p.variables for p in op.paths))
        lists = [each for path in op.paths for each in path.lists]
        variables.update(var for each in lists for var in each.variables)
        refs.update(each.ref for each in lists)
        loaded = op.results if isinstance(op.action, ops.Load) else ()
        variables.update(var for var in (*carried(op), *loaded) if var.is_integer and not var.shape)
        if isinstance(op.action, ops.Repeat | ops.While):
            action = op.action
            variables.update(
                op.inputs[:3] if isinstance(action, ops.Repeat) else action.test.results
            )
    variables &= knowable
    count = -1
    while count != (count := len(variables) + len(refs)):
        for op in reversed(launch.ops):
            for each in _sources(op, variables, refs):
                if isinstance(each, Path):
                    refs.update(ref for ref in each.refs if ref.is_integer)
                elif each in knowable:
                    variables.add(each)
    return variables, refs


def _sources(op: Op, variables: set[Var], refs: set[Ref]) -> list[Var | Path]:
    """Returns what the op makes some of these from."""
    is_wanted = not variables.isdisjoint(op.results)
    match op.action:
        case ops.Compute(_, operands) if is_wanted:
            return list(operands)
        case ops.Load(source) if is_wanted:
            return [source]
        case ops.Store(target, value):
            return [target] * is_wanted + [value] * (target.ref in refs)
        case ops.Dma(source, target) | ops.CopyIn(source, target) if target.ref in refs:
            return [source]
        case ops.Repeat(_, body, initial) | ops.While(_, body, initial):
            chains = zip(carried(op), initial, body.results, op.results, strict=False)
            return [var for chain in chains if variables & {chain[0], chain[3]} for var in chain]
        case ops.Branch() | ops.Scope():
            results = zip(op.results, *(body.results for body in op.bodies), strict=False)
            return [var for own, *made in results if own in variables for var in made]
    return []


def _knowable(launch: Launch) -> set[Var]:
    """Returns the integers, and the floats that are computed from nothing else."""
    variables = (each for each in launch.variables if isinstance(each, Var))
    known = {var for var in variables if var.is_integer or var.constant is not None}
    for op in launch.ops:
        if isinstance(op.action, ops.Compute) and known.issuperset(op.action.operands):
            known.update(op.results)
    return known
