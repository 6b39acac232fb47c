"""Launches as tables for a terminal."""

import io
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from pallint.inspect import costs, summary
from pallint.report.terminal import printable
from pallint.trace.rows import Description, Row

_STYLES = {"used": "cyan", "unused": "dim", "hole": "bold red", "overlap": "bold yellow"}
_VERDICT_STYLES = {"fits": "", "may not fit": "yellow", "refused": "dim"}
_BAR_WIDTH = 20
_LEGEND = (
    "Each cell is a block, and lists the steps that touch it, counted from 0 with the last grid "
    "axis fastest."
)


def render_terminal(
    launches: Sequence[Description], width: int, color: bool, rows: Sequence[Row] = ()
) -> str:
    output = io.StringIO()
    console = Console(
        file=output, width=width, force_terminal=color, color_system="standard" if color else None
    )
    for launch in launches:
        _print_launch(console, launch)
    if any(summary.is_drawn(operand) for launch in launches for operand in launch["operands"]):
        console.print(_text(_LEGEND, "dim"))
    if any(launch["pipelines"] for launch in launches):
        console.print(_text(summary.PIPELINE_LEGEND, "dim"))
    for title, variants in costs.tables(rows).items():
        _print_sweep(console, title, variants)
    if described := [*launches, *(launch for row in rows for launch in row.launches)]:
        console.print(_text(costs.caveat(described), "dim"))
    return "".join(line.rstrip() + "\n" for line in output.getvalue().splitlines())


def _text(content: str, style: str = "") -> Text:
    """Returns the user's words as plain text: never markup, and never a control sequence."""
    return Text(printable(content), style)


def _print_sweep(console: Console, title: str, rows: Sequence[Row]) -> None:
    """Prints a line for each row whatever the width, so that it can be searched."""
    lines = [[_text(name, "bold") for name, _ in costs.row_cells(rows[0])]]
    for row in rows:
        style = _VERDICT_STYLES.get(row.status, "red")
        lines.append([_text(cell.text, style) for _, cell in costs.row_cells(row)])
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    console.print(_text(title, "bold"), soft_wrap=True)
    for line in lines:
        console.print(Text("  ").join(map(_right, line, widths)), soft_wrap=True)
    console.print()
    for note in costs.footnotes(rows):
        console.print(_text(note), end="\n\n", soft_wrap=True)


def _print_launch(console: Console, launch: Description) -> None:
    where = f"  {summary.place(launch)}  {launch['backend']}, {launch['chip']}"
    console.print(_text(launch["kernel"], "bold") + _text(where), soft_wrap=True)
    console.print(_text(summary.grid_text(launch)), soft_wrap=True)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    for column in summary.COLUMNS:
        table.add_column(column, overflow="fold")
    for operand in launch["operands"]:
        table.add_row(*map(_text, summary.operand_row(operand)))
    console.print(table)
    for budget in summary.budgets(launch):
        console.print(_memory(budget), soft_wrap=True)
        if budget["parts"]:
            console.print(Padding(_text(summary.parts_text(budget), "dim"), (0, 0, 0, 2)))
    for line in costs.totals_lines(launch):
        console.print(_text(line), soft_wrap=True)
    console.print()
    for operand in filter(summary.is_drawn, launch["operands"]):
        _print_figure(console, operand, operand["role"])
    for stream in launch["pipelines"]:
        _print_figure(console, stream, summary.stream_text(stream))


def _print_figure(console: Console, operand: Description, caption: str) -> None:
    console.print(_text(operand["name"], "bold") + _text(f" ({caption})"), soft_wrap=True)
    if operand["blocks"]:
        _print_chart(console, operand["blocks"])
        for remark in summary.remarks(operand):
            console.print(_text(f"  {remark}", "red"), soft_wrap=True)
    console.print()


def _memory(budget: Description) -> Text:
    filled = min(-(-_BAR_WIDTH * budget["bytes"] // budget["limit"]), _BAR_WIDTH)
    fits = budget["verdict"] == "fits"
    return Text.assemble(
        (f"{budget['space']} [", "bold"),
        ("#" * filled + "." * (_BAR_WIDTH - filled), "green" if fits else "red"),
        ("] ", "bold"),
        summary.memory_text(budget),
        ("" if fits else f": {budget['verdict']}", "bold red"),
    )


def _cell(cell: Description | None) -> Text:
    mark = "!" if cell and cell["status"] == "overlap" else ""
    return _text(summary.cell_text(cell) + mark, _STYLES[cell["status"]] if cell else "dim")


def _print_chart(console: Console, blocks: Description) -> None:
    """Columns that do not fit beside each other continue below."""
    columns, rows = (
        [_text("..." if label is None else label, "dim") for label in blocks[side]]
        for side in ("columns", "rows")
    )
    cells = [_cell(cell) for cell in blocks["cells"]]
    cell_width, label_width = max(map(len, [*cells, *columns])) + 2, max(map(len, rows)) + 2
    across = max((console.width - label_width) // cell_width, 1)
    lines = [(Text(), columns)]
    lines += [(label, cells[at * len(columns) :][: len(columns)]) for at, label in enumerate(rows)]
    for first in range(0, len(columns), across):
        for label, line in lines:
            padded = [_right(cell, cell_width) for cell in line[first : first + across]]
            console.print(Text.assemble(_right(label, label_width), *padded), soft_wrap=True)


def _right(text: Text, width: int) -> Text:
    return Text(" " * (width - text.cell_len)) + text
