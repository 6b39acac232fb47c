"""Runs a notebook as a temporary script, and maps what is found back to its cells."""

import os
import tempfile
from collections.abc import Sequence

from pallint.errors import PallintError
from pallint.findings import Finding, Place, Related
from pallint.source.document import Documents
from pallint.source.notebook import Notebook
from pallint.trace.options import Progress, TraceOptions, TraceResult
from pallint.trace.session import run_program
from pallint.worker.protocol import Cells


def run_notebook(
    filename: str,
    arguments: Sequence[str],
    options: TraceOptions,
    progress: Progress = None,
) -> TraceResult | None:
    """None if the notebook is damaged, which reading it will report."""
    notebook = Documents().get(filename)
    if not isinstance(notebook, Notebook):
        return None
    text = notebook.source.text
    # Beside the notebook if possible, so that it imports the same modules.
    folder = os.path.dirname(filename)
    beside = folder if os.access(folder, os.W_OK) else None
    descriptor, script = tempfile.mkstemp(".py", "_pallint_", beside)
    cells = Cells(filename, script, notebook.headers)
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
        related = tuple(Related(cells.in_cells(text), moved(at)) for text, at in finding.related)
        message, place = cells.in_cells(finding.message), moved(finding.place)
        return notebook.localize(finding._replace(message=message, place=place, related=related))

    return result._replace(
        findings=list(map(mapped, result.findings)),
        warnings=list(map(cells.in_cells, result.warnings)),
    )
