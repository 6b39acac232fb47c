"""A print is given something that is not a number on the device."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import load_ref
from pallint.checks.helpers.prints import prints
from pallint.checks.report import Report
from pallint.model.graph import Array, Ref
from pallint.model.model import Model
from pallint.model.values import Seq, Text, str_of


def check(model: Model) -> Iterator[Report]:
    for found in prints(model):
        call = found.call
        if isinstance(call.value(0), Array | Ref):
            message = 'the first argument is the format, as in `"{}"`, and not a value'
            yield Report(call.site_of(0), message, found.notes)
        launch = call.context.launch
        takes_refs = "triton" in found.backends or (launch is not None and launch.sparse_core)
        for item in found.values:
            value, site = item.value, item.site or call.site
            if type(value) is Ref and not takes_refs:
                fix = load_ref(site, call.context) if item.site else None
                yield Report(
                    site, f"`{site.brief}` is a ref; load it to print it", found.notes, fix
                )
            elif type(value) is Seq or type(value) is Text or str_of(value) is not None:
                what = "a sequence" if type(value) is Seq else "a string"
                message = (
                    f"`{site.brief}` is {what}, which a device cannot print; put it in the format"
                )
                yield Report(site, message, found.notes)
