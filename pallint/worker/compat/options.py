"""JAX's configuration."""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jax._src import (
    config,
)

_LOWERING_OPTIONS = re.compile(r"x64|matmul|pallas|mosaic|prng|numpy")


def local_options() -> dict[Any, Any]:
    """The options that bear on lowering, as this thread sees them."""
    return {option: option.value for option in _lowering_options(len(config.config._value_holders))}


@functools.cache
def _lowering_options(_defined_so_far: int) -> list[Any]:
    holders = config.config._value_holders.items()
    named = (option for name, option in holders if _LOWERING_OPTIONS.search(name))
    return [option for option in named if hasattr(option, "set_local")]


def set_local_options(options: dict[Any, Any]) -> None:
    for option, value in options.items():
        option.set_local(value)


def set_option(name: str, value: object) -> None:
    config.config.update(name, value)  # type: ignore[no-untyped-call]


@contextmanager
def overridden(values: Mapping[str, object]) -> Iterator[None]:
    """Sets options for this thread only, and without their validators."""
    holders: Any = config.config._value_holders
    before = {holders[name]: holders[name].swap_local(value) for name, value in values.items()}
    try:
        yield
    finally:
        set_local_options(before)


def with_64_bits() -> Any:
    """Returns a context in which JAX keeps 64-bit types, in its compiled code too."""
    return config.enable_x64(True)
