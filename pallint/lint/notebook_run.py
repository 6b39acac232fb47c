"""Runs a notebook as a temporary script, and maps what is found back to its cells."""

import os
import tempfile
from collections.abc import Sequence

from pallint.findings import Finding, Place, Related
from pallint.source.document import Documents
from pallint.source.notebook import CELL_HEADER
from pallint.trace.options import Progress, TraceOptions, TraceResult
from pallint.trace.session import run_program


def run_notebook(
    filename: str,
    arguments: Sequence[str],
    options: TraceOptions,
    progress: Progress = None,
) -> TraceResult | None:
    """None if the notebook is damaged, which reading it will report."""
    notebook = Documents().get(filename)
    if notebook is None:
        return None
    text = notebook.source.text
    if "display(" in text:  # IPython's one common builtin
        text = text.replace(CELL_HEADER, "display = print\n", 1)
    # Beside the notebook if possible, so that it imports the same modules.
    folder = os.path.dirname(filename)
    beside = folder if os.access(folder, os.W_OK) else None
    descriptor, script = tempfile.mkstemp(".py", "_pallint_", beside)
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode(errors="replace"))
        result = run_program([script, *arguments], options, progress)
    finally:
        os.remove(script)

    def renamed(text: str) -> str:
        return text.replace(os.path.basename(script), os.path.basename(filename))

    def moved(place: Place) -> Place:
        is_script = os.path.basename(place.filename) == os.path.basename(script)
        return place._replace(filename=filename) if is_script else place

    def mapped(finding: Finding) -> Finding:
        related = tuple(Related(message, moved(place)) for message, place in finding.related)
        message, place = renamed(finding.message), moved(finding.place)
        return notebook.localize(finding._replace(message=message, place=place, related=related))

    return result._replace(
        findings=list(map(mapped, result.findings)), warnings=list(map(renamed, result.warnings))
    )
