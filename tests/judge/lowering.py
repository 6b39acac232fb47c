"""Lowers a fixture for its chip with JAX alone, so that the verdict owes nothing to pallint."""

import inspect

import jax
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh


def pretend_device(target):
    kind, cores, platform = (
        ("TPU v5 lite", 1, "tpu") if target == "tpu" else ("NVIDIA H100", 132, "gpu")
    )
    extra = (
        {"platform": platform} if "platform" in inspect.signature(AbstractDevice).parameters else {}
    )
    device = AbstractDevice(device_kind=kind, num_cores=cores, **extra)
    return use_abstract_mesh(AbstractMesh((), (), abstract_device=device))


def lower(main, target):
    with pretend_device(target):
        platform = "tpu" if target == "tpu" else "cuda"
        return jax.jit(main).trace().lower(lowering_platforms=(platform,))
