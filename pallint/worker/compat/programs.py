"""Makes a program of one launch alone, for a backend that is not there."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src import core
from jax._src.interpreters import mlir
from jax._src.state import primitives
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from ..protocol import CapturedLaunch
from . import parameters
from .equations import is_ref

_state: Any = primitives
# The same buffer with exactly another type: memory space, varying axes and all.
_retype_p: Any = core.Primitive("pallint_retype")
_retype_p.def_abstract_eval(lambda _, *, aval: aval)
mlir.register_lowering(_retype_p, lambda _, node, *, aval: [node])


def traced_alone(launch: CapturedLaunch) -> jax.stages.Traced:
    params = parameters.for_chip(launch.primitive, launch.params, launch.backend)
    arrays = [aval.inner_aval if is_ref(aval) else aval for aval in launch.in_avals]

    def launch_alone(*values: Any) -> list[Any]:
        operands = list(map(_operand, values, launch.in_avals))
        made = launch.primitive.bind(*operands, **params)
        results = [_state.unpin(each) if _is_pinned(jax.typeof(each)) else each for each in made]
        held = (each for each in operands if not _is_pinned(jax.typeof(each)))
        results += [each[...] for each in held if is_ref(jax.typeof(each))]
        return [_retype_p.bind(each, aval=_plain(jax.typeof(each))) for each in results]

    program = launch_alone if launch.mesh is None else _on_mesh(launch_alone, launch.mesh)
    specs = [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in arrays]  # type: ignore[no-untyped-call]
    return jax.jit(program, keep_unused=True).trace(*specs)


def _is_pinned(aval: Any) -> bool:
    return type(aval).__name__ == "AbstractLinVal"


def _operand(value: Any, aval: Any) -> Any:
    if _is_pinned(aval):
        space = getattr(aval, "memory_space", None)
        return _state.pin(value) if space is None else _state.pin(value, to=space)
    return jax.new_ref(value) if is_ref(aval) else _retype_p.bind(value, aval=aval)


def _plain(aval: Any) -> Any:
    """Returns the type without a mesh: outside `shard_map` the program has one device."""
    sharding = aval.sharding if aval.sharding.mesh.manual_axes else None
    return jax.core.ShapedArray(aval.shape, aval.dtype, sharding=sharding)


def _on_mesh(function: Callable[..., Sequence[Any]], manual: AbstractMesh) -> Any:
    automatic = (AxisType.Auto,) * len(manual.axis_names)
    mesh = AbstractMesh(
        manual.axis_sizes, manual.axis_names, automatic, abstract_device=manual.abstract_device
    )
    whole = PartitionSpec()  # type: ignore[no-untyped-call]
    return jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
