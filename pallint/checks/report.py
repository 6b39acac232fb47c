"""What a check yields. The runner adds the rule's code, severity and help."""

from collections.abc import Sequence
from typing import NamedTuple

from pallint.findings import Fix, Severity
from pallint.source.site import Site
from pallint.target import Backend

Note = tuple[str, Site | None]


class Report(NamedTuple):
    site: Site
    message: str
    related: Sequence[Note] = ()  # those without a site are dropped
    fix: Fix | None = None
    help: str | None = None
    severity: Severity | None = None
    cause: str | None = None  # on the rule's page; with the backend, it picks the help
    backend: Backend | None = None
    label: str = ""  # for the marked line
    replaces: Sequence[tuple[str, Site]] = ()  # the findings that earlier releases made instead
