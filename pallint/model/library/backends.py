"""Which backend a launch is meant for."""

from collections.abc import Iterator

from pallint.catalog.pallas import backend_of
from pallint.model.choices import alternatives
from pallint.model.escape import contents
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Launch, Record, name_of
from pallint.model.model import Model
from pallint.model.values import Const, Value
from pallint.target import Backend
from pallint.worker.conventions import bare_calls_are_tritons

_TELLING_SETTINGS = ("mesh", "grid_spec", "scratch_shapes", "in_specs", "out_specs", "interpret")
_ON_GPUS: frozenset[Backend] = frozenset({"triton", "mosaic-gpu"})


def _names_in(value: Value, depth: int = 0) -> Iterator[str]:
    yield name_of(value)
    if depth < 3:
        for part in contents(value):
            yield from _names_in(part, depth + 1)


def _options(machine: Machine, launch: Launch, setting: str) -> list[Value]:
    given = launch.value(setting) or Const(None)
    return [value for value, _ in alternatives(given, machine.context.guards)]


def backends_of(machine: Machine, launch: Launch) -> frozenset[Backend]:
    if own := backend_of(launch.launcher):
        return frozenset([own])
    declared = [backend_of(name_of(one)) for one in _options(machine, launch, "compiler_params")]
    certain = frozenset(filter(None, declared))
    if None not in declared:
        return certain
    given = [value for name in _TELLING_SETTINGS if (value := launch.value(name))]
    hinted = frozenset(filter(None, (backend_of(name) for one in given for name in _names_in(one))))
    return certain | (hinted or _unstated(machine.model, launch))


def _unstated(model: Model, launch: Launch) -> frozenset[Backend]:
    """The backends of a launch that shows none. A chip or an import tells only the platform."""
    backends = model.default_backends
    if model.target.backend or backends.isdisjoint(_ON_GPUS) or launch.launcher != "pl.pallas_call":
        return backends
    is_plain = launch.call.lacks("compiler_params") and launch.call.lacks("backend")
    if bare_calls_are_tritons(model.target.jax_version):
        return backends | {"triton"}
    is_default = is_plain and not model.mentions("use_mosaic_gpu", "USE_MOSAIC_GPU")
    return backends if is_default and len(backends) == 1 else backends | _ON_GPUS


def may_use_sparse_core(machine: Machine, launch: Launch) -> bool:
    if launch.is_pipeline:
        outer = launch.context.launch
        return outer.sparse_core if outer else machine.model.mentions("tpu_sc")
    if launch.launcher in ("pl.kernel", "pl.core_map"):
        meshes = {name_of(one) for one in _options(machine, launch, "mesh")}
        return meshes != {"pltpu.TensorCoreMesh"}
    parameters = _options(machine, launch, "compiler_params")
    if machine.model.mentions("tpu_sc") and not launch.call.arguments.exact:
        return True
    return any(type(one) is Record and not one.call.lacks("kernel_type") for one in parameters)
