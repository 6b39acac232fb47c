"""Decides the grade of every rule's fix.

A rule sees one wrong caller, but its edit reaches them all. So a rule does not say that a fix is
safe. It names what the fix relies on, and the fix is safe if that holds whoever the caller is.
"""

from collections.abc import Iterable

from pallint.checks.helpers.provenance import (
    comes_from_jax,
    goes_to_pallas,
    is_run_by_jax_alone,
    is_written_out,
)
from pallint.findings import Edit, Fix
from pallint.model.graph import Surroundings
from pallint.source.site import Site


def unsafe(message: str, *edits: Edit) -> Fix:
    """A good guess, whoever the caller is."""
    return Fix("unsafe", message, tuple(sorted(edits, key=lambda edit: edit.span)))


def graded(
    message: str,
    site: Site,
    edits: Iterable[Edit],
    *,
    is_guess: bool = False,
    written: Iterable[Site] = (),
    traced: Iterable[Site] = (),
    changed: Iterable[Site] = (),
    needs_trace: bool = False,
    context: Surroundings | None = None,
) -> Fix:
    """A fix at `site` that keeps the meaning, or gives failing text its one evident meaning.

    written: expressions that the fix takes for a certain constant, function or Pallas object.
    traced: expressions that it takes for a ref or a traced value, in `context`.
    changed: expressions that get another value, which only Pallas may then read.
    needs_trace: the text is wrong only as a part of the kernel or the index map of `context`.
    """
    fix, context = unsafe(message, *edits), context or Surroundings()
    lost = sum(site.source.slice(span).count("#") - text.count("#") for span, text in fix.edits)
    is_safe = (
        not is_guess
        and lost <= 0
        and all(map(is_written_out, written))
        and all(comes_from_jax(each, context) for each in traced)
        and all(map(goes_to_pallas, changed))
        and (not needs_trace or is_run_by_jax_alone(site, context))
    )
    return fix._replace(applicability="safe") if is_safe else fix
