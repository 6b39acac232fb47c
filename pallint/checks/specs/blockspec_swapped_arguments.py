"""A BlockSpec is given its index map first."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import written_in
from pallint.checks.report import Report, safe
from pallint.model.model import Model
from pallint.model.values import Function, Partial


def check(model: Model) -> Iterator[Report]:
    for spec in model.calls("pl.BlockSpec", "plgpu.BlockSpec"):
        given = spec.arguments.positional
        if not given or not isinstance(given[0].value, Function | Partial):
            continue
        sites = [site for item in given[:2] if (site := written_in(spec, item))]
        fix = None
        has_shape = len(sites) == 2 and not isinstance(given[1].value, Function | Partial)
        if has_shape and not any("#" in site.text for site in sites):
            first, second = sites
            swap = first.replace(second.text), second.replace(first.text)
            fix = safe("Swap the arguments", *swap)
        message = "the first argument of `BlockSpec` is the block shape, not the index map"
        yield Report(spec.site_of(0), message, fix=fix)
