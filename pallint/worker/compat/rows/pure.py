"""Primitives that compute values, those whose effects do not matter, and those without a model."""

from collections.abc import Callable
from typing import Any

from .. import ops
from ..decoder import Equation, Row, variables_in
from ..equations import inner_jaxprs

# They have an effect, but none on memory or on the order of anything.
IGNORED = (
    "add_dependency",
    "async_prefetch",
    "check",
    "debug_barrier",
    "debug_callback",
    "debug_print",
    "delay",
    "griddepcontrol_launch_dependents",
    "griddepcontrol_wait",
    "has_memory_space",
    "print_layout",
    "prng_seed",
    "request_p_state",
    "semaphore_read",
    "touch",
    "trace_value",
)
# A launch that uses one of these gets a `partial-check` note.
UNMODELLED = (
    "barrier_test",
    "create_linear",
    "jaxpr_call",
    "matmul_acc_lhs",
    "matmul_lhs_fifo",
    "matmul_pop",
    "matmul_pop_fifo",
    "matmul_push_rhs",
    "multimem_load_reduce",
    "pin",
    "unpin",
    "wgmma",
)
_NUMBERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "broadcast_in_dim": lambda params: params["broadcast_dimensions"],
    "concatenate": lambda params: [params["dimension"]],
    "iota": lambda params: [params["dimension"]],
    "multiple_of": lambda params: params["values"],
    "repeat": lambda params: [params["axis"]],
    "rev": lambda params: params["dimensions"],
    "roll": lambda params: [] if params.get("stride") is not None else [params["axis"]],
    "split": lambda params: [params["axis"]],
    "stack": lambda params: [params["axis"]],
    "transpose": lambda params: params["permutation"],
    "unstack": lambda params: [params["axis"]],
    **dict.fromkeys(
        ("cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum"),
        lambda params: [params["axis"], -1 if params["reverse"] else 1],
    ),
}


def otherwise(e: Equation) -> None:
    paths = tuple(each for each in (*e.operands, *e.results) if isinstance(each, ops.Path))
    if paths or e.name in UNMODELLED or any(each.effects for each in inner_jaxprs(e.eqn)):
        e.emit(ops.Opaque(paths, variables_in(e.operands)))
        return
    numbers = _NUMBERS[e.name](e.params) if e.name in _NUMBERS else e.params.get("axes", ())
    name = e.name.removeprefix("mosaic_gpu_")
    e.emit(ops.Compute(name, tuple(e.operands), tuple(n for n in numbers if isinstance(n, int))))


def _slice(e: Equation) -> None:
    starts, strides = e.params["start_indices"], e.params["strides"]
    window = map(slice, starts, e.params["limit_indices"], strides or [1] * len(starts))
    e.emit(ops.Compute("slice", tuple(e.operands), window=tuple(window)))


def _reshape(e: Equation) -> None:
    order = e.params["dimensions"] or ()
    e.emit(ops.Compute("reshape", tuple(e.operands[:1]), tuple(order)))


def _dot(e: Equation) -> None:
    e.emit(ops.Compute(e.name, tuple(e.operands), contraction=e.params["dimension_numbers"]))


ROWS: dict[str, Row] = {
    **dict.fromkeys(IGNORED, lambda e: None),
    **dict.fromkeys(
        ("copy", "layout_cast", "max_contiguous", "pvary", "stage", "stop_gradient"),
        lambda e: e.operands[:1],
    ),
    **dict.fromkeys(("optimization_barrier", "with_memory_space_constraint"), lambda e: e.operands),
    "dot_general": _dot,
    "reshape": _reshape,
    "slice": _slice,
}
