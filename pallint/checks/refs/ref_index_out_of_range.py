"""A constant index does not fit its ref."""

from collections.abc import Iterator, Sequence

from pallint.checks.indexing import indexings, window_bounds
from pallint.checks.report import Report
from pallint.checks.wording import counted, ref_notes
from pallint.model.model import Model
from pallint.model.shapes import align, is_position, is_window, show
from pallint.model.values import Item, Ref, Slice, int_of
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for ref, index, site, context in indexings(model):
        if not context.certain:
            continue
        # A traced condition may be false for exactly the constants that do not fit.
        for where, problem in _problems(ref, index, bounded=not context.traced_guards("when")):
            yield Report(where or site, problem, ref_notes(ref, context))


def _problems(ref: Ref, index: Sequence[Item], bounded: bool) -> Iterator[tuple[Site | None, str]]:
    for value, site in index:
        if type(value) is Slice and (int_of(value.step) or 1) < 0:
            yield site, "a ref cannot be sliced with a negative step"
    if ref.shape is None:
        return
    count = sum(is_window(item.value) or is_position(item.value) for item in index)
    if count > len(ref.shape):
        indices = counted(count, "index", "indices")
        yield None, f"{indices} are too many for a ref of shape {show(ref.shape)}"
    for item, dimension in align(ref.shape, index) or ():
        size = int_of(dimension)
        if item is None or size is None:
            continue
        position = int_of(item.value)
        if bounded and position is not None and not -size <= position < size:
            yield item.site, f"index {position} is out of range for a dimension of {size}"
        elif (span := window_bounds(item.value)) and span[1] > size and ref.buffer.space != "GMEM":
            yield item.site, f"elements {span[0]}:{span[1]} run past a dimension of {size}"
