"""Calls of library functions, and what is assumed of those without a handler."""

from pallint.catalog.pallas import KERNELS, PIPELINES
from pallint.model.dtypes import named_dtype
from pallint.model.escape import escape
from pallint.model.evaluate.arrays import concretize, consume, derived
from pallint.model.evaluate.functions import call_unknown
from pallint.model.evaluate.machine import CALLABLES, LIBRARY, Machine
from pallint.model.graph import Call, Record
from pallint.model.library.numerics import cast
from pallint.model.values import Arguments, Choice, Item, Symbol, Unknown, Value
from pallint.names.canonical import is_pallas
from pallint.source.site import Site

# These store their arguments, so the alternatives of each can be kept apart.
_KEEP_CHOICES = frozenset(
    {
        *KERNELS,
        *PIPELINES,
        *("pl.BlockSpec", "plgpu.BlockSpec", "pl.GridSpec", "pltpu.PrefetchScalarGridSpec"),
        *("functools.partial", "list.append", "list.insert", "builtins.dict", "dict.update"),
    }
)
_ARRAY_MODULES = ("jnp.", "lax.", "jax.nn.", "jax.scipy.", "jax.random.")
_RECORDED = ("jax.", "op.", "ref.", "copy().", *_ARRAY_MODULES)
_ABOUT_TYPES = frozenset(
    [
        "axis_size",
        "can_cast",
        "dtype",
        "finfo",
        "iinfo",
        "isdtype",
        "isscalar",
        "issubdtype",
        "iscomplexobj",
        "ndim",
        "promote_types",
        "result_type",
        "shape",
        "size",
        "broadcast_shapes",
        "typeof",
        "eval_shape",
        "psum",
    ]
)
# NumPy asks a tracer for its data in these; others, like `np.sum`, call the tracer's method.
_NUMPY_CONVERTING = frozenset(
    [
        "abs",
        "add",
        "arange",
        "array",
        "asarray",
        "ceil",
        "concatenate",
        "cos",
        "dot",
        "einsum",
        "exp",
        "exp2",
        "floor",
        "isnan",
        "log",
        "log2",
        "matmul",
        "maximum",
        "minimum",
        "multiply",
        "power",
        "sign",
        "sin",
        "sqrt",
        "square",
        "stack",
        "tanh",
        "where",
    ]
)
_MLIR_TYPES = {"F32Type.get": "float32", "F16Type.get": "float16", "BF16Type.get": "bfloat16"}


@CALLABLES.on(Symbol)
def _call_library(machine: Machine, symbol: Symbol, arguments: Arguments, site: Site) -> Value:
    name = symbol.name
    if name not in _KEEP_CHOICES and Choice in map(type, arguments.values):
        arguments = _without_choices(machine, arguments)
    call = Call(name, arguments, site, machine.context)
    if is_pallas(name) or name.startswith(_RECORDED):
        machine.record(call)
    elif name.startswith("np.") and name[3:] in _NUMPY_CONVERTING:
        for item in arguments.positional:
            concretize(machine, "numpy", item.value, site)
    handler = LIBRARY.get(name)
    call.result = (handler(machine, call) if handler else None) or _in_general(machine, call)
    return call.result


def _without_choices(machine: Machine, arguments: Arguments) -> Arguments:
    return Arguments(
        [Item(machine.plain(value), site) for value, site in arguments.positional],
        {
            key: Item(machine.plain(value), site)
            for key, (value, site) in arguments.keywords.items()
        },
        arguments.more_positional,
        arguments.more_keywords,
    )


def _in_general(machine: Machine, call: Call) -> Value:
    name, arguments = call.name, call.arguments
    last = name.rpartition(".")[2]
    if name.startswith(("jnp.", "np.")) and (dtype := named_dtype(Symbol(name))):
        return cast(machine, call, dtype)
    if is_pallas(name) and (last[:1].isupper() or name.startswith("plgpu.Layout.")):
        return Record(call)
    if mlir_type := _MLIR_TYPES.get(name.partition(".ir.")[2]):
        return Symbol(f"jnp.{mlir_type}")
    if not (is_pallas(name) or name.startswith(("np.", "math.", *_RECORDED))):
        return call_unknown(machine, Unknown(), arguments, call.site)
    if last in _ABOUT_TYPES and not is_pallas(name):
        return machine.may_inspect(arguments)
    for value in arguments.values:
        escape(value, mutable=False)
    if not name.startswith(_ARRAY_MODULES) or last[:1].isupper():
        return machine.may_inspect(arguments)
    if name.startswith(("jnp.", "jax.nn.")):
        consume(machine, call.site, arguments.positional[: 2 if last == "einsum" else 1])
    result = derived(machine, arguments.values, None)
    result.certain, result.reads = False, frozenset()
    return result
