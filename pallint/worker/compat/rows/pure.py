"""Primitives that compute values, those whose effects do not matter, and those without a model."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import binding, ops
from ..decoder import Atom, Equation, Row, variables_in
from ..equations import inner_jaxprs

Data = Callable[..., Any]
_UNARY = """abs acos acosh asin asinh atan atanh cbrt ceil clz cos cosh erf erf_inv erfc exp exp2
    expm1 floor is_finite log log1p log2 logistic neg not one_minus_square population_count
    prng_split random_unwrap rsqrt sign sin sinh sqrt square tan tanh"""
_BINARY = """_copysign add add_any and atan2 div eq ge gt le lt max min mulhi ne nextafter or pow
    random_fold_in rem shift_left shift_right_arithmetic shift_right_logical sub xor"""
_REDUCTIONS = "reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum reduce_xor"
_SCANS = "cumlogsumexp cummax cummin cumprod cumsum"
_CONVOLUTION = """batch_group_count dimension_numbers feature_group_count lhs_dilation padding
    precision preferred_element_type rhs_dilation window_reversal window_strides"""
# How many operands each takes, if that is fixed, and its parameters.
_ARITHMETIC: dict[str, tuple[int | None, str]] = {
    **dict.fromkeys(_UNARY.split(), (1, "")),
    **dict.fromkeys(_BINARY.split(), (2, "")),
    **dict.fromkeys(_REDUCTIONS.split(), (1, "axes")),
    **{f"mosaic_gpu_{name}": (1, "axes accumulator_ilp") for name in _REDUCTIONS.split()},
    **dict.fromkeys(_SCANS.split(), (1, "axis reverse")),
    **dict.fromkeys(("argmax", "argmin"), (1, "axes index_dtype")),
    **dict.fromkeys(("clamp", "fmuladd"), (3, "")),
    **dict.fromkeys(("conv", "conv_general_dilated"), (None, _CONVOLUTION)),
    **dict.fromkeys(("random_seed", "random_wrap"), (1, "impl")),
    **dict.fromkeys(("polynomial", "select_n", "threefry2x32"), (None, "")),
    "approx_top_k": (
        1,
        "aggregate_to_topk is_max_k k recall_target reduction_dimension "
        "reduction_input_size_override",
    ),
    "bitcast": (1, "dim dtype ty"),
    "bitcast_convert_type": (1, "new_dtype"),
    "broadcast_in_dim": (1, "broadcast_dimensions shape"),
    "broadcast_to": (1, "shape"),
    "concatenate": (None, "dimension"),
    "convert_element_type": (1, "new_dtype"),
    "dot_general": (2, "dimension_numbers precision preferred_element_type"),
    "dynamic_slice": (None, "slice_sizes"),
    "dynamic_update_slice": (None, ""),
    "einshape_lo": (1, "assert_is_tile_preserving equation sizes"),
    "elementwise_inline_asm": (None, "asm constraints pack result_shape_dtypes"),
    "integer_pow": (1, "y"),
    "iota": (0, "dimension dtype shape"),
    "iota_2x32_shape": (0, "shape"),
    "mul": (2, "out_dtype"),
    "multiple_of": (1, "values"),
    "pad": (2, "padding_config"),
    "prng_join": (None, "impl"),
    "prng_random_bits": (0, "shape"),
    "random_bits": (1, "bit_width num_streams order shape"),
    "random_split": (1, "shape"),
    "reciprocal": (1, "approx full_range"),
    "reduce_precision": (1, "exponent_bits mantissa_bits"),
    "repeat": (1, "axis repeats"),
    "reshape": (1, "dimensions new_sizes"),
    "rev": (1, "dimensions"),
    "roll": (2, "axis stride stride_axis"),
    "round": (1, "rounding_method"),
    "slice": (1, "limit_indices start_indices strides"),
    "sort": (None, "dimension is_stable num_keys"),
    "split": (1, "axis sizes"),
    "squeeze": (1, "dimensions"),
    "stack": (None, "axis"),
    "stochastic_round": (2, "target_dtype"),
    "tile": (1, "reps"),
    "top_k": (1, "axis is_stable k"),
    "transpose": (1, "permutation"),
    "unstack": (1, "axis"),
}
_NUMBERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "bitcast": lambda params: [params.get("dim", -2 if "ty" in params else -1)],
    "broadcast_in_dim": lambda params: params["broadcast_dimensions"],
    "concatenate": lambda params: [params["dimension"]],
    "iota": lambda params: [params["dimension"]],
    "multiple_of": lambda params: params["values"],
    "repeat": lambda params: [params["axis"]],
    "reshape": lambda params: params["dimensions"] or (),
    "rev": lambda params: params["dimensions"],
    "roll": lambda params: [] if params["stride"] is not None else [params["axis"]],
    "split": lambda params: [params["axis"]],
    "stack": lambda params: [params["axis"]],
    "transpose": lambda params: params["permutation"],
    "unstack": lambda params: [params["axis"]],
    **dict.fromkeys(
        _SCANS.split(), lambda params: [params["axis"], -1 if params["reverse"] else 1]
    ),
}
# They return their operands, with these parameters.
_IDENTITIES = {
    "copy": "",
    "layout_cast": "new_layout",
    "max_contiguous": "values",
    "optimization_barrier": "",
    "pvary": "axes axis_index_groups",
    "relayout": "dst_layout",
    "reshard": "concrete_mesh dst_sharding reduction_order",
    "stage": "",
    "stop_gradient": "",
    "with_memory_space_constraint": "memory_space",
}
# They have no effect on memory or on the order of anything. A result of theirs is not known.
_IGNORED = """add_dependency assume async_prefetch check debug_barrier debug_callback delay
    griddepcontrol_launch_dependents griddepcontrol_wait has_memory_space
    print_layout prng_seed request_p_state trace_value"""
# A launch that uses one of these gets a `partial-check` note.
_UNMODELLED = """create_linear jaxpr_call matmul_acc_lhs matmul_lhs_fifo matmul_pop matmul_pop_fifo
    matmul_push_rhs pin pretend unpin wgmma"""


def function(count: int | None, names: str, data: Data | None = None) -> Row:
    """Returns the row of a function of `count` arrays, which may have the named parameters.

    `data(e, *arrays)` returns its result, or a list of them. Without it, JAX computes them.
    """
    return Row(partial(arithmetic, count=count, names=names, data=data))


def arithmetic(e: Equation, count: int | None, names: str, data: Data | None = None) -> None:
    """Emits a function of this many operands, which may have the named parameters."""
    params = {name: e.param(name) for name in names.split() if e.has(name)}
    numbers = _NUMBERS[e.name](params) if e.name in _NUMBERS else params.get("axes", ())
    window: tuple[slice, ...] = ()
    if e.name == "slice":
        starts, strides = params["start_indices"], params["strides"]
        window = tuple(map(slice, starts, params["limit_indices"], strides or [1] * len(starts)))
    operands = e.take(count)
    if len(variables_in(operands)) < len(operands):
        raise ValueError("it is given a ref")
    action = ops.Compute(
        e.name.removeprefix("mosaic_gpu_"),
        tuple(operands),
        tuple(map(int, numbers)),
        window,
        params["dimension_numbers"] if e.name == "dot_general" else None,
        params,
        partial(data, e) if data else partial(binding.bind, e.eqn),
    )
    e.emit(action)


def otherwise(e: Equation) -> ops.Op:
    """Returns the op for an equation that no row fits: a function, if it can be nothing else."""
    operands = e.take()
    paths = tuple(each for each in (*operands, *e.results) if isinstance(each, ops.Path))
    has_effects = e.eqn.effects or any(each.effects for each in inner_jaxprs(e.eqn))
    if paths or has_effects or not (operands and e.results):
        return e.emit(ops.Opaque(paths, variables_in(operands), may_order=True))
    parameters, bind = {"primitive": e.name, **e.params()}, partial(binding.bind, e.eqn)
    return e.emit(ops.Compute("unknown", tuple(operands), parameters=parameters, bind=bind))


def _whatever_it_takes(e: Equation) -> list[Any]:
    """Returns the operands of a primitive that is treated alike in any form."""
    for name in e.params():
        e.param(name)
    return e.take()


def _ignore(e: Equation) -> None:
    _whatever_it_takes(e)


def _unmodelled(e: Equation) -> None:
    operands = _whatever_it_takes(e)
    paths = tuple(each for each in (*operands, *e.results) if isinstance(each, ops.Path))
    e.emit(ops.Opaque(paths, variables_in(operands)))


def _identity(e: Equation) -> list[Atom]:
    return e.take(len(e.results))


def _platform_index(e: Equation) -> list[Atom]:
    """Returns the branch for a TPU, since only a TPU kernel can hold this primitive."""
    fits = [each is None or "mosaic" in each for each in e.param("platforms")]
    return [e.decoder.number(fits.index(True))]


def _print(e: Equation) -> None:
    operands = _whatever_it_takes(e)
    e.effect(ops.Print(e.param("fmt"), variables_in(operands)))


ROWS: dict[str, Row] = {
    **{name: function(*form) for name, form in _ARITHMETIC.items()},
    **{name: Row(_identity, names) for name, names in _IDENTITIES.items()},
    **dict.fromkeys(_IGNORED.split(), Row(_ignore)),
    **dict.fromkeys(_UNMODELLED.split(), Row(_unmodelled)),
    "debug_print": Row(_print),
    "platform_index": Row(_platform_index),
}
