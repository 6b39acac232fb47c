"""A launch that is ready to run, and its runs."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..process.state import STATE, Call
from ..protocol import CapturedLaunch, Context, Location, Problem, Stage


@dataclass
class LaunchFacts:
    """What is known of all launches with one fingerprint."""

    stage: Stage = "trace"
    is_on_gpu: bool = False  # it shows no backend, and fails on a TPU only
    is_described: bool = False
    compiled_vmem: int | None = None
    # By the digest of each set of tables that it was offered with: what the proofs found.
    proved: dict[bytes, list[Problem]] = field(default_factory=dict)
    # Those of them that the caller's code decides.
    held: dict[bytes, list[Problem]] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)  # so that a loop tells each thing once
    has_mistake: bool = False  # that may spoil its results
    is_beyond_simulation: bool = False

    @property
    def is_accepted(self) -> bool:
        return self.stage != "trace" or self.is_on_gpu


@dataclass
class Prepared:
    """A launch that has been lowered for its chip, and waits for the operands of its runs."""

    call: Call
    launch: CapturedLaunch
    context: Context
    known: LaunchFacts
    is_quiet: bool = False  # it is only computed: it is meant to fail, or another worker checks it

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Those of its operands and results."""
        return [each.shape for each in (*self.launch.in_avals, *self.launch.params["out_avals"])]


@dataclass(frozen=True)
class Visit:
    """One run of a launch."""

    prepared: Prepared
    operands: list[list[Any]]  # for each device: NumPy arrays, or None
    tables: list[list[Any]]  # the small integer ones among them
    withheld: dict[int, str]
    context: Context
    is_simulated: bool = False  # which may settle what the proofs leave open
    previous: CapturedLaunch | None = None  # that ran last with the same barrier semaphore

    def called_from(self, callers: tuple[Location, ...]) -> "Visit":
        return replace(self, context=replace(self.context, callers=callers, test=STATE.test))

    def launch_with(self, shards: list[list[Any]]) -> CapturedLaunch:
        launch = self.prepared.launch
        shared = [
            first if all(_is_same_table(first, other) for other in others) else None
            for first, *others in zip(*shards, strict=True)
        ]
        by_device = dict(enumerate(shards)) if launch.mesh else {}
        return replace(launch, values=shared, shard_values=by_device, withheld=self.withheld)


def _is_same_table(one: Any, other: Any) -> bool:
    return one is not None and one.dtype.kind in "biu" and np.array_equal(one, other)


def digest_of(shards: list[list[Any]]) -> bytes:
    digest = hashlib.sha256()
    for shard in shards:
        for value in shard:
            digest.update(b"?" if value is None else b"=" + value.tobytes())
    return digest.digest()
