"""Gives the CPU's devices the attributes of the chosen chip."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..compat import runtime
from ..process.state import STATE, family_of
from ..protocol import ChipFacts
from . import backends
from .hardware import CUDA_VERSION

Device = runtime.Device
_Reader = Callable[[Device, ChipFacts], object]
_GPU_SHARE = 0.75  # of its memory, which XLA takes for itself
_EMPTY = ("num_allocs", "bytes_in_use", "peak_bytes_in_use", "largest_alloc_size", "bytes_reserved")


def disguise_devices(owner: type) -> None:
    attributes = {
        "device_kind": property(lambda _: _chip()["kind"]),
        "memory_stats": lambda _: _memory_stats(_chip()),
        "__repr__": _representation,
        "__str__": _name,
        "num_cores": _only_on("tpu", lambda _, chip: chip["cores"]),
        "coords": _only_on("tpu", _coordinates),
        "core_on_chip": _only_on("tpu", lambda device, chip: device.id % chip["devices_per_chip"]),
        "core_count": _only_on("gpu", lambda _, chip: chip["cores"]),
        "compute_capability": _only_on("gpu", lambda _, chip: chip["compute_capability"]),
        "shared_memory_per_block_optin": _only_on("gpu", lambda _, chip: chip["shared_memory"]),
        "device_vendor": _only_on("gpu", lambda *_: "NVIDIA Corporation"),
        "slice_index": _only_on("gpu", lambda *_: 0),
    }
    for name, attribute in attributes.items():
        setattr(owner, name, attribute)
    _disguise(owner, "platform", backends.shown_platform)


def disguise_clients(owner: type) -> None:
    _disguise(owner, "platform", backends.shown_platform)
    _disguise(owner, "platform_version", _platform_version)


def _chip() -> ChipFacts:
    return STATE.request.chips[backends.shown_family()]


def _only_on(family: str, read: _Reader) -> property:
    def get(device: Device) -> object:
        asker = sys._getframe(1).f_globals
        if backends.shown_family() != family and not _is_written_for(family, asker):
            raise AttributeError(f"only a {family.upper()} has this attribute")
        return read(device, STATE.request.chips[family])

    return property(get)


def _is_written_for(family: str, namespace: dict[str, object]) -> bool:
    """Returns whether a file asks about this kind of chip. A program may hold both kinds."""
    imported = set(map(family_of, backends.imported_by(namespace)))
    return imported == {family} or (family in imported and STATE.request.family is None)


def _disguise(owner: type, name: str, pretend: Callable[[], str]) -> None:
    original = getattr(owner, name)

    def get(self: object) -> object:
        return original.__get__(self) if runtime.needs_the_cpu(sys._getframe(1)) else pretend()

    setattr(owner, name, property(get))


def _platform_version() -> str:
    runs_on = f"TFRT {_chip()['kind']}" if _chip()["family"] == "tpu" else f"cuda {CUDA_VERSION}"
    return f"PJRT C API\n{runs_on}"


def _coordinates(device: Device, chip: ChipFacts) -> list[int]:
    """Returns a device's place in libtpu's slice: 2x2, 2x4, 4x4, or 2x2xN in a cube."""
    position = device.id // chip["devices_per_chip"]
    if chip["torus"] == 3:
        return [position % 2, position // 2 % 2, position // 4]
    width = 2
    while 2 * width * width * chip["devices_per_chip"] < device.client.device_count():
        width *= 2
    return [position % width, position // width, 0]


def _memory_stats(chip: ChipFacts) -> dict[str, int]:
    limit = int(chip["hbm"] * (_GPU_SHARE if chip["family"] == "gpu" else 1))
    free = ("bytes_limit", "bytes_reservable_limit", "largest_free_block_bytes")
    return {**dict.fromkeys(_EMPTY, 0), **dict.fromkeys(free, limit)}


def _representation(device: Device) -> str:
    if backends.shown_family() == "gpu":
        return f"CudaDevice(id={device.id})"
    place = f"coords=({','.join(map(str, device.coords))}), core_on_chip={device.core_on_chip}"
    return f"TpuDevice(id={device.id}, process_index={device.process_index}, {place})"


def _name(device: Device) -> str:
    if backends.shown_family() == "gpu":
        return f"cuda:{device.id}"
    place = ",".join(map(str, [*device.coords, device.core_on_chip]))
    return f"TPU_{device.id}(process={device.process_index},({place}))"


def with_cores(describe: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(describe)
    def init(self: Any, *args: object, **kwargs: object) -> None:
        describe(self, *args, **kwargs)
        if self.num_cores is None and self.device_kind == _chip()["kind"]:
            object.__setattr__(self, "num_cores", _chip()["cores"])

    return init
