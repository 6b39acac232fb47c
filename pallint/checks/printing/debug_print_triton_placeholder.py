"""A print on Triton has a placeholder."""

from collections.abc import Iterator

import libcst as cst

from pallint.catalog.pallas import PALLAS
from pallint.checks.grading import unsafe
from pallint.checks.helpers.prints import Print, prints, replace_fields
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.model import Model
from pallint.names.imports import spell


def check(model: Model) -> Iterator[Report]:
    for found in prints(model):
        hides_it = "{{" in (found.format or "").partition("{}")[0]
        if found.backends == {"triton"} and found.fields and not hides_it:
            message = "Triton prints values after a fixed prefix, and takes no placeholders"
            yield Report(found.call.site_of(0), message, found.notes, _fix(found))


def _fix(found: Print) -> Fix | None:
    site = found.call.site
    edits = found.rewrite(lambda text: replace_fields(text, "").rstrip())
    if not edits or found.call.arguments.keywords or not isinstance(site.node, cst.Call):
        return None
    if found.call.name == "jax.debug.print":
        spelt = spell(site, f"{PALLAS}.debug_print")
        if spelt is None:
            return None
        edits += [site.at(site.node.func).replace(spelt[0]), *spelt[1]]
    return unsafe("Remove the placeholders", *edits)
