"""Launches as one web page that needs no other file and no network."""

import base64
import hashlib
import json
import linecache
from collections.abc import Sequence
from importlib import resources
from string import Template

from pallint.inspect import costs, summary
from pallint.report.terminal import printable
from pallint.trace.rows import Description, Row

_SCRIPTS = ("elements.js", "wrong.js", "sweep.js", "timeline.js", "page.js")


def render_page(
    launches: Sequence[Description], rows: Sequence[Row] = (), remarks: Sequence[str] = ()
) -> str:
    template, style, *scripts = (
        resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", *_SCRIPTS)
    )
    script = "\n".join(scripts)
    described = [*launches, *(launch for row in rows for launch in row.launches)]
    legends = [summary.PIPELINE_LEGEND] * any(launch["pipelines"] for launch in launches)
    data = json.dumps(
        {
            "columns": summary.COLUMNS,
            "launches": list(map(_launch, launches)),
            "sweeps": [_sweep(title, each) for title, each in costs.tables(rows).items()],
            "witnesses": list(map(_wrong, _smallest_witnesses(rows))),
            "timelines": _timelines(launches, rows),
            "remarks": [*map(printable, remarks), *legends, costs.caveat(described)],
        }
    )
    # With no `<` in it, no name can end the element that holds the data.
    data = data.replace("<", "\\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(template).substitute(style=style, script=script, digest=digest, data=data)


def _launch(launch: Description) -> Description:
    return {
        "title": printable(launch["kernel"]),
        "place": printable(f"{summary.place(launch)} · {launch['backend']}, {launch['chip']}"),
        "gridText": summary.grid_text(launch),
        "grid": launch["grid"],
        "steps": launch["steps"],
        "listed": launch["listed_steps"],
        "table": [list(map(printable, summary.operand_row(each))) for each in launch["operands"]],
        "memory": [
            {
                "space": budget["space"],
                "share": budget["bytes"] / budget["limit"],
                "verdict": budget["verdict"],
                "text": summary.memory_text(budget),
                "parts": printable(summary.parts_text(budget)),
            }
            for budget in summary.budgets(launch)
        ],
        "totals": list(map(printable, costs.totals_lines(launch))),
        "charts": [_chart(each) for each in launch["operands"] if summary.is_drawn(each)],
        "streams": [
            {
                "text": printable(f"{each['name']}: {summary.stream_text(each)}"),
                "charts": [_chart(each)] if each["blocks"] else [],
                "steps": each["blocks"] and each["blocks"]["fetches"],
                "listed": each["blocks"] and len(each["blocks"]["step_cells"]),
            }
            for each in launch["pipelines"]
        ],
    }


def _chart(operand: Description) -> Description:
    blocks = operand["blocks"]
    return {
        "name": printable(operand["name"]),
        "role": operand["role"],
        "shape": operand["shape"],
        "block": [size or 1 for size in operand["block_shape"]],
        "isCopied": operand.get("is_copied", False),
        "rows": blocks["rows"],
        "columns": blocks["columns"],
        "cells": [{**(cell or {}), "text": summary.cell_text(cell)} for cell in blocks["cells"]],
        "stepCells": blocks["step_cells"],
        "stepStarts": blocks["step_starts"],
        "remarks": summary.remarks(operand),
    }


def _sweep(title: str, rows: Sequence[Row]) -> Description:
    return {
        "title": printable(title),
        "columns": [name for name, _ in costs.row_cells(rows[0])],
        "rows": [
            {
                "cells": [(printable(cell.text), cell.order) for _, cell in costs.row_cells(row)],
                "label": printable(costs.row_label(row)),
                "entry": printable(row.entry),
                "status": row.status,
                "notes": list(map(printable, costs.row_notes(row))),
                "point": _roofline_point(row),
                "wrong": _wrong(row),
            }
            for row in rows
        ],
    }


def _smallest_witnesses(rows: Sequence[Row]) -> list[Row]:
    """Returns, for each entry, the first variant that differs from its reference."""
    groups = [*costs.tables(rows).values(), *([row] for row in rows if not row.variables)]
    wrong = (
        [row for row in group if row.comparison and row.comparison.is_smallest] for group in groups
    )
    return [row for group in wrong for row in group[:1]]


def _wrong(row: Row) -> Description | None:
    if not (row.comparison and (wrong := row.comparison.wrong)):
        return None
    return {
        **wrong._asdict(),
        "array": printable(wrong.array),
        "call": printable(f"{row.entry} on {row.chip}"),
        "equals": printable(row.comparison.equals),
        "reason": printable(row.reason or ""),
    }


def _roofline_point(row: Row) -> Description | None:
    """Returns a row's point, against the roof of the launch that does the most products."""
    timed = [launch["cost"] for launch in row.launches if launch["cost"]["memory_seconds"]]
    if not (row.totals and row.totals.seconds and row.totals.flops and timed):
        return None
    main = max(timed, key=lambda cost: cost["flops"])
    traffic = sum(cost["memory_seconds"] * cost["bandwidth"] for cost in timed)
    return {
        "intensity": row.totals.flops / traffic,
        "rate": row.totals.flops / row.totals.seconds,
        "roof": {"chip": row.chip, "bandwidth": main["bandwidth"], "peak": main["peak_flops"]},
    }


def _timelines(launches: Sequence[Description], rows: Sequence[Row]) -> list[Description]:
    """Each race or deadlock once, however many variants and chips have it."""
    labelled = [(launch, "") for launch in launches]
    labelled += [(e, costs.row_label(row)) for row in rows if row.variables for e in row.launches]
    found: dict[str, Description] = {}
    for launch, variant in labelled:
        for timeline in launch.get("timelines", ()):
            events = list(map(_event, timeline["events"]))
            culprits = sorted({each["place"] for each in events if each["isCulprit"]})
            shown = {
                "title": timeline["rule"],
                "place": printable(f"{launch['kernel']} · {summary.place(launch)} {variant}"),
                "message": printable(timeline["message"]),
                "events": events,
            }
            found.setdefault(f"{timeline['rule']} {summary.place(launch)} {culprits}", shown)
    return list(found.values())


def _event(event: Description) -> Description:
    at = event["location"]
    return {
        "actor": printable(event["actor"]),
        "action": "MISSING: " * event["is_missing"] + printable(event["action"]),
        "place": printable(summary.place(at)) if at else "",
        "code": printable(linecache.getline(at["filename"], at["row"]).strip()) if at else "",
        "isCulprit": event["is_culprit"],
    }
