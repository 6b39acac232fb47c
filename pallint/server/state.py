"""What the server knows of each file, and how it keeps the editor's diagnostics in step."""

import asyncio
import os
from functools import cache, reduce
from typing import NamedTuple, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.uris import from_fs_path, to_fs_path

from pallint import __version__
from pallint.errors import PallintError
from pallint.findings import Finding
from pallint.server.analysis import Analysis, Analyzer
from pallint.server.convert import Converter
from pallint.source.loading import Documents
from pallint.source.text import Source

TRACED = "<traced>"  # the origin of the latest deeper check


class OpenFile(NamedTuple):
    uri: str
    version: int
    source: Source


class _Protocol(LanguageServerProtocol):
    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        """Applies an edit. pygls's own handler would also end a line at a form feed or U+2028."""
        cast(Server, self._server).change(params)


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("pallint", __version__, protocol_cls=_Protocol)
        self.analyzer = Analyzer()
        self.buffers: dict[str, OpenFile] = {}  # the open files, by name
        self._analyses: dict[str, Analysis] = {}  # by the file that was checked
        self._versions_shown: dict[str, int | None] = {}
        self._checking = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_complaint = ""

    def filename_of(self, uri: str) -> str:
        """Returns a buffer's path. One that was never saved is taken to lie in the workspace."""
        if uri.startswith("file:") and (path := to_fs_path(uri)):
            return os.path.abspath(path)
        name = "".join(char if char.isalnum() else "_" for char in uri)
        return os.path.join(self.workspace.root_path or os.getcwd(), name)

    def uri_of(self, filename: str) -> str:
        buffer = self.buffers.get(filename)
        return buffer.uri if buffer else from_fs_path(filename) or filename

    def source_of(self, filename: str) -> Source:
        if buffer := self.buffers.get(filename):
            return buffer.source
        return Documents().cell(filename, None) or Source(filename, "")

    def converter(self) -> Converter:
        agreed = self.workspace.position_encoding or "utf-16"
        return Converter(getattr(agreed, "value", agreed), cache(self.source_of), self.uri_of)

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"pallint: {message}"))

    def refresh_soon(self, filename: str, *, force: bool = False) -> None:
        task = asyncio.create_task(self.refresh(filename, force=force))
        self._tasks.add(task)  # the loop holds only a weak reference
        task.add_done_callback(self._tasks.discard)

    async def refresh(self, filename: str, *, force: bool = False) -> None:
        """Check the latest text. Edits that pile up meanwhile cost one more check in all."""
        async with self._checking:
            if filename not in self.buffers:
                return
            source, known = self.source_of(filename), self._analyses.get(filename)
            if known and known.texts[filename] == source.text and not force:
                if self._versions_shown.get(filename) != self._version_of(filename):
                    self.publish(filename)  # an edit was undone, or changed nothing
                return
            try:
                analysis = await asyncio.to_thread(self.analyzer.read, source)
                self._last_complaint = ""
            except PallintError as error:
                analysis = Analysis((), {filename: source.text})
                if str(error) != self._last_complaint:
                    self._last_complaint = str(error)
                    self.tell(str(error), types.MessageType.Error)
            if filename in self.buffers and self.source_of(filename).text == source.text:
                self.record(filename, analysis)

    def open(self, document: types.TextDocumentItem) -> None:
        filename = self.filename_of(document.uri)
        source = Source(filename, document.text)
        self.buffers[filename] = OpenFile(document.uri, document.version, source)
        self.refresh_soon(filename, force=True)

    def change(self, params: types.DidChangeTextDocumentParams) -> None:
        filename = self.filename_of(params.text_document.uri)
        if buffer := self.buffers.get(filename):
            source = reduce(self.converter().changed, params.content_changes, buffer.source)
            self.buffers[filename] = OpenFile(buffer.uri, params.text_document.version, source)
            self.refresh_soon(filename)

    def close(self, uri: str) -> None:
        filename = self.filename_of(uri)
        self.buffers.pop(filename, None)
        if analysis := self._analyses.pop(filename, None):
            for other in analysis.texts.keys() - {filename}:
                self.publish(other)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def record(self, origin: str, analysis: Analysis) -> None:
        """Replace what is known from `origin`, and publish every file that this touches."""
        earlier = self._analyses.get(origin, analysis)
        self._analyses[origin] = analysis
        for filename in analysis.texts | earlier.texts:
            self.publish(filename)

    def publish(self, filename: str) -> None:
        uri, converter = self.uri_of(filename), self.converter()
        version = self._versions_shown[filename] = self._version_of(filename)
        diagnostics = [converter.diagnostic(finding) for finding in self.findings_in(filename)]
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, diagnostics, version)
        )

    def _version_of(self, filename: str) -> int | None:
        buffer = self.buffers.get(filename)
        return buffer.version if buffer else None

    def findings_in(self, filename: str) -> list[Finding]:
        """Those true of its present text. A traced one replaces the static one on its line."""
        text = self.source_of(filename).text
        found: list[Finding] = []
        for origin in sorted(self._analyses, key=lambda name: (name != TRACED, name != filename)):
            analysis = self._analyses[origin]
            if analysis.texts.get(filename) == text:
                taken = {(each.code, each.place.span.start.row) for each in found}
                found += [
                    each
                    for each in analysis.findings
                    if each.place.filename == filename
                    and (each.code, each.place.span.start.row) not in taken
                ]
        return found
