"""A Jupyter notebook as one module, so that names flow from cell to cell."""

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

from pallint.findings import FILE_START, Edit, Finding, Fix, Place, Position, Span
from pallint.source.document import Cell, Document
from pallint.source.limits import MAX_SOURCE_BYTES, require_size
from pallint.source.magics import blank_magics
from pallint.source.notebook_json import replace_sources
from pallint.source.text import Source, SourceError

CELL_HEADER = "# %%\n"
_STARTS_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*+[ \t]++[^\s#]")
_FUTURE_IMPORT = re.compile(r"^from\s+__future__\s+import\s*(?:\([^)]*\)|[^\r\n]*)", re.M)
_WHOLE_IMPORT = re.compile(r"\s*(?:(?:import|from) [^\r\n]+[\r\n]*)+")


class Notebook(Document):
    def __init__(self, filename: str, data: bytes) -> None:
        self._encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            self._json = data.decode(self._encoding)
            texts = _code_cells(json.loads(self._json))
        except (ValueError, RecursionError) as error:
            is_deep = isinstance(error, RecursionError)  # which each Python words differently
            cause = "it nests beyond the recursion limit" if is_deep else error
            raise SourceError(f"this is not a valid notebook: {cause}") from None
        require_size(sum(map(len, texts.values())), MAX_SOURCE_BYTES)
        self.cells = {number: Source(filename, text) for number, text in texts.items()}
        self.python_cells = {n: Source(filename, blank_magics(text)) for n, text in texts.items()}
        self._numbers, self._header_rows = list(texts), []
        pieces, row = [], 1
        for cell in self.python_cells.values():
            self._header_rows.append(row)
            # IPython takes a cell that is indented as a whole.
            pieces.append("if True:\n" if _STARTS_INDENTED.match(cell.text) else CELL_HEADER)
            pieces.append(cell.text + ("\r\n" if cell.text.endswith("\r") else "\n"))
            row += len(cell.line_starts) + 1
        self.source = Source(filename, "".join(pieces))

    def commands(self) -> Iterator[str]:
        for number, cell in self.cells.items():
            python, rows = self.python_cells[number], range(1, len(cell.line_starts) + 1)
            lines = [cell.line(row) for row in rows if cell.line(row) != python.line(row)]
            yield from "\n".join(lines).replace("\\\n", " ").split("\n")

    @property
    def headers(self) -> tuple[tuple[int, int], ...]:
        """For each cell: the module's row above it, and its number."""
        return tuple(zip(self._header_rows, self._numbers, strict=True))

    def rewritten(self, texts: Mapping[Cell, str]) -> bytes:
        sources = {number: text for number, text in texts.items() if number}
        return replace_sources(self._json, sources).encode(self._encoding, "backslashreplace")

    def localize(self, finding: Finding) -> Finding:
        finding = finding.moved(self._in_cell)
        if finding.fix and finding.place.cell:
            return finding._replace(fix=self._fix_in_cell(finding.fix, finding.place.cell))
        return finding

    def _in_cell(self, place: Place) -> Place:
        if place.filename != self.source.filename or not self._numbers:
            return place
        index = bisect_right(self._header_rows, place.span.start.row) - 1
        cell = self.cells[self._numbers[index]]
        last = cell.position(len(cell.text))
        start, end = (
            min(max(Position(row - self._header_rows[index], column), FILE_START.start), last)
            for row, column in place.span
        )
        return Place(place.filename, Span(start, end), self._numbers[index])

    def _fix_in_cell(self, fix: Fix, number: int) -> Fix | None:
        """Returns the fix within its own cell, with any import that it needs at the top."""
        edits = []
        for span, content in fix.edits:
            place = self._in_cell(self.source.place(span))
            if place.cell == number and self._is_plain(place, span):
                edits.append(Edit(place.span, content))
            elif span.start == span.end and _WHOLE_IMPORT.fullmatch(content):
                top = self._first_statement(number)
                edits.insert(0, Edit(Span(top, top), content.strip() + "\n"))
            else:
                return None
        return fix._replace(edits=tuple(edits))

    def _is_plain(self, place: Place, span: Span) -> bool:
        """Whether the text under an edit is what the checks saw, and no blanked magic."""
        if span.start.row in self._header_rows:
            return False
        written = self.cells[place.cell].slice(place.span)
        return written.rstrip("\r\n") == self.source.slice(span).rstrip("\r\n")

    def _first_statement(self, number: int) -> Position:
        """Returns where code starts, below cell magics, `#@title` and `from __future__`."""
        cell = self.python_cells[number]
        ends = [cell.position(future.end()).row for future in _FUTURE_IMPORT.finditer(cell.text)]
        rows = range(max(ends, default=0) + 1, len(cell.line_starts) + 1)
        is_code = (row for row in rows if cell.line(row).strip()[:1] not in ("", "#"))
        return Position(next(is_code, 1), 1)


def _code_cells(notebook: Any) -> dict[int, str]:
    """The Python cells by their number among all cells. Raises ValueError."""
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise ValueError("it has no list of `cells`, as format 4 requires")
    if _language(notebook.get("metadata")) != "python":
        return {}
    texts = {}
    for number, cell in enumerate(notebook["cells"], 1):
        match cell:
            case {"cell_type": "code", "source": str() | list() as lines} if all(
                isinstance(line, str) for line in lines
            ):
                if _language(cell.get("metadata")) == "python":
                    texts[number] = "".join(lines)
            case {"cell_type": str(kind)} if kind != "code":
                pass
            case _:
                raise ValueError(f"cell {number} needs a `cell_type` and a `source` of text")
    return texts


def _language(metadata: Any) -> str:
    match metadata:
        case (
            {"kernelspec": {"language": str(name)}}
            | {"language_info": {"name": str(name)}}
            | {"vscode": {"languageId": str(name)}}
        ) if name and "python" not in name.lower():
            return name
    return "python"
