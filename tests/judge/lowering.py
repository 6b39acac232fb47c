"""Lowers a fixture for its chip with JAX alone, so that the verdict owes nothing to pallint."""

import dataclasses
import inspect

import jax
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

from pallint.catalog.chips import chips_for
from pallint.target import Target


@dataclasses.dataclass(frozen=True)
class AbstractGpu(AbstractDevice):
    # Without this, Mosaic GPU takes every GPU for a Hopper.
    compute_capability: str


def chip_for(target, name=None):
    return chips_for(Target(chips=(name,) if name else ()), target)[0]


def pretend_device(target, chip_name=None):
    hardware = chip_for(target, chip_name)
    fields = {"device_kind": hardware.kind, "num_cores": hardware.cores}
    if "platform" in inspect.signature(AbstractDevice).parameters:
        fields["platform"] = "tpu" if target == "tpu" else "gpu"
    if target == "tpu":
        device = AbstractDevice(**fields)
    else:
        device = AbstractGpu(**fields, compute_capability=hardware.compute_capability)
    return use_abstract_mesh(AbstractMesh((), (), abstract_device=device))


def trace(main, target, chip_name=None):
    with pretend_device(target, chip_name):
        return jax.jit(main).trace()


def lower(main, target, chip_name=None):
    traced = trace(main, target, chip_name)
    with pretend_device(target, chip_name):
        return traced.lower(lowering_platforms=("tpu" if target == "tpu" else "cuda",))
