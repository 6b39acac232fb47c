"""What a team does, with the lengths of its innermost loops set apart.

The programs of a causal or ragged kernel all differ, but only in how long those loops go on.
"""

import bisect
import collections
import itertools
from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

from ...compat import ops
from ..periods import shortened
from .kinds import Survey
from .log import Loop


class Piece(NamedTuple):
    """A part of what a member or a team does."""

    kind: Hashable
    lengths: tuple[int, ...] = ()  # the rounds that have been taken out of each innermost loop


_Lanes = dict[tuple[int, Loop], list[Piece]]


class Profile(NamedTuple):
    frame: Piece  # all that is outside the tiles
    tiles: list[Piece]  # the rounds of the outermost loops, each joined over the members
    lanes: Sequence[tuple[int, Loop]] = ()  # those loops, each with its member

    @property
    def neighbours(self) -> list[Hashable]:
        """The kinds of each two pieces that follow one another."""
        kinds = (each.kind for each in (self.frame, *self.tiles, self.frame))
        return [(self.frame.kind, *pair) for pair in itertools.pairwise(kinds)]

    @property
    def tally(self) -> collections.Counter[Hashable]:
        """How often it does each thing. Every count of signals and waits is linear in this."""
        tally = collections.Counter[Hashable]()
        for kind, lengths in (self.frame, *self.tiles):
            tally.update({(kind, at): count for at, count in enumerate((1, *lengths))})
        return tally


class Profiler:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        visits = [(loop, op) for op, loops in survey.log.loops.items() for loop in loops]
        self._loops = sorted((loop for loop, _ in visits if len(loop.clocks) > 1), key=_start)
        # These only deal out the work: a grid of one step, and the warps of a warpgroup.
        self._dealing = {
            loop
            for loop, op in visits
            if (len(loop.clocks) <= 2 if op is None else isinstance(op.action, ops.Warps))
        }
        self._innermost: dict[bytes, Piece] = {}
        self._within = cache(self._outermost_within)

    def of_team(self, members: Sequence[int]) -> Profile:
        lanes, end = _Lanes(), len(self._survey.log.active)
        frames = [self._piece(member, -1, end, lanes) for member in members]
        if len(set(map(len, lanes.values()))) > 1:
            return Profile(_joined([*frames, *map(_joined, lanes.values())]), [])
        tiles = list(map(_joined, zip(*lanes.values(), strict=True)))
        return Profile(_joined(frames), tiles, list(lanes))

    def _outermost_within(self, start: int, stop: int) -> list[Loop]:
        found, at = [], bisect.bisect(self._loops, start, key=_start)
        while at < len(self._loops) and _start(self._loops[at]) < stop:
            found.append(self._loops[at])
            at = bisect.bisect_left(self._loops, found[-1].clocks[-1], at + 1, key=_start)
        return found

    def _piece(self, member: int, start: int, stop: int, lanes: _Lanes | None) -> Piece:
        """Returns what lies between two clocks, less the tiles that it adds to `lanes`."""
        pieces, at = list[Piece](), max(start, 0)
        for loop in self._within(start, stop):
            if self._survey.takes_part(member, _start(loop)):
                pieces.append(Piece(self._survey.between(member, at, _start(loop))))
                pieces.append(self._loop(member, loop, lanes))
                at = loop.clocks[-1]
        return _joined([*pieces, Piece(self._survey.between(member, at, stop))])

    def _loop(self, member: int, loop: Loop, lanes: _Lanes | None) -> Piece:
        survey, is_dealing = self._survey, loop in self._dealing
        if not self._within(_start(loop), loop.clocks[-1]):
            if (
                key := survey.between(member, _start(loop), loop.clocks[-1])
            ) not in self._innermost:
                kinds, count = shortened(survey.rounds(member, loop))
                self._innermost[key] = Piece(hash(kinds.tobytes()), (count,))
            return self._innermost[key]
        rounds = [
            self._piece(member, start, stop, lanes if is_dealing else None)
            for start, stop in itertools.pairwise(loop.clocks)
            if survey.takes_part(member, start)
        ]
        if is_dealing or lanes is None:
            return _joined(rounds)
        lanes[member, loop] = rounds
        return Piece(None)


def _joined(pieces: Sequence[Piece]) -> Piece:
    return Piece(hash(tuple(p.kind for p in pieces)), tuple(n for p in pieces for n in p.lengths))


def _start(loop: Loop) -> int:
    return loop.clocks[0]
