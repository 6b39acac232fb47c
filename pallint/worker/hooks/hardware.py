"""Keeps JAX on the CPU, and shows the chosen chip to code that asks for the device."""

import functools
import os
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax

from ..compat import options, runtime, tracebacks
from ..compat.frames import WORKER_FOLDER, is_jax_file
from . import backends
from .state import STATE, family_of

_ACCELERATORS = ("tpu", "gpu", "cuda")
_CUDA_VERSION = 12090


def install() -> None:
    tracebacks.hide_from_tracebacks(WORKER_FOLDER)
    # JAX's frames stay in a traceback, where they tell what was being traced; pytest hides them.
    options.set_option("jax_traceback_filtering", "tracebackhide")
    runtime.before_backends_start(_choose_cpu_devices)
    runtime.assume_current_runtime(when=lambda: STATE.thread.is_checking)
    runtime.supply_cuda_versions(SimpleNamespace(cuda_runtime_get_version=lambda: _CUDA_VERSION))
    _disguise_devices()
    _disguise_meshes()
    jax.default_backend = lambda: STATE.family
    for name in ("devices", "local_devices", "device_count", "local_device_count"):
        setattr(jax, name, _asking_the_cpu(getattr(jax, name)))


def _choose_cpu_devices() -> None:
    """Overrides a program that asks for an accelerator, but not one that asks for more CPUs."""
    options.set_option("jax_platforms", "cpu")
    options.set_option("jax_platform_name", "cpu")
    is_chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not is_chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        options.set_option("jax_num_cpu_devices", STATE.request.devices)


def _disguise_devices() -> None:
    device, client = runtime.device_classes()
    attributes = {
        "device_kind": property(lambda _: STATE.chip["kind"]),
        "num_cores": _only_on("tpu", lambda chip: chip["cores"]),
        "core_count": _only_on("gpu", lambda chip: chip["cores"]),
        "compute_capability": _only_on("gpu", lambda chip: chip["compute_capability"]),
        "shared_memory_per_block_optin": _only_on("gpu", lambda chip: chip["shared_memory"]),
    }
    for name, attribute in attributes.items():
        setattr(device, name, attribute)
    for owner in (device, client):
        owner.platform = _platform(owner.platform)  # type: ignore[attr-defined]


def _only_on(family: str, read: Callable[[dict[str, Any]], object]) -> property:
    def get(_: object) -> object:
        if STATE.family != family and not _is_written_for(family, sys._getframe(1).f_globals):
            raise AttributeError(f"only a {family.upper()} has this attribute")
        return read(STATE.request.chips[family])

    return property(get)


def _is_written_for(family: str, namespace: dict[str, Any]) -> bool:
    """One program may hold kernels for both kinds of chip, and each file asks about its own."""
    imported = set(map(family_of, backends.imported_by(namespace)))
    return imported == {family} or (family in imported and STATE.request.family is None)


def _platform(original: Any) -> property:
    """JAX itself must go on seeing a CPU, or it would lower the whole program for the chip."""

    def get(owner: object) -> object:
        caller = sys._getframe(1).f_code.co_filename
        is_internal = is_jax_file(caller) or caller.startswith(WORKER_FOLDER) or "jaxlib" in caller
        return original.__get__(owner) if is_internal else STATE.family

    return property(get)


def _disguise_meshes() -> None:
    """A mesh of CPUs describes its devices without a core count, which Pallas needs."""
    described = jax.sharding.AbstractDevice
    original = described.__init__

    @functools.wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if self.num_cores is None and self.device_kind == STATE.chip["kind"]:
            object.__setattr__(self, "num_cores", STATE.chip["cores"])

    described.__init__ = init  # type: ignore[method-assign]


def _asking_the_cpu(query: Callable[..., Any]) -> Callable[..., Any]:
    def translate(argument: object) -> object:
        if argument in _ACCELERATORS and (argument == "tpu") == (STATE.family == "tpu"):
            return "cpu"
        return argument

    @functools.wraps(query)
    def ask(*args: Any, **kwargs: Any) -> Any:
        return query(*map(translate, args), **{k: translate(v) for k, v in kwargs.items()})

    return ask
