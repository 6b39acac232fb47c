"""The primitives that load and store."""

from collections.abc import Callable
from typing import Any

from ...compat.equations import is_ref
from .. import places
from . import access
from .buffers import Buffer
from .cells import overlap
from .ops import UNKNOWN, Op, Value
from .state import Flight, State
from .values import dot
from .views import View, number, whole_view

Handler = Callable[[State, Op, list[Any]], list[Any]]
_MATMUL = ((1,), (0,)), ((), ())


def _get(state: State, op: Op, operands: list[Any]) -> list[Any]:
    buffer, *leaves = operands
    view = access.view_of(state, op, buffer, op.params["tree"].unflatten(leaves))
    return [access.load(state, op, view)]


def _swap(state: State, op: Op, operands: list[Any]) -> list[Any]:
    buffer, value, *leaves = operands
    view = access.view_of(state, op, buffer, op.params["tree"].unflatten(leaves))
    if op.name == "addupdate":
        access.update(state, op, view, value, None, atomic=False)
        return []
    return _exchange(state, op, view, value, None)


def _exchange(state: State, op: Op, view: View, value: Value, mask: Value | None) -> list[Any]:
    old = access.load(state, op, view, mask, UNKNOWN) if op.is_used else UNKNOWN
    access.store(state, op, view, value, mask)
    in_smem = state.kernel.backend == "mosaic-gpu" and view.buffer.ref.space in ("smem", "default")
    if in_smem and state.certain and view.is_exact:
        state.uncommitted[view.buffer, view.box] = op
    return [old]


def _masked(state: State, op: Op, operands: list[Any]) -> list[Any]:
    buffer, transforms, *rest = op.params["args_tree"].unflatten(operands)
    mask = rest[0] if op.name == "masked_load" else (*rest, None)[1]
    state.use(mask, op, "a mask")
    view = access.view_of(state, op, buffer, transforms, masked=mask is not None)
    if op.name == "masked_load":
        return [access.load(state, op, view, mask, rest[1])]
    if op.name == "masked_swap":
        return _exchange(state, op, view, rest[0], mask)
    if "XCHG" in str(op.params["atomic_type"]):
        access.store(state, op, view, rest[0], mask, atomic=True)
        return [UNKNOWN]
    return [access.update(state, op, view, rest[0], mask, atomic=True)]


def split_transforms(op: Op, leaves: list[Any], *trees: str) -> tuple[list[Any], list[Any]]:
    """The transforms that the named parameters describe, and the operands that follow them."""
    found = []
    for tree in (op.params.get(name) for name in trees):
        count = tree.num_leaves if tree is not None else 0
        found.append(tree.unflatten(leaves[:count]) if tree is not None else ())
        leaves = leaves[count:]
    return found, leaves


def check_committed(state: State, op: Op, view: View) -> None:
    """The TMA and the tensor cores do not see a store to SMEM until it is committed."""
    for (buffer, box), store in state.uncommitted.items():
        is_read = buffer is view.buffer and view.is_exact and overlap(box, view.box)
        if is_read and not op.in_pipeline and state.is_new(key := ("commit", op.location)):
            reader = "wgmma" if op.name == "wgmma_ref" else op.name
            message = (
                f"{state.moment.text} stores to {buffer.region(box)}, and `{reader}` reads it "
                "with no `commit_smem()` between them"
            )
            blamed = op.at("read here") + store.at("stored here")
            blamed += (
                state.last_commit.at("the last commit, before the store")
                if state.last_commit
                else []
            )
            state.problems[key] = places.problem("missing-commit-smem", message, blamed)


def _wgmma(state: State, op: Op, operands: list[Any]) -> list[Any]:
    trees = ("acc_transforms_tree", "a_transforms_tree", "b_transforms_tree")
    transforms, _ = split_transforms(op, operands[3:], *trees)
    factors, state.multiplying = [], []  # each `wgmma` waits for those before it
    for operand, own in zip(operands[1:3], transforms[1:], strict=True):
        if isinstance(operand, Buffer):
            view = access.view_of(state, op, operand, own)
            check_committed(state, op, view)
            if view.is_exact and state.certain and not state.is_threaded:
                state.multiplying.append(Flight(op, view.buffer, view.box, False))
            operand = access.load(state, op, view)
        factors.append(operand)
    garbage = dot(state.origins, op, factors[0], factors[1], _MATMUL)
    product = Value(None, garbage, factors[0].sources | factors[1].sources)
    accumulator = access.view_of(state, op, operands[0], transforms[0])
    access.update(state, op, accumulator, product, None, atomic=False)
    return []


def _wgmma_wait(state: State, op: Op, operands: list[Any]) -> list[Any]:
    state.last_wgmma_wait = op
    if not (op.params["n"] if "n" in op.params else number(operands[0])):
        state.multiplying = []
    return []


def _accumulator(state: State, op: Op, operands: list[Any]) -> list[Any]:
    state.multiplying = []
    if not is_ref(op.eqn.invars[0].aval):
        return operands[:1]
    if op.name == "wgmma_accumulator_store":
        access.store(state, op, whole_view(operands[0]), operands[1])
        return []
    return [access.load(state, op, whole_view(operands[0]))]


HANDLERS: dict[str, Handler] = {
    "addupdate": _swap,
    "atomic_rmw": _masked,
    "get": _get,
    "load": _get,
    "masked_load": _masked,
    "masked_swap": _masked,
    "mgpu_atomic_store": _masked,
    "swap": _swap,
    "wgmma_accumulator_deref": _accumulator,
    "wgmma_accumulator_store": _accumulator,
    "wgmma_ref": _wgmma,
    "wgmma_wait": _wgmma_wait,
}
