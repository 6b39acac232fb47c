"""Launches as one web page that needs no other file and no network."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from string import Template

from pallint.inspect import summary
from pallint.inspect.summary import Description
from pallint.report.terminal import printable


def render_page(launches: Sequence[Description]) -> str:
    template, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    data = json.dumps({"columns": summary.COLUMNS, "launches": list(map(_launch, launches))})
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
                "text": summary.memory_text(budget),
                "parts": printable(summary.parts_text(budget)),
            }
            for budget in summary.budgets(launch)
        ],
        "charts": [_chart(each) for each in launch["operands"] if summary.is_drawn(each)],
    }


def _chart(operand: Description) -> Description:
    blocks = operand["blocks"]
    return {
        "name": printable(operand["name"]),
        "role": operand["role"],
        "shape": operand["shape"],
        "block": [size or 1 for size in operand["block_shape"]],
        "isCopied": operand["is_copied"],
        "rows": blocks["rows"],
        "columns": blocks["columns"],
        "cells": [{**(cell or {}), "text": summary.cell_text(cell)} for cell in blocks["cells"]],
        "stepCells": blocks["step_cells"],
        "stepStarts": blocks["step_starts"],
        "remarks": summary.remarks(operand),
    }
