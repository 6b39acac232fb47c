"""Reads a jaxpr and its types in the same way on every supported JAX."""

import os
import re
import sysconfig
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from ..compat.equations import inner_jaxprs
from ..compat.frames import WORKER_FOLDER, is_jax_file, location_of
from ..compat.tracebacks import source_frames
from ..protocol import Location

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def is_literal(atom: Any) -> bool:
    return isinstance(atom, Literal)


def opened(jaxpr: Any) -> Any:
    """The jaxpr itself: before 0.12, some parameters wrap it in a `ClosedJaxpr`."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def binders(jaxpr: Any) -> list[Any]:
    return [*opened(jaxpr).constvars, *opened(jaxpr).invars]


def is_read(jaxpr: Any, var: Any) -> bool:
    """Whether any equation does more with a ref than store to it."""
    for eqn in jaxpr.eqns:
        for position in (at for at, atom in enumerate(eqn.invars) if atom is var):
            if eqn.primitive.name in ("cond", "scan"):
                bodies, from_end = inner_jaxprs(eqn), position - len(eqn.invars)
                if any(is_read(body, binders(body)[from_end]) for body in bodies):
                    return True
            elif eqn.primitive.name != "swap":
                return True
    return False


def scan_split(params: dict[str, Any]) -> tuple[int, int]:
    """How many operands of a `scan` are constants, and how many are carried."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


def space_name(aval: Any) -> str:
    """The memory space in lower case, or "default"."""
    space = getattr(aval, "memory_space", None)
    space = getattr(space, "memory_space", space)
    return "default" if space is None else str(getattr(space, "name", space)).lower()


def item_bits(dtype: Any) -> int:
    """0 for semaphores, barriers and keys, which have no NumPy dtype."""
    if not isinstance(dtype, np.dtype):
        return 0
    return 8 if dtype == np.bool_ else int(jax.dtypes.itemsize_bits(dtype))


def logical_shape(shape: Sequence[int], transforms: Sequence[Any]) -> tuple[int, ...]:
    """Undoes the tiling that JAX applied to the type of an SMEM ref before 0.12."""
    for transform in transforms:
        if type(transform).__name__ == "UntilingTransform":
            rank = len(transform.tiling)
            tiles = zip(shape[-2 * rank : -rank], transform.tiling, strict=True)
            shape = [*shape[: -2 * rank], *(count * size for count, size in tiles)]
    return tuple(shape)


def is_kernel_file(filename: str) -> bool:
    """Whether a file may hold kernels, as those of an installed library do."""
    if is_jax_file(filename) or filename.startswith((WORKER_FOLDER, "<frozen")):
        return False
    return not filename.startswith(_STANDARD_LIBRARY) or "-packages" in filename


def user_locations(source_info: Any) -> list[Location]:
    """The user's frames that made an equation, innermost first."""
    return [
        location_of(*frame)
        for frame in source_frames(source_info)
        if is_kernel_file(frame[0].co_filename)
    ]


def made_by_pipeline(source_info: Any) -> bool:
    """Whether an `emit_pipeline` made an equation, as opposed to the body that it runs."""
    for code, _ in source_frames(source_info):
        if is_kernel_file(code.co_filename):
            return False
        if code.co_filename.endswith("pipeline.py"):
            return True
    return False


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
    return ([""] * count + names)[len(names) :]
