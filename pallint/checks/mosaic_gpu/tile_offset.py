"""An offset into tiled memory does not fall on a tile's edge."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import operand_text
from pallint.checks.helpers.indexing import indexings
from pallint.checks.helpers.layouts import semantics, tiling_of
from pallint.checks.helpers.wording import ref_notes
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import Call, Record
from pallint.model.model import Model
from pallint.model.shapes import align, static_slice
from pallint.model.values import Const, Value, int_of, items_of
from pallint.phrases import counted
from pallint.source.site import Site

CALLS = ("mgpu.dialect_lowering.tile_offset",)


def check(model: Model) -> Iterator[Report]:
    for call in model.calls(*CALLS):
        yield from _direct_call(call)
    for ref, index, site, context in indexings(model):
        tile = tiling_of(ref.buffer) if ref.index == () and context.certain else None
        pairs = align(ref.shape, index) if tile else None
        must_prove = bool(pairs) and semantics(model, context.launch) == "Warpgroup"
        for (item, size), step in zip((pairs or [])[::-1], (tile or ())[::-1], strict=False):
            if item and step > 1 and (problem := _unaligned(item.value, size, step, must_prove)):
                yield Report(item.site or site, problem, ref_notes(ref, context))


def _direct_call(call: Call) -> Iterator[Report]:
    offsets, tiling = items_of(call.value("offsets")), items_of(call.value("tiling"))
    if offsets is None or tiling is None:
        return
    site, notes = call.site_of("offsets"), [("the tiling", call.site_of("tiling"))]
    if len(offsets) < len(tiling):
        message = (
            f"{counted(len(offsets), 'offset')} cannot address a tiling of {len(tiling)} dimensions"
        )
        yield Report(site, message, notes, _pad(site, len(tiling) - len(offsets)))
        return
    for (value, where), (tile, _) in zip(offsets[::-1], tiling[::-1], strict=False):
        offset, step = int_of(value), int_of(tile)
        if offset is not None and step is not None and (step == 0 or offset % step):
            message = f"the offset {offset} is not a multiple of its tile size, {step}"
            yield Report(where or site, message, [("the call", call.site), *notes])


def _pad(site: Site, count: int) -> Fix:
    node, zeros = site.node, "0, " * count
    if isinstance(node, cst.Tuple | cst.List) and len(node.elements) == 1 and "#" not in site.text:
        only = site.at(node.elements[0]).text.rstrip(", ")
        edits = [site.replace(f"{site.text[0]}{zeros}{only}{site.text[-1]}")]
    elif (
        isinstance(node, cst.Tuple | cst.List)
        and node.elements
        and type(node.elements[0]) is cst.Element
    ):
        edits = [site.at(node.elements[0].value).prepend(zeros)]
    else:
        edits = [site.replace(f"({zeros}*{operand_text(site)})")]
    return unsafe("Pad with leading zeros", *edits)


def _unaligned(index: Value, size: Value, step: int, must_prove: bool) -> str | None:
    if int_of(index) is not None:
        return "a tiled dimension cannot be indexed by an integer"
    bounds, extent = static_slice(index), int_of(size)
    start: Value | None = None
    length: int | None = None
    if type(index) is Record and index.call.lacks("stride") and not index.call.lacks("size"):
        start, length = index.call.value("start"), int_of(index.call.value("size"))
    elif bounds and extent and bounds.step is None:
        selected = range(extent)[bounds]
        start, length = Const(selected.start), len(selected)
    if (first := int_of(start)) and first % step:
        return f"the slice starts at {first}, which is not a multiple of the tile size, {step}"
    if length and length % step:
        return f"the slice has {length} elements, which is not a multiple of the tile size, {step}"
    stride = _stride(start) if start and must_prove else None
    return (
        f"the start moves in steps of {stride}, and the tile size is {step}"
        if stride and stride % step
        else None
    )


def _stride(start: Value) -> int | None:
    """`n`, for `axis_index(...) * n`."""
    term = start.term
    for index, factor in (term.operands, term.operands[::-1]) if term and term.op == "*" else ():
        if index.term and index.term.op == "lax.axis_index":
            return int_of(factor)
    return None
