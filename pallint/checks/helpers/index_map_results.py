"""Pairs what an index map returns with the dimensions of its block."""

from collections.abc import Iterator
from typing import NamedTuple

from pallint.model.choices import alternatives
from pallint.model.graph import Array, IndexMap, Record
from pallint.model.model import Model
from pallint.model.values import Const, Item, Number, Seq, Value, items_of
from pallint.source.site import Site


class ReturnedIndex(NamedTuple):
    run: IndexMap
    value: Value
    site: Site
    dimension: Value | None  # of the block shape, where the two can be paired
    is_only_option: bool  # no Python condition chooses between this value and another


def returned_items(result: Item) -> list[Item] | None:
    """The indices in one result of a map, if their number is known."""
    value = result.value
    if type(value) is Seq:
        return items_of(value)
    if type(value) is Array:
        return [result] if value.certain else None
    return [result] if isinstance(value, Const | Number | Record) else None


def indices(model: Model) -> Iterator[ReturnedIndex]:
    for run in model.index_maps:
        block = items_of(run.block)
        for result in run.results:
            value = result.value
            items = (
                value.items + [item for item, _ in value.later] if type(value) is Seq else [result]
            )
            is_paired = block is not None and len(block) == len(returned_items(result) or ())
            for at, item in enumerate(items):
                site = item.site or result.site or run.spec.site_of("index_map")
                dimension = block[at].value if block and is_paired else None
                for option, _ in alternatives(item.value, run.context.guards):
                    yield ReturnedIndex(
                        run, option, site, dimension, option is item.value and len(run.results) == 1
                    )
