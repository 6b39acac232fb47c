"""A finding as the Python API gives it."""

from collections.abc import Iterable
from typing import NamedTuple

from pallint import findings as internal
from pallint.findings import Evidence, Fix, Place, Related, Severity


class Finding(NamedTuple):
    """Callers may unpack it, so the fields that pallint adds for its own use stay out of it."""

    code: str
    name: str
    severity: Severity
    evidence: Evidence
    message: str
    help: str
    place: Place
    related: tuple[Related, ...] = ()
    fix: Fix | None = None


def published(findings: Iterable[internal.Finding]) -> list[Finding]:
    return [Finding._make(each[: len(Finding._fields)]) for each in findings]
