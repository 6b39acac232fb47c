"""`rules/chips.toml` against JAX's own tables, and the names that people give to chips."""

import pytest

from pallint.catalog.chips import all_chips, chip, chips_for
from pallint.errors import PallintError
from pallint.target import Target
from tests.releases import needs_triton


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("7x", ["tpu7x", "v7x", "TPU7x", "TPU v7x", "tpu7x-8", "Ironwood"]),
        ("v5e", ["V5E", "v5litepod", "v5litepod-16", "TPU v5 lite", "tpu-v5e", "tpu_v5e"]),
        ("v5p", ["TPU v5", "v5p-128"]),
        ("v4", ["v4-8"]),
        ("v4i", ["v4-lite"]),
        ("a10", ["NVIDIA A10"]),
        ("a100", ["NVIDIA A100-SXM4-80GB", "nvidia-tesla-a100"]),
        ("h100", ["NVIDIA H100 80GB HBM3", "H100 NVL"]),
        ("h100pcie", ["NVIDIA H100 PCIe", "H100-PCIE-80GB"]),
        ("l40", ["NVIDIA L40"]),
        ("l40s", ["NVIDIA L40S"]),
        ("b300", ["NVIDIA B300 SXM6 AC"]),
        ("vr200", ["NVIDIA VR NVL72"]),
        ("rtxa6000", ["NVIDIA RTX A6000", "A6000"]),
        ("rtx4090", ["RTX 4090", "rtx_4090", "4090"]),
        ("rtxpro6000", ["RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000"]),
    ],
)
def test_usual_spellings(name, spellings):
    assert {chip(spelling).name for spelling in spellings} == {name}


def test_boards_of_one_chip_have_their_own_figures():
    assert (chip("H100 PCIe").cores, chip("H100 SXM").cores) == (114, 132)
    assert (chip("l40").flops, chip("l40s").flops) == (181e12, 362e12)


def test_no_two_chips_share_a_name():
    for each in all_chips():
        assert {chip(name) for name in (each.name, *each.aliases)} == {each}
        assert chip(each.kind).compute_capability == each.compute_capability


@pytest.mark.parametrize("spelling", ["", "tpu", "v9", "v100", "a1000", "v5-e2", "h100,b200"])
def test_an_unknown_chip_is_not_taken_for_another(spelling):
    with pytest.raises(PallintError, match="expected one of"):
        chip(spelling)


def test_each_family_has_one_default():
    defaults = chips_for(Target(), "tpu") + chips_for(Target(chips=("v4",)), "triton")
    assert [each.name for each in defaults] == ["v5e", "h100"]


def test_the_tpus_are_those_of_jax():
    from jax.experimental.pallas import tpu as pltpu

    if not hasattr(pltpu, "get_tpu_info_for_chip"):
        pytest.skip("this jax has no table of TPUs")
    for version in pltpu.ChipVersion:
        ours = chip(version.value)
        info = pltpu.get_tpu_info_for_chip(version, ours.cores)
        assert ours.cores == (2 if version.supports_megacore else 1)
        assert (ours.vmem, ours.smem) == (info.vmem_capacity_bytes, info.smem_capacity_bytes)
        assert ours.subcores == (info.sparse_core.num_subcores if info.sparse_core else 0)


@needs_triton
def test_the_gpus_are_those_of_jax():
    from jax.experimental.pallas import triton

    if not hasattr(triton, "GpuVersion"):
        pytest.skip("this jax has no table of GPUs")
    for version in triton.GpuVersion:
        ours, info = chip(version.value), triton.get_gpu_info_from_version(version)
        assert (ours.kind, ours.compute_capability) == (version.value, info.arch_name)
