"""What the text shows of each launch, for the checks that go on to trace it."""

from typing import NamedTuple

from pallint.findings import Place
from pallint.target import Backend


class ArrayHint(NamedTuple):
    """What is known of an array parameter. None stands for an unknown size."""

    shape: tuple[int | None, ...] | None = None
    block: tuple[int | None, ...] | None = None
    dtype: str | None = None
    is_prefetch: bool = False


class Caller(NamedTuple):
    """A top-level function that reaches a launch."""

    name: str
    arrays: dict[str, ArrayHint]  # its parameters that become operands, by name


class LaunchOutline(NamedTuple):
    place: Place  # the call of the launcher, such as `pl.pallas_call(...)`
    launcher: str  # "pl.pallas_call", "pl.kernel", "pl.core_map" or "plgpu.kernel"
    backend: Backend | None  # None if neither the source nor the target shows it
    callers: tuple[Caller, ...]  # the innermost first; none for a launch at module level
    # By keyword, with those of its grid spec and compiler parameters: each place that gives it.
    arguments: dict[str, list[Place]]
