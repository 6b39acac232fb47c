"""A stored value has another shape or dtype than its target."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.blocks import is_floored_to_zero
from pallint.checks.helpers.edits import JNP, suffix, wrap, wrap_in_call
from pallint.checks.helpers.wording import declaration_note
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.dtypes import dtype_of, kind_of
from pallint.model.graph import Access, Array
from pallint.model.model import Model
from pallint.model.shapes import differ, element_count, is_whole, shape_of, show
from pallint.model.values import Const, Number, Value
from pallint.names.imports import spell
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for access in model.accesses:
        if access.stored is None or not access.context.certain or _may_broadcast(access):
            continue
        value, site = access.stored.value, access.stored.site or access.site
        if not isinstance(value, Array | Const | Number) or not (
            value.kind or type(value) is Array
        ):
            continue
        if access.ref.buffer.spec and any(map(is_floored_to_zero, access.ref.buffer.shape or ())):
            continue  # the block is at fault
        if problem := _problem(access, value, site):
            notes = [("the target", access.site), declaration_note(access.ref.buffer)]
            yield Report(site, f"`{access.site.brief}` {problem[0]}", notes, *problem[1:])


def _problem(access: Access, value: Value, site: Site) -> tuple[str, Fix | None, str] | None:
    """Returns the end of the message, a fix and the remedy."""
    shape = shape_of(value)
    if shape == () and access.bulk and (access.shape or _is_block(access)):
        help = "Fill the target's shape with `jnp.full`."
        return "is an array, and a store does not broadcast a scalar", _fill(access, site), help
    if shape is not None and access.shape is not None and differ(shape, access.shape):
        problem = f"has shape {show(access.shape)}, but the stored value has {show(shape)}"
        count = element_count(shape)
        help = (
            f"Reshape the value to {show(access.shape)}; a reduction keeps its axis with "
            "`keepdims=True`."
        )
        return problem, None, help * (count is not None and count == element_count(access.shape))
    if (actual := _other_type(value, access.ref.dtype)) is not None:
        problem = f"holds {access.ref.dtype}, and a store does not convert {actual}"
        return problem, _cast(access, site, value), f"Cast the value to {access.ref.dtype}."
    return None


def _may_broadcast(access: Access) -> bool:
    return access.via is not None and access.via.name != "ref.set"


def _is_block(access: Access) -> bool:
    """Whether a ref of unknown shape is ordinarily an array; one in SMEM often is a scalar."""
    buffer = access.ref.buffer
    return (
        buffer.role in ("output", "scratch") and buffer.space != "SMEM" and access.ref.index == ()
    )


def _other_type(value: Value, wanted: str | None) -> str | None:
    actual = dtype_of(value)
    if wanted is None or actual == wanted:
        return None
    if actual is None and value.kind and value.kind != kind_of(wanted):
        return {"int": "an integer", "float": "a float", "bool": "a boolean"}[value.kind]
    return actual


def _ref_text(access: Access, site: Site) -> str | None:
    node = access.site.node
    is_plain = isinstance(node, cst.Subscript) and type(node.value) is cst.Name
    if not (is_plain and isinstance(node, cst.Subscript)) or not isinstance(
        site.node, cst.BaseExpression
    ):
        return None
    parent = access.site.parent
    statement = parent.parent if parent else None
    is_direct = statement is not None and getattr(statement.node, "value", None) is site.node
    return access.site.at(node.value).text if is_direct else None


def _fill(access: Access, site: Site) -> Fix | None:
    ref, spelt = _ref_text(access, site), spell(site, f"{JNP}.full")
    if ref is None or spelt is None:
        return None
    is_all = all(is_whole(item.value) for item in access.index or ())
    shape = f"{ref}.shape" if is_all else f"{ref}.at{access.site.text.removeprefix(ref)}.shape"
    return unsafe(
        "Fill the shape", *wrap(site, f"{spelt[0]}({shape}, ", f", {ref}.dtype)"), *spelt[1]
    )


def _cast(access: Access, site: Site, value: Value) -> Fix | None:
    ref = _ref_text(access, site)
    if ref is None:
        return None
    if type(value) is Array:
        edits = suffix(site, f".astype({ref}.dtype)")
    else:
        edits = wrap_in_call(site, f"{JNP}.asarray", f", {ref}.dtype")
    return unsafe("Cast to the ref's dtype", *edits) if edits else None
