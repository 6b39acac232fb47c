"""Everything that the proofs need from JAX beyond primitive names and their parameters."""

import importlib
import os
import re
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import CodeType, SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import callback, dispatch, source_info_util
from jax.extend.core import Literal

from ..frames import WORKER_FOLDER, is_jax_file, location_of
from ..records import Location

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_INTERPRETERS = {
    "tpu": ("mosaic", "InterpretParams", "reset_tpu_interpret_mode_state"),
    "mosaic-gpu": ("mosaic_gpu", "InterpretGPUParams", "reset_gpu_interpret_mode_state"),
}


def is_literal(atom: Any) -> bool:
    return isinstance(atom, Literal)


def is_ref(aval: Any) -> bool:
    return hasattr(aval, "inner_aval")


def opened(jaxpr: Any) -> Any:
    """The jaxpr itself: before 0.12, some parameters wrap it in a `ClosedJaxpr`."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def binders(jaxpr: Any) -> list[Any]:
    return [*opened(jaxpr).constvars, *opened(jaxpr).invars]


def inner_jaxprs(eqn: Any) -> list[Any]:
    values = [v if isinstance(v, tuple) else (v,) for v in eqn.params.values()]
    return [opened(item) for items in values for item in items if hasattr(item, "eqns")]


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


def _frames(source_info: Any) -> list[tuple[CodeType, int]]:
    traceback = source_info.traceback
    return list(zip(*traceback.raw_frames(), strict=True)) if traceback else []


def user_locations(source_info: Any) -> list[Location]:
    """The user's frames that made an equation, innermost first."""
    return [
        location_of(*frame)
        for frame in _frames(source_info)
        if is_kernel_file(frame[0].co_filename)
    ]


def made_by_pipeline(source_info: Any) -> bool:
    """Whether an `emit_pipeline` made an equation, as opposed to the body that it runs."""
    for code, _ in _frames(source_info):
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
    return match[1], Location(os.path.abspath(match[2]), int(match[3])) if is_kernel_file(
        match[2]
    ) else None


def argument_names(jaxpr: Any, count: int) -> list[str]:
    """The names of the last `count` parameters, empty where JAX has lost them."""
    names = [name or "" for name in opened(jaxpr).debug_info.arg_names or ()]
    return ([""] * count + names)[len(names) :]


def _interpreter_module(backend: str, name: str) -> Any:
    return importlib.import_module(f"jax._src.pallas.{_INTERPRETERS[backend][0]}.interpret.{name}")


def interpreter_settings(backend: str, **settings: Any) -> Any:
    return getattr(_interpreter_module(backend, "params"), _INTERPRETERS[backend][1])(**settings)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def watched_interpreter(
    backend: str,
    wrap: Callable[[Callable[..., Any], Any], Callable[..., Any]],
    condition: type[threading.Condition],
) -> Iterator[None]:
    """Has an interpreter wait on `condition`, and pass each of its callbacks through `wrap`.

    `wrap` also gets the source info of the equation that the callback carries out.
    """
    stage = callback.io_callback

    def io_callback(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        given = getattr(function, "keywords", {}).get("source_info")
        source_info = given or source_info_util._source_info_context.context
        return stage(wrap(function, source_info), *arguments, **options)

    shim = SimpleNamespace(**{**vars(threading), "Condition": condition})
    with ExitStack() as stack:
        stack.enter_context(_replaced(callback, "io_callback", io_callback))
        for each in {"tpu", backend}:
            memory = _interpreter_module(each, "shared_memory")
            stack.enter_context(_replaced(memory, "threading", shim))
        # The token of a callback that raised would fail every later computation.
        stack.callback(dispatch.runtime_tokens.clear)
        stack.callback(
            getattr(
                _interpreter_module(backend, "interpret_pallas_call"), _INTERPRETERS[backend][2]
            )
        )
        yield
