"""All accesses to one array at once: which of them meet, and what they cover."""

import math
from typing import NamedTuple

import numpy as np

from ...compat.ops import Array

_MOST_PIECES = 2**24  # of all accesses, each cut along the edges of all others
_NEAREST = 4  # the distances at which two ops meet that are shown to the machine


class Accesses(NamedTuple):
    """Each field has an entry for each access. The first axis of a box is the devices."""

    starts: Array
    stops: Array
    clocks: Array
    members: Array
    sites: Array  # the same for one path of one op
    writes: Array
    reads: Array  # an atomic access does both


class Overlaps(NamedTuple):
    # Pairs of accesses that meet, one of them a write. Each pair that is left out is like a given
    # one, and further apart. A read of what nothing has written is paired with itself.
    witnesses: Array
    edges: list[Array]  # along each axis, of the cells into which the accesses cut the array
    covered: Array  # the cells whose first write is no witness, by their numbers


def overlaps(accesses: Accesses, shape: tuple[int, ...], roles: Array) -> Overlaps | None:
    """Returns None if they cut the array too finely. Members of equal `roles` do the same job."""
    sides = zip(accesses.starts.T, accesses.stops.T, shape, strict=True)
    edges = [np.union1d(np.union1d(starts, stops), [0, size]) for starts, stops, size in sides]
    if (pieces := _pieces(accesses, edges)) is None:
        return None
    owners, cells = pieces
    order = np.lexsort((accesses.clocks[owners], cells))
    owners, cells = owners[order], cells[order]
    places, writes = np.arange(len(cells)), accesses.writes[owners]
    latest = np.maximum.accumulate(np.where(writes, places, -1))
    before = np.concatenate(([-1], latest))[:-1]
    after = np.minimum.accumulate(np.where(writes, places, len(cells))[::-1])[::-1]
    follows = (before >= 0) & (cells[before] == cells)
    precedes = ~writes & (np.append(cells, -1)[after] == cells)
    is_early = ~follows & accesses.reads[owners]
    firsts = np.concatenate((before[follows], places[precedes], places[is_early]))
    seconds = np.concatenate((places[follows], after[precedes], places[is_early]))
    witnesses = _chosen(accesses, owners[firsts], owners[seconds], is_early[firsts], roles)
    is_witness = np.zeros(len(accesses.clocks), bool)
    is_witness[witnesses] = True
    is_first = writes & ~follows & ~is_early & ~is_witness[owners]
    return Overlaps(witnesses, edges, cells[is_first])


def _pieces(accesses: Accesses, edges: list[Array]) -> tuple[Array, Array] | None:
    """Returns an access and a cell for each cell that an access touches."""
    lows, highs = (
        np.stack([np.searchsorted(*each) for each in zip(edges, corners.T, strict=True)])
        for corners in (accesses.starts, accesses.stops)
    )
    counts, shape = np.prod(highs - lows, 0), [len(each) - 1 for each in edges]
    if counts.sum() > _MOST_PIECES or math.prod(shape) > 4 * _MOST_PIECES:
        return None
    owners = np.repeat(np.arange(len(counts)), counts)
    rest = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    cells = np.zeros(len(owners), np.int64)
    for low, high, size in zip(lows, highs, shape, strict=True):
        rest, at = np.divmod(rest, (high - low)[owners])
        cells = cells * size + low[owners] + at
    return owners, cells


def _chosen(
    accesses: Accesses, firsts: Array, seconds: Array, is_early: Array, roles: Array
) -> Array:
    """Returns the nearest pairs and the furthest, for each two sites and each two roles."""
    left, right = accesses.members[firsts], accesses.members[seconds]
    distances = accesses.clocks[seconds] - accesses.clocks[firsts]
    sites = accesses.sites[firsts], accesses.sites[seconds]
    keys = np.stack([distances, *sites, roles[left], roles[right], left == right, is_early])
    order = np.lexsort(keys)
    is_new = np.diff(keys[:, order], prepend=-1) != 0
    distinct, opens = order[is_new.any(0)], is_new[1:].any(0)[is_new.any(0)]
    places = np.arange(len(distinct))
    ranks = places - np.maximum.accumulate(places * opens)
    is_chosen = np.zeros(len(firsts), bool)
    is_chosen[distinct[(ranks < _NEAREST) | np.roll(opens, -1)]] = True
    # Two members may store the same without harm, which only the machine can tell.
    is_store = accesses.writes & ~accesses.reads
    is_chosen |= (left != right) & is_store[firsts] & is_store[seconds]
    return np.stack([firsts[is_chosen], seconds[is_chosen]], 1)
