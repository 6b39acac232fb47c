"""A name, keyword or practice that the target JAX has dropped."""

from collections.abc import Iterator

from pallint.checks.helpers.upgrade.drift import drift_reports
from pallint.checks.report import Report
from pallint.model.model import Model


def check(model: Model) -> Iterator[Report]:
    return drift_reports(model, "removed")
