"""Leaves out those tiles of a persistent program that others have shown to be right.

A tile is one round of all its threads' outermost loops. It can go if it leaves every count as it
was, and if its kind has been run after the kind before it. The lengths of its loops may differ.
"""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from .balance import Ledger
from .survey.profiles import Piece, Profile

_LAST = 2  # tiles that always stay, since the last round of a `while` only ends it


def is_spanned(rows: Sequence[Sequence[int]], row: Sequence[int]) -> bool:
    """Whether a row is a linear combination of others."""
    matrix = np.array([*rows, row], np.float64)
    return bool(rows) and np.linalg.matrix_rank(matrix) == np.linalg.matrix_rank(matrix[:-1])


class Itinerary:
    """The tiles that one team leaves out, and what those that it runs do to the counts."""

    def __init__(self, profile: Profile, jumps: dict[int, int]) -> None:
        self.lanes, self.tiles, self.jumps = set(profile.lanes), profile.tiles, jumps
        self.ledgers: dict[int, list[Ledger]] = collections.defaultdict(list)  # one for each lane


class KnownTiles:
    def __init__(self) -> None:
        # For each kind, the lengths at which it has left all counts alone. They are linear in them.
        self._balanced: dict[Hashable, list[tuple[int, ...]]] = collections.defaultdict(list)

    def learn(self, itinerary: Itinerary, are_balanced: Callable[[list[Ledger]], bool]) -> None:
        for at, ledgers in itinerary.ledgers.items():
            tile, is_whole = itinerary.tiles[at], len(ledgers) == len(itinerary.lanes)
            if is_whole and not self._is_balanced(tile) and are_balanced(ledgers):
                self._balanced[tile.kind].append((1, *tile.lengths))

    def itinerary(self, profile: Profile, done: Iterable[Hashable]) -> Itinerary:
        """`done` has the neighbours that have been run."""
        tiles, pairs, seen = profile.tiles, profile.neighbours, set(done)
        jumps, at = dict[int, int](), 1
        while at < len(tiles) - _LAST:
            landing = at
            for ahead in range(at, len(tiles) - _LAST):
                if pairs[ahead] not in seen or not self._is_balanced(tiles[ahead]):
                    break
                landing = ahead + 1 if tiles[ahead].kind == tiles[at - 1].kind else landing
            jumps |= {at: landing} if landing > at else {}
            seen.add(pairs[landing])
            at = landing + 1
        return Itinerary(profile, jumps)

    def _is_balanced(self, tile: Piece) -> bool:
        return is_spanned(self._balanced[tile.kind], (1, *tile.lengths))
