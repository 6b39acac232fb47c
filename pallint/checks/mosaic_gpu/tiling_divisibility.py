"""A ref is not made of whole tiles."""

from collections.abc import Iterator

from pallint.checks.helpers.layouts import tile_of, transformed
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.model.shapes import show
from pallint.model.values import int_of


def check(model: Model) -> Iterator[Report]:
    for owner, shape, _, transforms in transformed(model):
        tile = tile_of(transforms[0])
        if tile is None or shape is None or len(tile) > len(shape):
            continue
        pairs = zip(map(int_of, shape[::-1]), map(int_of, tile[::-1]), strict=False)
        if any(size and step and size % step for size, step in pairs):
            message = f"the tile {show(tile)} does not divide the ref's shape {show(shape)}"
            yield Report(transforms[0].site_of("tiling"), message, [("the ref", owner.site)])
