"""The words and figures of rows and totals, the same in every view."""

from collections.abc import Sequence
from typing import NamedTuple

from pallint.trace.rows import STATUSES, Description, Row, Totals, totals_of
from pallint.worker.sizes import size_text

CAVEAT = (
    "These are bounds, not predictions: the least time is that of the bytes at full bandwidth, "
    "or of the matrix FLOPs at the peak rate, whichever takes longer."
)
PARTIAL = "A figure with + leaves out work that could not be counted."
_FAR = 2  # the factor by which a `cost_estimate` may differ from the count


class Cell(NamedTuple):
    text: str
    order: float | str | None = None  # what a column is sorted by


def scaled(value: float, units: Sequence[str]) -> str:
    """Returns a number with three digits and its unit, each a thousand times the one before."""
    step = 0
    while float(f"{value:.3g}") >= 1000 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return f"{float(f'{value:.3g}'):g} {units[step]}".rstrip()


def _flops(count: int) -> str:
    return scaled(count, ("", "k", "M", "G", "T", "P"))


def _totals_cells(totals: Totals | None) -> dict[str, Cell]:
    names = ("bytes moved", "matrix FLOPs", "padding", "least time", "bound by")
    if totals is None:
        return dict.fromkeys(names, Cell(""))
    more, seconds = "" if totals.is_complete else "+", totals.seconds
    time = "unknown" if seconds is None else scaled(seconds * 1e9, ("ns", "us", "ms", "s")) + more
    cells = (
        Cell(size_text(totals.bytes_moved) + more, totals.bytes_moved),
        Cell(_flops(totals.flops) + more, totals.flops),
        Cell(f"{totals.padding_share:.1%}", totals.padding_share),
        Cell(time, seconds),
        Cell(totals.bound or "", totals.bound),
    )
    return dict(zip(names, cells, strict=True))


def totals_lines(launch: Description) -> list[str]:
    """The totals of one launch, then any remarks on them."""
    if (totals := totals_of([launch])) is None:
        return []
    cells = _totals_cells(totals)
    figures = ", ".join(f"{name} {cell.text}" for name, cell in cells.items() if cell.text)
    left_out = launch["cost"]["left_out"]
    return [figures, *([f"not counted: {left_out}"] if left_out else []), *estimate_notes(launch)]


def estimate_notes(launch: Description) -> list[str]:
    """Returns remarks on a cost estimate. It may count FLOPs outside products too."""
    cost, differences = launch["cost"], []
    for field, noun, spelt in (("flops", "FLOPs", _flops), ("bytes_moved", "bytes", size_text)):
        stated, counted = cost[f"estimated_{field}"], cost[field]
        if stated is None or not counted:
            continue
        if stated * _FAR < counted or (stated > counted * _FAR and not cost["left_out"]):
            differences.append(f"{noun} {spelt(stated)} against {spelt(counted)}")
    note = f"note: `cost_estimate` is far from the count: {', '.join(differences)}"
    return [note] if differences else []


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The variants of sweeps, by function and variables."""
    found: dict[str, list[Row]] = {}
    for row in rows:
        if row.variables:
            title = f"{row.entry.partition('(')[0]} over {', '.join(row.variables)}"
            title += ", with a reference" * bool(row.comparison)
            found.setdefault(title, []).append(row)
    return found


def row_cells(row: Row) -> list[tuple[str, Cell]]:
    """Each with the heading of its column."""
    variables = [
        (name, Cell(text, int(text) if text.lstrip("-").isdecimal() else text))
        for name, text in row.variables.items()
    ]
    rule = (
        f": {row.reason.partition(':')[0]}"
        if row.status in ("fails", "wrong") and row.reason
        else ""
    )
    status = Cell(row.status + rule, STATUSES.index(row.status))
    fixed = {"chip": Cell(row.chip, row.chip), "verdict": status}
    if comparison := row.comparison:
        fixed["reference"] = Cell(comparison.status, comparison.status)
    fixed["memory"] = _memory_cell(row)
    return [*variables, *fixed.items(), *_totals_cells(row.totals).items()]


def _memory_cell(row: Row) -> Cell:
    if (memory := row.memory) is None:
        return Cell("")
    real = "" if memory.compiled is None else f" (compiled: {size_text(memory.compiled)})"
    text = f"{size_text(memory.used)} of {size_text(memory.limit)}{real}"
    return Cell(text, memory.used / memory.limit)


def row_label(row: Row) -> str:
    values = ", ".join(f"{name}={text}" for name, text in row.variables.items())
    return f"{values or row.entry} on {row.chip}"


def row_notes(row: Row) -> list[str]:
    reasons = [row.reason] if row.reason else []
    if row.comparison and row.status != "refused":
        reasons += [f"{row.comparison.status}: {each}" for each in row.comparison.remarks]
    return [*reasons, *(note for launch in row.launches for note in estimate_notes(launch))]


def footnotes(rows: Sequence[Row]) -> list[str]:
    """Each kind of reason or note once, for the first variant that has it."""
    found: dict[tuple[str, str], str] = {}
    for row in rows:
        for note in row_notes(row):
            kind = note.partition(":")[0]
            key = "" if kind == "note" else row.status, kind
            found.setdefault(key, f"{row_label(row)}: {note}")
    return list(found.values())


def caveat(launches: Sequence[Description]) -> str:
    is_partial = any(launch["cost"]["left_out"] for launch in launches)
    return f"{CAVEAT} {PARTIAL}" if is_partial else CAVEAT
