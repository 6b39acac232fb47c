"""A tiling has more dimensions than its ref."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.layouts import tile_of, transformed
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.model import Model
from pallint.model.shapes import show
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for owner, shape, _, transforms in transformed(model):
        tiling, tile = transforms[0], tile_of(transforms[0])
        if tile is None or shape is None or len(tile) <= len(shape):
            continue
        site = tiling.site_of("tiling")
        message = f"the tiling {show(tile)} has more dimensions than its ref of shape {show(shape)}"
        yield Report(site, message, [("the ref", owner.site)], _fix(site, len(shape)))


def _fix(site: Site, rank: int) -> Fix | None:
    node = site.node
    if (
        not isinstance(node, cst.Tuple | cst.List)
        or not rank
        or "*" in site.text
        or "#" in site.text
    ):
        return None
    kept = [site.at(element.value).text for element in node.elements[-rank:]]
    text = f"({kept[0]},)" if rank == 1 else f"({', '.join(kept)})"
    return unsafe("Drop the leading dimensions", site.replace(text))
