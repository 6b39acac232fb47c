"""A copy between GMEM and SMEM breaks a limit of the copy engine."""

import math
from collections.abc import Iterator, Sequence

from pallint.checks.helpers.indexing import is_traced
from pallint.checks.helpers.layouts import is_untransformed, semantics
from pallint.checks.helpers.semaphores import loaded_by, unequal_ends
from pallint.checks.helpers.wording import declaration_note
from pallint.checks.report import Report
from pallint.model.dtypes import bits
from pallint.model.graph import Ref
from pallint.model.model import Model
from pallint.model.shapes import align, is_window, sizes


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("plgpu.copy_gmem_to_smem", "plgpu.copy_smem_to_gmem"):
        for item in filter(None, map(call.item, ("src", "dst"))):
            if is_traced(item.value) and (load := loaded_by(item)):
                message = f"`{load.site.brief}` is a loaded value; a copy moves data between refs"
                yield Report(load.site, message, help="Pass the ref, or a view made with `.at`.")
        source, target = call.value("src"), call.value("dst")
        if type(source) is not Ref or type(target) is not Ref or not call.context.certain:
            continue
        is_load = call.name.endswith("to_smem")
        outer, inner = (source, target) if is_load else (target, source)
        if outer.buffer.space == "SMEM" and inner.buffer.space == "GMEM":
            problem: str | None = "the source comes first: these operands are the wrong way round"
            cause = None
        elif call.arguments.exact and call.arguments.keywords.keys() <= {
            "src",
            "dst",
            "barrier",
            "commit_group",
        }:
            is_lane_load = is_load and semantics(model, call.context.launch) == "Lane"
            limit = _limits(outer, inner, is_load, is_lane_load) or _too_long(inner, is_load)
            unequal = unequal_ends(call)
            cause, problem = limit if limit and not unequal else (None, unequal)
        else:
            continue  # options such as `collective_axes` and `oob_mode` change the limits
        if problem:
            notes = [declaration_note(inner.buffer), declaration_note(outer.buffer)]
            yield Report(call.site, problem, notes, cause=cause)


def _limits(outer: Ref, inner: Ref, is_load: bool, is_lane_load: bool) -> tuple[str, str] | None:
    """The cause and the message."""
    part, whole, dtype = sizes(inner.shape), sizes(outer.buffer.shape), inner.dtype
    if not part or dtype is None:
        return None
    if is_lane_load and (size := math.prod(part) * bits(dtype) // 8) % 128:
        return (
            "row-bytes",
            f"under Lane semantics a copy into SMEM moves a multiple of 128 bytes, not {size}",
        )
    if not is_untransformed(inner.buffer) or inner.index is None or outer.index is None:
        return None
    allocated = sizes(inner.buffer.shape)
    if (
        allocated
        and len(part) > 1
        and part[-2] > 1
        and part[-1] < allocated[-1]
        and _keeps_last_axis(inner)
    ):
        return "contiguous", "the part of SMEM that is copied must be contiguous"
    if not whole or len(part) < 2 or not _keeps_last_axis(outer):
        return None
    if whole[-1] == part[-1] and not (is_load and min(part[-2:]) > 1):
        return None  # a contiguous copy to GMEM is freer
    if (row := whole[-1] * bits(dtype) // 8) % 16:
        return "row-bytes", f"a row of the array in GMEM must be a multiple of 16 bytes, not {row}"
    return _over_256(part)


def _too_long(inner: Ref, is_load: bool) -> tuple[str, str] | None:
    """A contiguous copy to GMEM is exempt from the limit, but one from GMEM is not."""
    is_plain = inner.index is not None and is_untransformed(inner.buffer)
    return _over_256(sizes(inner.shape) or (0,)) if is_load and is_plain else None


def _over_256(shape: Sequence[int]) -> tuple[str, str] | None:
    message = f"a copy moves at most 256 elements along a dimension, not {max(shape)}"
    return ("too-long", message) if max(shape) > 256 else None


def _keeps_last_axis(ref: Ref) -> bool:
    pairs = align(ref.buffer.shape, ref.index or ())
    return bool(pairs and (pairs[-1][0] is None or is_window(pairs[-1][0].value)))
