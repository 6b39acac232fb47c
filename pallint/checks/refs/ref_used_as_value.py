"""A ref stands where an array is needed."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import load_ref
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.graph import Ref
from pallint.model.model import Model


def check(model: Model) -> Iterator[Report]:
    for use in model.calls("op.compute"):
        ref, site = use.value(0), use.site_of(0)
        if type(ref) is not Ref or ref.buffer.role == "semaphore" or ref.buffer.space == "ACC":
            continue
        # `x += 1` would become a store into the input.
        is_target = getattr(use.site.node, "target", None) is site.node
        can_load = site != use.site and not (is_target and ref.buffer.role == "input")
        yield Report(
            site,
            f"`{site.brief}` is a ref, not an array; load it with `[...]`",
            [("the kernel's parameter", ref.buffer.parameter), launch_note(use.context.launch)],
            load_ref(site, use.context) if can_load else None,
        )
