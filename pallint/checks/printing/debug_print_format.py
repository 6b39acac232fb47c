"""A print uses a part of `str.format` that devices lack."""

import re
from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.prints import Print, prints, replace_fields
from pallint.checks.report import Report
from pallint.findings import Edit, Fix, Span
from pallint.model.model import Model
from pallint.model.values import is_const


def check(model: Model) -> Iterator[Report]:
    for found in prints(model):
        call = found.call
        fancy = [field for field in found.fields if field not in ("{}", "{:}")]
        if is_const(call.value("ordered"), True):
            message = "a kernel cannot print with `ordered=True`"
            yield Report(call.site_of("ordered"), message, found.notes, cause="ordered")
        elif fancy and found.backends != {"triton"}:
            message = f"a kernel's format takes only plain `{{}}` placeholders, not `{fancy[0]}`"
            yield Report(call.site_of(0), message, found.notes, _fix(found))


def _fix(found: Print) -> Fix | None:
    """Only where the fields already follow the order of the values."""
    node = found.call.site.node
    edits = found.rewrite(lambda text: replace_fields(text, "{}"))
    if not edits or not isinstance(node, cst.Call) or not found.call.arguments.exact:
        return None
    names = [re.split(r"[:!]", field[1:-1])[0] for field in found.fields]
    given = node.args[1:]
    expected = [one.keyword.value if one.keyword else str(at) for at, one in enumerate(given)]
    if len(names) != len(given) or any(
        name not in ("", one) for name, one in zip(names, expected, strict=True)
    ):
        return None
    for argument in given:
        if argument.keyword:
            site = found.call.site
            edits.append(
                Edit(
                    Span(
                        site.at(argument.keyword).span.start,
                        site.at(argument.value).outer_span.start,
                    ),
                    "",
                )
            )
    return unsafe("Use plain placeholders", *edits)
