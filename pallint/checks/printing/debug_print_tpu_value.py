"""A TPU cannot print this value in this position."""

from collections.abc import Iterator

from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import JNP, wrap_in_call, written_in
from pallint.checks.helpers.prints import Print, prints, replace_fields
from pallint.checks.report import Report
from pallint.model.dtypes import bits, dtype_of
from pallint.model.graph import Array
from pallint.model.model import Model


def check(model: Model) -> Iterator[Report]:
    takes_floats = model.target.jax_version >= (0, 11, 0)
    for found in prints(model):
        launch = found.call.context.launch
        if found.backends != {"tpu"} or not found.is_plain or (launch and launch.sparse_core):
            continue
        if found.arrays:
            is_counted = len(found.fields) == 1 or (
                not found.fields and found.call.name == "pl.debug_print"
            )
            if len(found.values) == 1 and is_counted and not (found.format or "").endswith("{}"):
                edits = found.rewrite(
                    lambda text: " ".join([*replace_fields(text, "").split(), "{}"])
                )
                message = "on TPU, the format for an array must end with its `{}`"
                fix = unsafe("Move the placeholder to the end", *edits) if edits else None
                yield Report(found.call.site_of(0), message, found.notes, fix)
        elif len(found.fields) == len(found.values):
            yield from _scalars(found, takes_floats)


def _scalars(found: Print, takes_floats: bool) -> Iterator[Report]:
    for item in found.values:
        value, dtype = item.value, dtype_of(item.value)
        if type(value) is not Array or value.shape != ():
            continue
        is_refused_float = value.kind == "float" and not takes_floats
        if is_refused_float or (dtype is not None and bits(dtype) != 32):
            site = item.site or found.call.site
            wide = "float32" if value.kind == "float" else "int32"
            edits = (
                []
                if is_refused_float or not written_in(found.call, item)
                else wrap_in_call(site, f"{JNP}.{wide}")
            )
            takes = "a 32-bit integer or float" if takes_floats else "a 32-bit integer in this JAX"
            yield Report(
                site,
                f"`{site.brief}` is {dtype or 'a float'}, but on TPU a placeholder takes {takes}",
                found.notes,
                unsafe(f"Cast to {wide}", *edits) if edits else None,
            )
