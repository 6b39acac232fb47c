"""Runs a notebook as a temporary script, and maps what is found back to its cells."""

import os
import re
import tempfile
from collections.abc import Sequence

from pallint.errors import PallintError
from pallint.findings import FILE_START, Finding, Place
from pallint.source.loading import Documents
from pallint.source.notebook import Notebook
from pallint.trace.options import Progress, TraceOptions, TraceResult
from pallint.trace.session import run_program
from pallint.worker.protocol import NotebookScript

_STATE_MAGIC = re.compile(r"(\s*)%?(env|set_env|cd) +(.+)")


def run_notebook(
    filename: str,
    arguments: Sequence[str],
    options: TraceOptions,
    progress: Progress = None,
) -> TraceResult | None:
    """Returns the result of running it, or None if it is damaged, which reading reports."""
    notebook = Documents().get(filename)
    if not isinstance(notebook, Notebook):
        return None
    text = _script_of(notebook)
    # Beside the notebook if possible, so that it imports the same modules.
    folder = os.path.dirname(filename)
    beside = folder if os.access(folder, os.W_OK) else None
    descriptor, script = tempfile.mkstemp(".py", "_pallint_", beside)
    cells = NotebookScript(filename, script, notebook.headers)
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode(errors="replace"))
        result = run_program([script, *arguments], options, progress, cells)
    except PallintError as error:
        raise PallintError(cells.in_cells(str(error))) from None
    finally:
        os.remove(script)

    def moved(place: Place) -> Place:
        is_script = os.path.basename(place.filename) == os.path.basename(script)
        return place._replace(filename=filename) if is_script else place

    def mapped(finding: Finding) -> Finding:
        message, notes = cells.in_cells(finding.message), tuple(map(cells.in_cells, finding.notes))
        return notebook.localize(finding._replace(message=message, notes=notes).moved(moved))

    return result._replace(
        findings=list(map(mapped, result.findings)),
        warnings=list(map(cells.in_cells, result.warnings)),
        in_full=frozenset(moved(Place(name, FILE_START)).filename for name in result.in_full),
    )


def _script_of(notebook: Notebook) -> str:
    """Returns its Python, with a call in place of each magic that later cells depend on."""
    source = notebook.source
    lines = [source.line(row) for row in range(1, len(source.line_starts) + 1)]
    for header, number in notebook.headers:
        cell = notebook.cells[number]
        for row in range(1, len(cell.line_starts) + 1):
            magic = _STATE_MAGIC.match(cell.line(row))
            if magic and lines[header + row - 1].strip() in ("#", "pass"):
                indent, name, line = magic.groups()
                call = f"get_ipython().run_line_magic({name!r}, {line.strip()!r})"
                lines[header + row - 1] = indent + call
    return "\n".join(lines)
