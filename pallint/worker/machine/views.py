"""The elements of a buffer that a ref's indices and other transforms select."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from ..compat.ops import Array, Shape
from .cells import Box, bounding_box, clip, compact, contains, cut, within

_MOST_POINTS = 2**22  # beyond that, a note


class Pick(NamedTuple):
    """An array of indices. `values` has length 1 where it is uniform."""

    values: Array | None
    shape: Shape


class Stretch(NamedTuple):
    start: int | None
    size: int | None
    stride: int


Part = int | None | Stretch | Pick


class Reach(NamedTuple):
    """The elements that an access touches."""

    box: Box
    mask: Array | None  # over the box; None for all of it
    is_exact: bool = True  # else it touches at most these


@dataclass(eq=False)
class View:
    box: Box  # along an axis in `unplaced`, all that the view may reach
    axes: tuple[int | None, ...]  # for each axis of the view, that of the buffer
    shape: tuple[int | None, ...]
    bits: int  # of an element
    unplaced: frozenset[int] = frozenset()
    # If it is no box: each element's coordinates, one array for each axis of the buffer. They
    # have a last axis more than the view, for the elements that a bitcast packs into one.
    points: tuple[Array, ...] | None = None
    chosen: Array | None = None  # the elements that take part, if not all do
    beyond: tuple[Box, Shape] | None = None  # an index that has left a reshaped ref, and its shape
    inside: "View | None" = None  # the start of such a view, if that has not left it
    _inside: Reach | Literal[False] | None = field(default=False, init=False)

    @classmethod
    def whole(cls, shape: Shape, squeezed: Sequence[bool], bits: int) -> "View":
        axes = tuple(axis for axis in range(len(shape)) if not squeezed[axis])
        return cls(tuple(map(range, shape)), axes, tuple(shape[axis] for axis in axes), bits)

    @property
    def is_box(self) -> bool:
        return not self.unplaced and self.points is None

    @cached_property
    def size(self) -> int | None:
        """In bits."""
        sizes = [size for size in self.shape if size is not None]
        return math.prod(sizes) * self.bits if len(sizes) == len(self.shape) else None

    def anywhere(self, shape: tuple[int | None, ...]) -> "View":
        """A view of this shape that may be any part of this one."""
        everywhere = frozenset(range(len(self.box))) or frozenset([0])
        return View(self.box, (None,) * len(shape), shape, self.bits, everywhere)

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.box, None) if self.points is None else self._scattered(self.chosen)

    def reach_inside(self, whole: Box) -> Reach | None:
        """Returns what it touches if that is known, not empty, and inside its ref's buffers."""
        if self._inside is False:
            is_placed = not self.unplaced and 0 not in self.shape and all(self._reach.box)
            self._inside = self._reach if is_placed and contains(whole, self._reach.box) else None
        return self._inside

    def reach(self, mask: Array | None = None) -> Reach:
        if mask is None or self.unplaced or mask.all():
            return self._reach
        if self.points is not None:
            return self._scattered(mask)
        selected = self.to_buffer(mask, self.box)
        box = bounding_box(selected, self.box)
        selected = cut(selected, within(box, self.box))
        if not mask.any():
            return Reach((range(0),) * max(len(box), 1), None)
        return Reach(box, None if selected.all() else selected)

    def _scattered(self, mask: Array | None) -> Reach:
        if 0 in self.shape or (mask is not None and not mask.any()):
            return Reach((range(0),) * len(self.box), None)
        points = [compact(each) for each in self.points or ()]
        box = [_progression(each) for each in points]
        varying = [_varying(each) for each in points]
        masked = set() if mask is None else _varying(self._ranked(mask))
        tangled = [
            axis
            for axis, own in enumerate(varying)
            if box[axis] is None or own & masked or sum(bool(own & other) for other in varying) > 1
        ]
        chosen = self._chosen([points[axis] for axis in tangled], mask)
        for axis, values in zip(tangled, chosen, strict=True):
            box[axis] = range(int(values.min()), int(values.max()) + 1)
        spans = tuple(span or range(0) for span in box)
        shape = [len(span) if axis in tangled else 1 for axis, span in enumerate(spans)]
        if not tangled or math.prod(shape) > 4 * _MOST_POINTS:
            return Reach(spans, None, not tangled)
        selected = np.zeros(shape, bool)
        selected[_within(dict(zip(tangled, chosen, strict=True)), spans)] = True
        return Reach(spans, None if selected.all() else selected)

    def _ranked(self, array: Array) -> Array:
        """With the rank of the points."""
        return array.reshape((1,) * (len(self.shape) - array.ndim) + array.shape + (1,))

    def _chosen(self, arrays: list[Array], mask: Array | None) -> list[Array]:
        """The elements of the arrays where the mask holds."""
        *spread, where = np.broadcast_arrays(*arrays, True if mask is None else self._ranked(mask))
        return [each[where] for each in spread]

    def to_buffer(self, array: Array, box: Box, mask: Array | None = None) -> Array:
        """Lays an array of the view's shape out over a part of the buffer."""
        if array.size == 1:
            return array.reshape((1,) * len(box))
        if self.points is None:
            array = array.reshape((1,) * (len(self.axes) - array.ndim) + array.shape)
            pairs = sorted((axis, own) for own, axis in enumerate(self.axes) if axis is not None)
            extra = [own for own, axis in enumerate(self.axes) if axis is None]
            lengths = {axis: array.shape[own] for axis, own in pairs}
            ordered = array.transpose([own for _, own in pairs] + extra)
            laid_out = ordered.reshape([lengths.get(axis, 1) for axis in range(len(box))])
            return laid_out if box == self.box else cut(laid_out, within(box, self.box))
        points, varying = [compact(each) for each in self.points], _varying(self._ranked(array))
        for each in points:
            varying |= _varying(each) if varying & _varying(each) else set()
        axes = [axis for axis, each in enumerate(points) if varying & _varying(each)]
        mask = self.chosen if mask is None else mask
        values, *chosen = self._chosen([self._ranked(array), *(points[a] for a in axes)], mask)
        result = np.zeros(
            [len(span) if a in axes else 1 for a, span in enumerate(box)], array.dtype
        )
        result[_within(dict(zip(axes, chosen, strict=True)), box)] = values if axes else values[0]
        return result

    def from_buffer(self, array: Array, box: Box) -> Array:
        """The reverse. What the box lacks is 0, or for scattered elements some other element."""
        if self.points is not None:
            varying = {axis: self.points[axis] for axis in _varying(array)}
            picked = np.asarray(array[_within(varying, box)])
            # A packed element is tainted only if all of its parts are.
            return picked.min(-1) if varying else picked.reshape((1,) * len(self.shape))
        if box != self.box:
            sizes = zip(array.shape, box, self.box, strict=True)
            spread = np.zeros([n if part == s else len(s) for n, part, s in sizes], array.dtype)
            cut(spread, within(box, self.box))[...] = array
            array = spread
        used = [axis for axis in self.axes if axis is not None]
        ordered = array.transpose(used + [axis for axis in range(array.ndim) if axis not in used])
        return ordered.reshape([1 if axis is None else array.shape[axis] for axis in self.axes])

    def transposed(self, order: Sequence[int]) -> "View":
        if len(order) != len(self.shape):
            return self.anywhere((None,) * len(order))
        return replace(
            self,
            axes=tuple(self.axes[axis] for axis in order),
            shape=tuple(self.shape[axis] for axis in order),
            points=self.points and tuple(p.transpose(*order, len(order)) for p in self.points),
        )

    def reshaped(self, shape: Shape) -> "View":
        old = [size for size in self.shape if size is not None]
        if self.unplaced or len(old) != len(self.shape) or math.prod(old) != math.prod(shape):
            return self.anywhere(shape)
        if 0 in shape:
            return self.anywhere(shape)
        if self.points is None and [n for n in old if n != 1] == [n for n in shape if n != 1]:
            axes = (axis for axis, size in zip(self.axes, old, strict=True) if size != 1)
            return replace(
                self, axes=tuple(None if n == 1 else next(axes) for n in shape), shape=shape
            )
        return self._regrouped(shape, tuple(map(range, shape)))

    def part_of_reshaped(self, shape: Shape, parts: Sequence[Part]) -> "View":
        """Returns `reshaped(shape).indexed(parts)`, at a cost that the rest does not add to."""
        whole = View.whole(shape, [False] * len(shape), self.bits)
        is_regrouped = [n for n in self.shape if n != 1] != [n for n in shape if n != 1]
        is_placed = not self.unplaced and self.size == whole.size and len(parts) == len(shape)
        if not (is_placed and is_regrouped) or (part := whole.indexed(parts)).points is not None:
            return self.reshaped(shape).indexed(parts)
        if part.unplaced:
            return self.anywhere(part.shape)
        if overhanging := self._overhanging(
            parts, part.box, shape, partial(self.part_of_reshaped, shape)
        ):
            return overhanging
        own = [Stretch(0, each.size, 1) if isinstance(each, Stretch) else 0 for each in parts]
        return self._regrouped(shape, part.box).indexed(own)

    def _regrouped(self, shape: Shape, part: Box) -> "View":
        """Returns a part of what a reshape makes of the view."""
        old, sizes = [size or 0 for size in self.shape], tuple(map(len, part))
        along = dict.fromkeys(range(len(old)), np.zeros((1,) * (len(shape) + 1), np.int64))
        varying = {axis for each in self.points or () for axis in _varying(each)}
        for left, right in _groups(old, shape):
            if self.points is not None and varying.isdisjoint(range(len(old))[left]):
                continue
            if math.prod(sizes[right]) > _MOST_POINTS:
                return self.anywhere(sizes)
            ranges = np.ix_(*(np.arange(span.start, span.stop, span.step) for span in part[right]))
            flat = np.ravel_multi_index(ranges, shape[right], "clip")
            for axis, each in enumerate(np.unravel_index(flat, old[left]), left.start):
                along[axis] = _at_rank(each, len(shape) - right.stop + 1, len(shape) + 1)
        return self._at(along, sizes)

    def bitcast(self, bits: int) -> "View":
        """A TPU packs neighbouring rows into one wider element."""
        axis = max(len(self.shape) - 2, 0)
        rows = self.shape[axis] if self.shape else None
        if bits == self.bits or rows is None:
            return replace(self if bits == self.bits else self.anywhere(self.shape), bits=bits)
        shape = (*self.shape[:axis], rows * self.bits // bits, *self.shape[axis + 1 :])
        old = () if self.unplaced or None in self.shape else self._picked({}, 0).points or ()
        if not old or rows * self.bits % bits:
            return replace(self.anywhere(shape), bits=bits)
        packed, made = max(each.shape[-1] for each in old), rows * self.bits // bits

        def repacked(each: Array) -> Array:
            if each.shape[axis] == each.shape[-1] == 1:
                return each
            before, after = each.shape[:axis], each.shape[axis + 1 : -1]
            each = np.moveaxis(np.broadcast_to(each, (*before, rows, *after, packed)), -1, axis + 1)
            each = each.reshape(*before, -1, *after).repeat(max(made // (rows * packed), 1), axis)
            return np.moveaxis(each.reshape(*before, made, -1, *after), axis + 1, -1)

        return View(self.box, (None,) * len(shape), shape, bits, points=tuple(map(repacked, old)))

    def indexed(self, parts: Sequence[Part]) -> "View":
        if len(parts) != len(self.shape):
            return self.anywhere((None,) * len(parts)).indexed(parts)
        picks: dict[int, Pick] = {}
        kept = [part for part in parts if isinstance(part, tuple)]
        for at, part in enumerate(kept):
            if isinstance(part, Pick):
                picks[at] = part
            elif part.stride == 0:  # which repeats one element
                start = None if part.start is None else np.full((1,), part.start)
                return self._sliced(parts)._picked({at: Pick(start, (part.size or 1,))}, at)
        view = self._sliced(parts)
        if not picks:
            return view
        # As in NumPy: adjacent integer indices keep their place, and others go first.
        integers = [at for at, part in enumerate(parts) if not isinstance(part, Stretch)]
        return view._picked(picks, integers[0] if integers[-1] - integers[0] < len(integers) else 0)

    def _sliced(self, parts: Sequence[Part]) -> "View":
        """Applies the scalars and the slices, and leaves the other axes whole."""
        box, unplaced = list(self.box), set(self.unplaced)
        axes, shape, spans = [], [], []
        for axis, length, part in zip(self.axes, self.shape, parts, strict=True):
            span: range | None = None
            if isinstance(part, Stretch) and part.stride:
                start, size, stride = part
                if start is not None and size is not None:
                    span = range(start, start + size * stride, stride)
                length = size if size is None else max(size, 0)
            elif isinstance(part, tuple):
                span = None if length is None else range(length)
            elif part is not None:
                span = range(part, part + 1)
            spans.append(span)
            if isinstance(part, tuple):
                axes.append(axis)
                shape.append(length)
            if axis is not None and span is None:
                unplaced.add(axis)
            elif axis is not None and span is not None and axis not in unplaced:
                box[axis] = _composed(box[axis], span)
        view = View(tuple(box), tuple(axes), tuple(shape), self.bits, frozenset(unplaced))
        if self.points is None:
            return view
        known, bounds = tuple(s for s in spans if s is not None), tuple(n or 0 for n in self.shape)
        if len(known) < len(spans):
            return self.anywhere(view.shape)
        if overhanging := self._overhanging(parts, known, bounds, self._sliced):
            return overhanging
        slices = (*(slice(span.start, span.stop, span.step) for span in known), slice(None))
        dropped = tuple(at for at, part in enumerate(parts) if not isinstance(part, tuple))
        view.points = tuple(cut(each, slices).squeeze(dropped) for each in self.points)
        return view

    def _overhanging(
        self, parts: Sequence[Part], box: Box, shape: Shape, select: "Callable[[list[Part]], View]"
    ) -> "View | None":
        """Returns the view for parts that select a box beyond this shape, and else None."""
        if not all(box) or (kept := clip(box, tuple(map(range, shape)))) == box:
            return None
        fewer = [
            Stretch(span.start, len(span), span.step) if isinstance(part, Stretch) else part
            for part, span in zip(parts, kept, strict=True)
        ]
        starts_inside = all(a[:1] == b[:1] for a, b in zip(kept, box, strict=True))
        sizes = tuple(len(s) for s, p in zip(box, parts, strict=True) if isinstance(p, tuple))
        inside = select(fewer) if starts_inside else None
        return replace(self.anywhere(sizes), beyond=(box, shape), inside=inside)

    def _picked(self, picks: dict[int, Pick], position: int) -> "View":
        gathered = np.broadcast_shapes(*(pick.shape for pick in picks.values()))
        rest = [own for own in range(len(self.shape)) if own not in picks]
        lengths = [self.shape[own] for own in rest]
        shape = (*lengths[:position], *gathered, *lengths[position:])
        if self.unplaced or None in shape or any(each.values is None for each in picks.values()):
            return self.anywhere(shape)
        along: dict[int, Array] = {}
        for at, own in enumerate(rest):
            after = len(shape) - (at if at < position else at + len(gathered))
            along[own] = _at_rank(np.arange(self.shape[own] or 0), after, len(shape) + 1)
        for own, (values, _) in picks.items():
            after = len(shape) - position - len(gathered) + 1
            along[own] = _at_rank(np.asarray(values, np.int64), after, len(shape) + 1)
        return self._at(along, shape)

    def _at(self, along: dict[int, Array], shape: tuple[int | None, ...]) -> "View":
        """Returns the elements with these coordinates along the view's own axes."""
        if self.points is None:
            offsets = {axis: along[own] for own, axis in enumerate(self.axes)}
            zero = np.zeros((1,) * (len(shape) + 1), np.int64)
            points = [s.start + s.step * offsets.get(a, zero) for a, s in enumerate(self.box)]
        else:
            points = [_taken(each, along, len(shape) + 1) for each in self.points]
        return View(self.box, (None,) * len(shape), shape, self.bits, points=tuple(points))


def _at_rank(array: Array, after: int, rank: int) -> Array:
    """With this many axes of length 1 after its own, and as many before as make up the rank."""
    return array.reshape((1,) * (rank - array.ndim - after) + array.shape + (1,) * after)


def _taken(points: Array, along: dict[int, Array], rank: int) -> Array:
    *lengths, packed = points.shape
    index = (along[axis].clip(0, n - 1) if n > 1 else 0 for axis, n in enumerate(lengths))
    return np.asarray(points[(*index, _at_rank(np.arange(packed), 0, rank))])


def _varying(array: Array) -> set[int]:
    return {axis for axis, size in enumerate(array.shape) if size > 1}


def _progression(values: Array) -> range | None:
    if values.size == 1:
        return range(values.item(), values.item() + 1)
    distinct = sorted(set(values.ravel().tolist()))
    span = range(distinct[0], distinct[-1] + 1, distinct[1] - distinct[0])
    return span if distinct == list(span) else None


def _within(coordinates: dict[int, Array], box: Box) -> tuple[Array | int, ...]:
    """An index into an array over a box. It is 0 along the axes without coordinates."""
    return tuple(
        ((coordinates[axis] - span.start) // span.step).clip(0, len(span) - 1)
        if axis in coordinates
        else 0
        for axis, span in enumerate(box)
    )


def _composed(outer: range, inner: range) -> range:
    start, step = outer.start + inner.start * outer.step, outer.step * inner.step
    return (
        range(start, start + len(inner) * step, step)
        if len(inner) != 1
        else range(start, start + 1)
    )


def _groups(old: Sequence[int], new: Sequence[int]) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements before and after a reshape."""
    left = right = 0
    while left < len(old) and right < len(new):
        before, after = left + 1, right + 1
        while (have := math.prod(old[left:before])) != (want := math.prod(new[right:after])):
            before, after = before + (have < want), after + (have > want)
        yield slice(left, before), slice(right, after)
        left, right = before, after
