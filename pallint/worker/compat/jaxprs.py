"""Reads a jaxpr, its types and its source positions in the same way on every supported JAX."""

import functools
import os
import re
import sysconfig
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core

from ..protocol import Location
from . import unions
from .equations import inner_jaxprs
from .frames import WORKER_FOLDER, is_jax_file, location_of
from .ops import AxisKey, BarrierKind, DType, Provenance, Ref, Role
from .tracebacks import source_frames

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_KEY_BITS = 32


def opened(jaxpr: Any) -> Any:
    """The jaxpr itself: before 0.12, some parameters wrap it in a `ClosedJaxpr`."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def binders(jaxpr: Any) -> list[Any]:
    return [*opened(jaxpr).constvars, *opened(jaxpr).invars]


def scan_split(params: dict[str, Any]) -> tuple[int, int]:
    """How many operands of a `scan` are constants, and how many are carried."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


def bodies(equation: Any) -> list[Any]:
    """Returns the jaxprs of an equation, with their constants."""
    values = (e for v in equation.params.values() for e in (v if type(v) is tuple else (v,)))
    return [each for each in values if isinstance(opened(each), core.Jaxpr)]


def with_constants(body: Any) -> tuple[Any, Sequence[Any]]:
    return opened(body), getattr(body, "consts", ())


def is_literal(atom: Any) -> bool:
    return isinstance(atom, core.Literal)


def axis_names(axes: Any) -> tuple[AxisKey, ...]:
    """One name, several or none, however they are nested."""
    return tuple(jax.tree.leaves(axes))


def plain_dtype(aval: Any) -> DType | None:
    dtype = getattr(aval, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) else None


def storage_dtype(aval: Any) -> DType | None:
    """The NumPy type that holds an element: for a key, as many bytes as it has."""
    dtype = getattr(aval, "dtype", None)
    if dtype is None or isinstance(dtype, np.dtype):
        return dtype
    if not jnp.issubdtype(dtype, jax.dtypes.prng_key):
        return np.dtype(np.int32)  # a semaphore or a barrier
    words = core.physical_element_aval(dtype)
    return np.dtype((np.void, words.size * words.dtype.itemsize))


def item_bits(dtype: Any) -> int:
    """Returns the bits of an element: 0 for semaphores and barriers."""
    if not isinstance(dtype, np.dtype):
        return _KEY_BITS if jnp.issubdtype(dtype, jax.dtypes.prng_key) else 0
    if dtype == np.bool_:
        return 8
    if dtype.itemsize > 1:
        return 8 * dtype.itemsize
    return int((jnp.finfo if jnp.issubdtype(dtype, np.floating) else jnp.iinfo)(dtype).bits)


def new_ref(slot: int, name: str, role: Role, aval: Any) -> Ref:
    space = getattr(aval, "memory_space", None)
    mesh, space = getattr(space, "mesh", None), getattr(space, "memory_space", space)
    space = "default" if space is None else str(getattr(space, "name", space)).lower()
    if unions.is_union(aval):
        bits = 32 if space == "tmem" else 8
        return Ref(slot, name, role, unions.extent(aval), None, "union", bits, space)
    dtype = aval.dtype
    ref = Ref(
        slot, name, role, tuple(aval.shape), plain_dtype(aval), str(dtype), item_bits(dtype), space
    )
    ref.storage = storage_dtype(aval) or ref.storage
    ref.owners = None if mesh is None else tuple(mesh.shape)
    if hasattr(dtype, "num_arrivals"):
        axes = tuple(map(axis_names, getattr(dtype, "collective_axes", ())))
        flags = (getattr(dtype, name, False) for name in ("leader_tracked", "orders_tensor_core"))
        ref.counts = BarrierKind(dtype.num_arrivals, axes, *map(bool, flags))
    elif not ref.bits:
        ref.counts = "bytes" if "dma" in ref.type_name else "signals"
    return ref


@functools.cache
def is_kernel_file(filename: str) -> bool:
    """Whether a file may hold kernels, as those of an installed library do."""
    if is_jax_file(filename) or filename.startswith((WORKER_FOLDER, "<frozen")):
        return False
    return not filename.startswith(_STANDARD_LIBRARY) or "-packages" in filename


def provenance(source_info: Any) -> Provenance:
    locations: list[Location] = []
    helper: Literal["pipeline", "scheduler"] | None = None
    for code, instruction in source_frames(source_info):
        if is_kernel_file(filename := code.co_filename):
            locations.append(location_of(code, instruction))
            if len(locations) == 2:
                break
        elif locations:
            continue
        elif filename.endswith("pipeline.py"):
            helper = "pipeline"
        elif code.co_qualname.startswith("dynamic_scheduling_loop"):
            helper = helper or "scheduler"
    return Provenance(tuple(locations), helper)


def function_of(jaxpr: Any) -> tuple[str, Location | None]:
    """The name of the function that was traced, and its first line if it is the user's."""
    info = opened(jaxpr).debug_info.func_src_info or ""
    match = re.fullmatch(r"(.*?) at (.+):(\d+)", info)
    if not match:
        return info, None
    name, path, line = match.groups()
    return name, Location(os.path.abspath(path), int(line)) if is_kernel_file(path) else None


def argument_names(jaxpr: Any, count: int) -> list[str]:
    """The names of the last `count` parameters, empty where JAX has lost them."""
    names = [name or "" for name in opened(jaxpr).debug_info.arg_names or ()]
    names = [re.sub(r"^\w*kwargs\['(\w+)'\]", r"\1", name) for name in names]
    return ([""] * count + names)[len(names) :]


def written_parameters(jaxpr: Any) -> tuple[str, ...]:
    """All positional parameters of the traced function, those that a partial has bound too."""
    start = function_of(jaxpr)[1]
    bodies = [opened(jaxpr)]
    for body in bodies if start else ():
        for eqn in body.eqns:
            bodies += inner_jaxprs(eqn)
            for code, _ in source_frames(eqn.source_info):
                if Location(os.path.abspath(code.co_filename), code.co_firstlineno) == start:
                    return code.co_varnames[: code.co_argcount]
    return ()
