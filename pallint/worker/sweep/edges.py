"""The values of one variable at which a kernel is likeliest to go wrong, by weight."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..protocol import Tried
from .space import Domain

Mark = tuple[int, int]  # a weight, and a value that need not lie on the axis
FIRST, SECOND, THIRD, LAST = 8, 4, 2, 1
FEW = 12  # an axis with no more places than this is taken whole
_SMALLEST = 10
_NEAREST_CONSTANTS = 16
_MOST_BLOCKS = 6
_MOST_EXTENTS = 3
_SUBLANES, _LANES = 8, 128


class Edges:
    """What the launches so far, and the function's text, say about sizes."""

    def __init__(self, history: Sequence[Tried], constants: Sequence[int]) -> None:
        self._constants = constants
        self._blocks = _commonest(history, "blocks", _MOST_BLOCKS) or [_LANES]
        self._extents = _commonest(history, "extents", _MOST_EXTENTS)
        self._accepted = [each.point for each in history if not each.is_refused]
        self.has_refusals = len(self._accepted) < len(history)
        # By the identity of the axis, which is kept so that no other gets it.
        self._fixed: dict[tuple[int, tuple[int, ...], int], tuple[Domain, dict[int, int]]] = {}

    def grain(self, at: int) -> int:
        """What the function seems to want a variable to be a multiple of."""
        return math.gcd(*(point[at] for point in self._accepted)) or _LANES

    def weights(
        self, axis: Domain, others: Sequence[int] = (), blocks: Sequence[int] = (), grain: int = 1
    ) -> dict[int, int]:
        """Returns each value's weight. Other variables: `others` have many values, `blocks` few."""
        places = axis.places
        if len(places) <= FEW:
            return dict.fromkeys(places, FIRST)
        marks = {(FIRST, each) for each in (*places[:3], places[-1])}
        marks |= {(SECOND, each) for each in (*places[:_SMALLEST], places[-2])}
        weights = _snapped(axis, marks, grain)
        if axis.rows is None:
            chosen = tuple(each for each in blocks if each > 1)
            related = _snapped(axis, self._related(places[-1], [*others, *chosen]), grain)
            if (key := (id(axis), chosen, grain)) not in self._fixed:
                self._fixed[key] = axis, _snapped(axis, self._marks(places[-1], chosen), grain)
            for more in (related, self._fixed[key][1]):
                weights |= {p: weight for p, weight in more.items() if weight > weights.get(p, 0)}
        return weights

    def _marks(self, top: int, chosen: Sequence[int]) -> Iterator[Mark]:
        ends = [top, *self._extents]
        for rank, block in enumerate([*chosen, *self._blocks]):
            weight = FIRST if rank < len(chosen) + 3 else SECOND
            yield from _beside(2 * weight, [block])
            yield from _beside(weight, [2 * block])
            yield weight, 3 * block
            yield from _beside(weight // 2, (end // block * block - block for end in ends))
            yield from _beside(weight // 4, [3 * block, top // block * block])
            yield from ((weight // 4, count * block) for count in range(4, 10))
            yield from ((weight // 4, block + rest) for rest in (_SUBLANES, block // 2))
            yield weight // 4, block // 2
        yield from _beside(SECOND, [_SUBLANES, *self._extents])
        for rank, constant in enumerate(self._constants):
            yield from _beside(SECOND if rank < _NEAREST_CONSTANTS else THIRD, [constant])
        yield from _beside(THIRD, (2**power for power in range(top.bit_length() + 1)))
        yield from ((LAST, 3 * 2**power) for power in range(top.bit_length()))

    def _related(self, top: int, others: Sequence[int]) -> Iterator[Mark]:
        """Yields values as large as another variable, or just filling the room that it leaves."""
        yield from _beside(SECOND, others)
        yield from _beside(THIRD, (end - each for end in (top, *self._extents) for each in others))


def _snapped(axis: Domain, marks: Iterable[Mark], grain: int) -> dict[int, int]:
    weights: dict[int, int] = {}
    for weight, mark in sorted(marks):
        for wish in {mark // grain * grain, -(-mark // grain) * grain}:
            weights.update(dict.fromkeys(axis.around(wish), weight))
    return weights


def _beside(weight: int, boundaries: Iterable[int]) -> Iterator[Mark]:
    return ((weight, each + step) for each in boundaries for step in (-1, 0, 1))


def _commonest(history: Sequence[Tried], field: str, most: int) -> list[int]:
    """Returns the commonest sizes, without those that merely repeat a variable."""
    sizes = (s for each in history for s in getattr(each, field) if s > 1 and s not in each.point)
    return [size for size, _ in Counter(sizes).most_common(most)]
