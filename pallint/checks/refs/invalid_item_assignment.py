"""An item is assigned on something that is not a ref."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import graded, unsafe
from pallint.checks.report import Report
from pallint.findings import Edit, Span
from pallint.model.graph import Array, Ref
from pallint.model.model import Model
from pallint.model.shapes import is_whole
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for use in model.calls("op.set-at"):
        owner = use.site_of(0)
        if type(use.value(0)) is Ref and isinstance(owner.node, cst.Attribute):
            store = graded("Store to the ref", owner, [_drop_tail(owner, owner.node.value)])
            yield Report(owner, "`.at[...]` makes a view and cannot be assigned to", fix=store)
    for use in model.calls("op.setitem"):
        array, owner = use.value(0), use.site_of(0)
        if type(array) is not Array or array.numpy or array.fragment or not array.certain:
            continue
        if not array.traced and array.home is not use.context.home:
            continue
        loads = [access for access in array.reads if access.site == owner]
        fix = None
        if (
            loads
            and isinstance(owner.node, cst.Subscript)
            and all(is_whole(one.value) for one in loads[0].index or ())
        ):
            fix = unsafe("Store to the ref", _drop_tail(owner, owner.node.value))
        message = f"`{owner.brief}` is an immutable array; only a ref can be stored to"
        yield Report(use.site, message, [("the array is made here", array.origin)], fix)


def _drop_tail(site: Site, head: cst.CSTNode) -> Edit:
    return Edit(Span(site.at(head).outer_span.end, site.span.end), "")
