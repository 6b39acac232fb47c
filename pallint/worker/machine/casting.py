"""Deals a launch's grid out to devices, cores, programs and threads."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..compat import ops
from ..compat.launch import Launch, Program
from ..compat.ops import Array
from .blocks import Grid
from .run import Run
from .sameness import steps_to_run
from .steps import Steps, device_position
from .topology import SECOND_CORE, Position

Point = tuple[int, ...]
# Any cluster may get any other's work. Each gets this much, which uses a double buffer again.
MOST_STOLEN = 4


class Assignment(NamedTuple):
    """What one actor is to do."""

    device: int
    program: Program
    position: Position
    steps: Array
    team: int  # the first step of its team, which no other has
    loot: Sequence[Point] = ()  # the programs whose work its team gets if it asks for more


def device_groups(run: Run) -> list[list[int]]:
    """Returns the devices to run together. One stands for all that nothing tells apart."""
    launch = run.launch
    maps = [op for each in launch.operands if each.index_map for op in each.index_map.walk()]
    asked = {op.action.axis for op in (*launch.ops, *maps) if isinstance(op.action, ops.Position)}
    detours = [each for path in run.remote_paths for each in path.detours]
    reached = {axis for each in detours if isinstance(each, ops.Everyone) for axis in each.axes}
    reached |= {
        a for d in detours if isinstance(d, ops.Peer) for axes, _ in d.positions for a in axes
    }
    kinds: dict[object, Grid] = {}
    distinct = []
    for device in range(math.prod(launch.devices.values())):
        position = device_position(launch, device)
        values = launch.values[device % len(launch.values)]
        tables = (None if v is None or v.dtype.kind not in "biu" else v.tobytes() for v in values)
        kind = *(at for axis, at in position.items() if axis in asked), *tables
        kind = kind if launch.observed is None and not launch.given else (device,)
        if kind not in kinds:
            kinds[kind] = Grid(launch, device)
            distinct.append([device])
        run.grids[device] = kinds[kind]
    return [list(run.grids)] if reached & set(launch.devices) else distinct


def is_one_team(launch: Launch) -> bool:
    """Whether all programs may wait for one another."""
    refs = (ref for op in launch.ops for path in op.paths for ref in path.refs)
    return any(ref.counts == "signals" and not ref.scope for ref in refs)


def steals(launch: Launch) -> bool:
    return any(isinstance(op.action, ops.Steal) for op in launch.ops)


def askers(run: Run) -> int:
    """Returns how many blocks of a cluster ask for work on their own."""
    cluster, actions = run.axes_of_kind("cluster"), (op.action for op in run.launch.ops)
    asking = (each.axes for each in actions if type(each) is ops.Steal and each.axes is not None)
    return len(run.along([axis for axes in asking for axis in cluster if axis not in axes]))


def teams(run: Run, devices: list[int], returned: deque[Point]) -> Iterator[list[Assignment]]:
    """Yields the members that run together. Loot that a team has left comes back in `returned`."""
    shares = [_shares(run, run.grids[device]) for device in devices]
    if is_one_team(run.launch):
        work = zip(devices, shares, strict=True)
        yield team(run, [(device, share) for device, own in work for share in own])
    elif steals(run.launch) and len(devices) == 1:
        steps = run.grids[devices[0]].steps
        by_point = {steps.point(int(each[0])): each for each in shares[0]}
        # Those that start at once cannot be robbed. In a smaller grid, any may start late.
        wave = run.launch.chip["cores"] // run.arrival
        started = deque(list(by_point)[:wave] if len(by_point) > wave else [])
        returned.extend(list(by_point)[len(started) :])
        while started or returned:
            first, most = (started or returned).popleft(), MOST_STOLEN * askers(run)
            loot = [returned.popleft() for _ in range(min(most, len(returned)))]
            yield team(run, [(devices[0], by_point[first])], loot)
    else:
        for each in zip(*shares, strict=False):
            yield team(run, list(zip(devices, each, strict=True)))


def _shares(run: Run, grid: Grid) -> Iterator[Array]:
    """Returns the steps of each program on a GPU, and all steps on a TPU."""
    steps, launch = grid.steps, run.launch
    chosen = steps_to_run(launch, grid)
    run.has_skipped_steps |= len(chosen) < steps.count
    keys = np.zeros(len(chosen), np.int64)
    for at, axis in enumerate(launch.axes):
        if axis.kind == "parallel" and launch.backend != "tpu":
            keys = keys * steps.shape[at] + steps.along(chosen, at)
    order = np.argsort(keys, kind="stable")
    edges = [*np.flatnonzero(np.diff(keys[order], prepend=-1)), len(chosen)]
    return (chosen[order[start:stop]] for start, stop in itertools.pairwise(edges))


def team(
    run: Run, work: Sequence[tuple[int, Array]], loot: Sequence[Point] = ()
) -> list[Assignment]:
    first = int(work[0][1][0]) if work else 0
    return [
        Assignment(
            device, program, position | device_position(run.launch, device), own, first, loot
        )
        for (device, share), program in itertools.product(work, run.launch.programs)
        for position, own in _members(run, run.grids[device].steps, program, share)
    ]


def _members(
    run: Run, steps: Steps, program: Program, share: Array
) -> Iterator[tuple[Position, Array]]:
    together = [axis.key for axis in program.axes if axis.kind in ("core", "cluster", "thread")]
    if (split := _split_axis(run, steps)) is not None:
        halves = steps.along(share, split) * 2 // steps.shape[split]
        for core in range(2):
            yield {SECOND_CORE: core}, share[halves == core]
        return
    for position in run.along(together):
        own = share[:1] if run.launch.is_mesh else share
        for at, axis in enumerate(() if run.launch.is_mesh else program.axes):
            own = own[steps.along(own, at) == position[axis.key]] if axis.key in position else own
        yield position, own


def _split_axis(run: Run, steps: Steps) -> int | None:
    """Returns the parallel axis that two cores of a TPU share out: an even one, or the longest."""
    launch = run.launch
    is_split = launch.backend == "tpu" and launch.chip["cores"] == 2 and not launch.on_sparse_core
    if not is_split or launch.is_mesh or run.axes_of_kind("core"):
        return None
    axes = [at for at, size in enumerate(steps.shape) if steps.parallel[at] and size > 1]
    even = (at for at in axes if steps.shape[at] % 2 == 0)
    return next(even, max(axes, key=steps.shape.__getitem__, default=None))
