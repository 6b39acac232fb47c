"""Launches and the rows of sweeps as JSON."""

import json
from collections.abc import Sequence

from pallint.trace.rows import Comparison, Description, Row, totals_of


def render_json(launches: Sequence[Description], rows: Sequence[Row]) -> str:
    """One object for each launch. A variant that has none is an object with only `variant`."""
    swept = [
        {**launch, "variant": _variant(row)}
        for row in rows
        if row.variables
        for launch in [*map(_with_totals, row.launches)] or [{}]
    ]
    return json.dumps([*map(_with_totals, launches), *swept]) + "\n"


def _with_totals(launch: Description) -> Description:
    totals = totals_of([launch])
    return {**launch, "totals": totals and totals._asdict()}


def _variant(row: Row) -> Description:
    return {
        "entry": row.entry,
        "variables": row.variables,
        "chip": row.chip,
        "fits": row.fits,
        "status": row.status,
        "reason": row.reason,
        "memory": row.memory and row.memory._asdict(),
        "totals": row.totals and row.totals._asdict(),
        "comparison": row.comparison and _comparison(row.comparison),
    }


def _comparison(comparison: Comparison) -> Description:
    return {**comparison._asdict(), "wrong": comparison.wrong and comparison.wrong._asdict()}
