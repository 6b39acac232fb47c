"""Runs one launch in JAX's interpreters, even while the program's own computation waits for it."""

import dataclasses
import functools
import importlib
import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import callback, dispatch, source_info_util
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import xla_client

from ..protocol import CapturedLaunch
from . import parameters
from .equations import is_ref
from .names import installed_release

Wrap = Callable[[Callable[..., Any], Any], Callable[..., Any]]

# Per backend: its package, its settings' class, and the function that resets it.
_INTERPRETERS = {
    "tpu": ("mosaic", "InterpretParams", "reset_tpu_interpret_mode_state"),
    "mosaic-gpu": ("mosaic_gpu", "InterpretGPUParams", "reset_gpu_interpret_mode_state"),
}
_GPU_INTERPRETER = (0, 10, 2)


def has_checking_interpreter(backend: str) -> bool:
    """The plain one, which Triton has, only computes."""
    return backend in _INTERPRETERS


def _modules(backend: str) -> list[ModuleType]:
    """Those of an interpreter, which began as a single one."""
    if backend != "tpu" and installed_release() < _GPU_INTERPRETER:
        raise NotImplementedError("this jax has no complete interpreter for Mosaic GPU")
    name = f"jax._src.pallas.{_INTERPRETERS[backend][0]}.interpret"
    if hasattr(importlib.import_module(name), "__path__"):
        importlib.import_module(f"{name}.interpret_pallas_call")
    return [module for each, module in list(sys.modules.items()) if each.startswith(name)]


def _defined(backend: str, name: str) -> Any:
    return next(vars(module)[name] for module in _modules(backend) if name in vars(module))


def concurrent_threads(launch: CapturedLaunch) -> int:
    """How many threads the interpreter runs at once, on all devices."""
    threads = 1
    for mesh in parameters.meshes(launch.params):
        in_turn = launch.backend != "tpu" and math.prod(mesh.cluster) == 1
        threads *= (mesh.num_threads or 1) if in_turn else math.prod(mesh.shape.values())
    return threads * getattr(launch.mesh, "size", 1)


def interpret(
    launch: CapturedLaunch, operands: Sequence[Sequence[Any]], filler: str
) -> list[np.ndarray[Any, Any]]:
    """Takes each device's operands. Each result has a first axis for the devices.

    `filler` is what unwritten memory holds: "nan" or "zero".
    """
    params = {**launch.params, "debug": False, "interpret": True}
    if has_checking_interpreter(launch.backend):
        settings = _defined(launch.backend, _INTERPRETERS[launch.backend][1])
        params["interpret"] = settings(detect_races=True, uninitialized_memory=filler)
    chosen = parameters.settings(params, launch.backend)
    if getattr(chosen, "dimension_semantics", None) and launch.backend == "tpu":
        # The interpreter refuses a parallel axis after a sequential one, and the proofs judge them.
        in_turn = dataclasses.replace(chosen, dimension_semantics=None)
        params = parameters.with_settings(params, launch.backend, in_turn)

    def on_one_device(*stacked: Any) -> list[Any]:
        given = [
            jax.new_ref(each[0]) if is_ref(aval) else each[0]
            for each, aval in zip(stacked, launch.in_avals, strict=True)
        ]
        results = launch.primitive.bind(*given, **params)
        results += [each[...] for each in given if is_ref(jax.typeof(each))]
        return [each[None] for each in results]

    devices = _own_client().local_devices()[: len(operands)]
    inputs = [np.stack(shards) for shards in zip(*operands, strict=True)]
    program = on_one_device
    if launch.mesh is not None:
        mesh = Mesh(np.reshape(devices, launch.mesh.axis_sizes), launch.mesh.axis_names)
        spec = PartitionSpec(mesh.axis_names)  # type: ignore[no-untyped-call]
        inputs = jax.device_put(inputs, NamedSharding(mesh, spec))
        program = jax.shard_map(program, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    with jax.default_device(devices[0]):
        results = list(map(np.asarray, jax.jit(program)(*inputs)))
        jax.effects_barrier()  # type: ignore[no-untyped-call]
    return results


@functools.cache
def _own_client() -> Any:
    """Every thread of the program's devices may be in a callback that waits for the results."""
    return xla_client.make_cpu_client(num_devices=jax.device_count())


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
    backend: str, wrap: Wrap, condition: type[threading.Condition]
) -> Iterator[None]:
    """Has an interpreter wait on `condition`, and pass each of its callbacks through `wrap`.

    `wrap` also gets the source info of the equation that the callback carries out.
    """
    if not has_checking_interpreter(backend):
        yield
        return
    stage, carry_out = callback.io_callback, callback.io_callback_impl
    wrapped: set[Callable[..., Any]] = set()

    def io_callback(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        given = getattr(function, "keywords", {}).get("source_info")
        wrapped.add(
            function := wrap(function, given or source_info_util._source_info_context.context)
        )
        return stage(function, *arguments, **options)

    def io_callback_impl(*arrays: Any, **params: Any) -> Any:
        """JAX would first copy the arguments to the program's device, which is slow or busy."""
        # The GPU interpreter insists on JAX's arrays.
        if backend != "tpu" or params["callback"].callback_func not in wrapped:
            return carry_out(*arrays, **params)
        return jax.tree.map(np.array, params["callback"](*map(np.array, arrays)))

    shim = SimpleNamespace(**{**vars(threading), "Condition": condition})
    with ExitStack() as stack:
        stack.enter_context(_replaced(callback, "io_callback", io_callback))
        stack.enter_context(_replaced(callback, "io_callback_impl", io_callback_impl))
        for module in {*_modules("tpu"), *_modules(backend)}:
            if module.__name__.endswith((".shared_memory", ".interpret")) and "threading" in vars(
                module
            ):
                stack.enter_context(_replaced(module, "threading", shim))
            if run_thread := vars(module).get("_run_jaxpr"):
                stack.enter_context(_replaced(module, "_run_jaxpr", _to_its_end(run_thread)))
        # The token of a callback that raised would fail every later computation.
        stack.callback(dispatch.runtime_tokens.clear)
        stack.callback(_defined(backend, _INTERPRETERS[backend][2]))
        yield


def _to_its_end(run_thread: Callable[..., object]) -> Callable[..., None]:
    """An interpreter starts a thread's computation, and trusts that it runs synchronously."""

    def run(*arguments: Any) -> None:
        run_thread(*arguments)
        jax.effects_barrier()  # type: ignore[no-untyped-call]

    return run
