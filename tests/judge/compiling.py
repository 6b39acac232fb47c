"""Compiles a fixture for its chip with the real libtpu or CUDA plugin, without the chip."""

import jax
from jax.experimental.topologies import get_topology_desc
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tests.judge.lowering import chip_for, pretend_device

GPU_CONFIG = """
platform_name: "CUDA"
device_description_str: "{chip.kind}"
dnn_version_info {{ major: 9 minor: 7 }}
gpu_device_info {{
  cuda_compute_capability {{ major: {major} minor: {minor} }}
  core_count: {chip.cores}
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: {chip.shared_memory}
  shared_memory_per_core: 233472
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  registers_per_core_limit: 65536 registers_per_block_limit: 65536 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 84978434048
}}
"""


def topology(target, chip_name):
    hardware = chip_for(target, chip_name)
    if target == "tpu":
        cores = "megacore" if hardware.cores > 1 else "default"
        return get_topology_desc(f"{hardware.topology}:2x2x1", "tpu", chip_config_name=cores)
    major, minor = hardware.compute_capability.split(".")
    config = GPU_CONFIG.format(chip=hardware, major=major, minor=minor)
    return get_topology_desc(hardware.name, "cuda", target_config=config, topology="1x1x1")


def compile_for_chip(main, target, chip_name=None):
    mesh = Mesh(topology(target, chip_name).devices[:1], ("chip",))
    on_chip = jax.jit(main, out_shardings=NamedSharding(mesh, PartitionSpec()))
    with pretend_device(target, chip_name):
        return on_chip.trace().lower().compile()
