"""Findings in the protocol's terms. Its columns count units of the agreed encoding, from 0."""

import difflib
from collections.abc import Callable, Iterable

from lsprotocol import types

from pallint.findings import Edit, Finding, Place, Position, Span
from pallint.report.details import detail_lines
from pallint.source.text import LINE_END, Source

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_TAGS = {
    "deprecated-api": [types.DiagnosticTag.Deprecated],
    "unused-suppression": [types.DiagnosticTag.Unnecessary],
}
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Converter:
    def __init__(
        self, encoding: str, source_of: Callable[[str], Source], uri_of: Callable[[str], str]
    ) -> None:
        self._codec, self._unit = _CODECS[encoding]
        self._source_of, self._uri_of = source_of, uri_of

    def _position(self, source: Source, position: Position) -> types.Position:
        row, column = min(position, source.position(len(source.text)))
        before = source.line(row)[: column - 1].encode(self._codec, "surrogatepass")
        return types.Position(row - 1, len(before) // self._unit)

    def _offset(self, source: Source, position: types.Position) -> int:
        line = source.line(position.line + 1).encode(self._codec, "replace")
        before = line[: position.character * self._unit].decode(self._codec, "ignore")
        return source.offset(Position(position.line + 1, len(before) + 1))

    def changed(self, source: Source, change: types.TextDocumentContentChangeEvent) -> Source:
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return Source(source.filename, change.text)
        start, end = (self._offset(source, at) for at in (change.range.start, change.range.end))
        return Source(source.filename, source.text[:start] + change.text + source.text[end:])

    def range(self, place: Place) -> types.Range:
        source = self._source_of(place.filename)
        return types.Range(*(self._position(source, position) for position in place.span))

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(self._uri_of(place.filename), self.range(place)), message
            )
            for message, place in finding.briefly().related
        ]
        help = [f"help: {finding.help}"] if finding.help else []
        return types.Diagnostic(
            self.range(finding.place),
            "\n".join([finding.message, *detail_lines(finding), *help]),
            severity=_SEVERITIES[finding.severity],
            code=finding.code,
            source="pallint",
            tags=_TAGS.get(finding.name),
            related_information=related or None,
            data={"name": finding.name, "evidence": finding.evidence},
        )

    def workspace_edit(self, filename: str, edits: Iterable[Edit]) -> types.WorkspaceEdit:
        newline = self._source_of(filename).newline
        changes = [
            types.TextEdit(self.range(Place(filename, span)), LINE_END.sub(newline, content))
            for span, content in edits
        ]
        return types.WorkspaceEdit(changes={self._uri_of(filename): changes})


def line_edits(old: Source, new: Source) -> list[Edit]:
    """Edits of whole lines from one text to the other, so that the cursor and marks stay put."""
    before, after = (
        [
            each.text[a:b]
            for a, b in zip(each.line_starts, [*each.line_starts[1:], None], strict=True)
        ]
        for each in (old, new)
    )
    opcodes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    return [
        Edit(Span(Position(start + 1, 1), Position(end + 1, 1)), "".join(after[first:last]))
        for tag, start, end, first, last in opcodes
        if tag != "equal"
    ]
