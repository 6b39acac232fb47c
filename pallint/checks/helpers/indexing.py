"""The places where a ref is indexed, whether to load, to store or to take a view."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pallint.model.graph import Array, Record, Ref, Surroundings
from pallint.model.model import Model
from pallint.model.values import Item, Value, int_of
from pallint.source.site import Site


class Indexing(NamedTuple):
    ref: Ref
    items: Sequence[Item]
    site: Site
    context: Surroundings


def views(model: Model) -> Iterator[Indexing]:
    for view in model.calls("op.view"):
        (ref, _), *index = view.arguments.positional
        assert type(ref) is Ref
        yield Indexing(ref, index, view.site, view.context)


def indexings(model: Model) -> Iterator[Indexing]:
    for access in model.accesses:
        if access.index is not None and (access.via is None or access.via.lacks("mask")):
            yield Indexing(access.ref, access.index, access.site, access.context)
    yield from views(model)


def window_bounds(window: Value) -> tuple[int, int] | None:
    """The start and the end of a constant `pl.ds` without a stride."""
    if type(window) is not Record or window.call.name != "pl.ds" or not window.call.lacks("stride"):
        return None
    start, size = int_of(window.call.value("start")), int_of(window.call.value("size"))
    return None if start is None or size is None else (start, start + size)


def is_traced(value: Value | None) -> bool:
    return type(value) is Array and value.traced and value.certain
