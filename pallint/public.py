"""A finding as the Python API gives it."""

from collections.abc import Iterable
from typing import NamedTuple

from pallint import findings as internal
from pallint.findings import Evidence, Fix, Place, Related, Severity, TimelineStep


class _Fields(NamedTuple):
    code: str
    name: str
    severity: Severity
    evidence: Evidence
    message: str
    help: str
    place: Place
    related: tuple[Related, ...] = ()
    fix: Fix | None = None


class Finding(_Fields):
    """Callers may unpack it, so what later releases add is an attribute, and no item."""

    label: str = ""
    notes: tuple[str, ...] = ()
    timeline: tuple[TimelineStep, ...] = ()


def published(findings: Iterable[internal.Finding]) -> list[Finding]:
    listed = []
    for each in findings:
        listed.append(public := Finding._make(each[: len(Finding._fields)]))
        public.label, public.notes, public.timeline = each.label, each.notes, each.timeline
    return listed
