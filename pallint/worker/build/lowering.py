"""Lowers one launch for its real backend, as a program of its own."""

import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from ..compat import equations, options, primitives
from ..hooks.state import STATE, Call, family_of
from ..protocol import CapturedLaunch

_Result = TypeVar("_Result")
_STACK_BYTES = 64 * 2**20  # lowering recurses deeply, and macOS gives a thread little


def apart(
    call: Call, backend: str, work: Callable[[], _Result], seconds: float | None = None
) -> _Result:
    """Run `work` in a new thread: JAX's trace, mesh and MLIR context belong to a thread."""
    outcome: list[tuple[Any, BaseException | None]] = []

    def run() -> None:
        STATE.thread.is_checking, STATE.thread.family = True, family_of(backend)
        STATE.thread.call = call
        options.set_local_options(call.settings)
        try:
            outcome.append((work(), None))
        except BaseException as error:
            outcome.append((None, error))

    thread = threading.Thread(target=run, name="pallint", daemon=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        usual_stack = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        except RuntimeError:  # Python is shutting down, and this thread has nothing else to do
            run()
        else:
            thread.join(seconds)
        finally:
            threading.stack_size(usual_stack)
    if not outcome:
        raise TimeoutError
    result, error = outcome[0]
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]


def lower(launch: CapturedLaunch) -> Any:
    params = {**launch.params, "interpret": False, "debug": False}
    if params["compiler_params"] is None and launch.primitive.name == "pallas_call":
        params["compiler_params"] = _default_params(launch.backend)
    arrays = [aval.inner_aval if equations.is_ref(aval) else aval for aval in launch.in_avals]

    def launch_alone(*values: Any) -> list[Any]:
        operands = list(map(_operand, values, launch.in_avals))
        results = launch.primitive.bind(*operands, **params)
        results += [each[...] for each in operands if equations.is_ref(jax.typeof(each))]
        return [primitives.retype(each, _plain(jax.typeof(each))) for each in results]

    program = launch_alone if launch.mesh is None else _on_mesh(launch_alone, launch.mesh)
    specs = [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in arrays]  # type: ignore[no-untyped-call]
    platform = "tpu" if launch.backend == "tpu" else "cuda"
    return jax.jit(program, keep_unused=True).trace(*specs).lower(lowering_platforms=(platform,))


def _default_params(backend: str) -> Any:
    """JAX's choice of GPU backend changes between releases, so the launch has to name it."""
    if backend == "triton":
        from jax.experimental.pallas import triton

        return triton.CompilerParams()
    if backend == "mosaic-gpu":
        from jax.experimental.pallas import mosaic_gpu

        return mosaic_gpu.CompilerParams()
    return None


def _operand(value: Any, aval: Any) -> Any:
    return jax.new_ref(value) if equations.is_ref(aval) else primitives.retype(value, aval)


def _plain(aval: Any) -> Any:
    return jax.core.ShapedArray(aval.shape, aval.dtype, sharding=aval.sharding)


def _on_mesh(function: Callable[..., Sequence[Any]], manual: Any) -> Any:
    automatic = (AxisType.Auto,) * len(manual.axis_names)
    mesh = AbstractMesh(
        manual.axis_sizes, manual.axis_names, automatic, abstract_device=manual.abstract_device
    )
    whole = PartitionSpec()  # type: ignore[no-untyped-call]
    return jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
