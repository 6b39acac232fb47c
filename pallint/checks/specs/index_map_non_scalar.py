"""An index map returns something that is not the number of a block."""

from collections.abc import Iterator

from pallint.checks.helpers.blocks import may_be_read_by_hand, may_feed_pipeline
from pallint.checks.helpers.index_map_results import ReturnedIndex, indices
from pallint.checks.helpers.wording import map_notes
from pallint.checks.report import Report
from pallint.model.graph import Array, Record, name_of
from pallint.model.model import Model
from pallint.model.shapes import is_window, shape_of, show
from pallint.model.values import Const, Number, Seq, Slice, Unknown, is_const


def check(model: Model) -> Iterator[Report]:
    for index in indices(model):
        problem = _problem(model, index) if index.is_only_option else None
        if problem and not may_be_read_by_hand(model, index.run):
            yield Report(index.site, f"`{index.site.brief}` {problem}", map_notes(index.run))


def _problem(model: Model, index: ReturnedIndex) -> str | None:
    value, dimension = index.value, index.dimension
    is_ordinary = isinstance(dimension, Const | Number) or not may_feed_pipeline(model, index.run)
    if name_of(dimension) == "pl.BoundedSlice":
        is_number = isinstance(value, Const | Number) or shape_of(value) == ()
        return "is a number, but a `BoundedSlice` dimension takes a `pl.ds`" if is_number else None
    if dimension is None or not is_ordinary or type(dimension) is Record:
        return None
    if is_const(value, None):
        what = "None"
    elif type(value) is Seq:
        what = "a list" if value.is_list else "a tuple"
    elif is_window(value) and (type(value) is Slice or type(dimension) is not Unknown):
        what = "a slice"
    elif type(value) is Array and value.shape:
        what = f"an array of shape {show(value.shape)}"
    else:
        return None
    return f"is {what}, but an index map must return one integer for each dimension"
