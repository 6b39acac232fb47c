"""The requests and notifications that the server answers."""

import asyncio
import os
import sys
import threading

from lsprotocol import types

from pallint.catalog.rules import rule
from pallint.errors import PallintError
from pallint.findings import Place
from pallint.lint.suppressions import find_suppressions
from pallint.project.project import WATCHED_FILES
from pallint.project.selection import rules_matching
from pallint.project.settings import parse_layer
from pallint.report.pages import rule_page
from pallint.server.actions import KINDS, code_actions
from pallint.server.state import TRACED, Server
from pallint.source.document import Document
from pallint.source.loading import Documents

server = Server()
_tracing = threading.Lock()


@server.feature(types.INITIALIZE)
def initialize(params: types.InitializeParams) -> None:
    try:
        layer = parse_layer(params.initialization_options or {})
        server.analyzer.choices = server.analyzer.choices._replace(layer=layer)
    except PallintError as error:
        server.tell(f"initialization options: {error}", types.MessageType.Error)


@server.feature(types.INITIALIZED)
def initialized(_params: types.InitializedParams) -> None:
    """Asks to hear of changes on disk: to the files that import an open one, for instance."""
    workspace = server.client_capabilities.workspace
    watching = workspace.did_change_watched_files if workspace else None
    if watching and watching.dynamic_registration:
        watchers = [types.FileSystemWatcher(f"**/{pattern}") for pattern in WATCHED_FILES]
        options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
        method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
        registration = types.Registration("pallint", method, options)
        server.client_register_capability(types.RegistrationParams([registration]))


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: types.DidOpenTextDocumentParams) -> None:
    document = params.text_document
    if document.uri.endswith(".py") or "python" in document.language_id.lower():
        server.open(document)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def did_change_disk(
    _params: types.DidSaveTextDocumentParams | types.DidChangeWatchedFilesParams,
) -> None:
    """Checks the open files again: any may import the changed one, or take its settings."""
    for filename in server.buffers:
        server.refresh_soon(filename, force=True)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: types.DidCloseTextDocumentParams) -> None:
    server.close(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=KINDS))
async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
    return await code_actions(server, params)


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    """The page of the rule behind a finding, or of a rule that a suppression names."""
    filename = server.filename_of(params.text_document.uri)
    await server.refresh(filename)
    named = [(finding.name, finding.place) for finding in server.findings_in(filename)]
    for suppression in find_suppressions(Document(server.source_of(filename))):
        for text, span in suppression.selectors:
            if len(names := rules_matching(text)) == 1:
                named.append((min(names), Place(filename, span)))
    converter = server.converter()
    for name, place in named:
        where = converter.range(place)
        if where.start <= params.position <= where.end:
            page = types.MarkupContent(types.MarkupKind.Markdown, rule_page(rule(name)))
            return types.Hover(page, where)
    return None


def _trace(as_script: bool, uri: str) -> None:
    """Starts the deeper check and returns; its findings are published when it ends."""
    filename, loop = server.filename_of(uri), asyncio.get_running_loop()
    saved = Documents().cell(filename, None)
    if saved is None or saved.text.splitlines() != server.source_of(filename).text.splitlines():
        server.tell("save the file first: tracing runs what is on disk", types.MessageType.Warning)
        return
    if not _tracing.acquire(blocking=False):
        server.tell("a trace is still running", types.MessageType.Warning)
        return

    def work() -> None:
        try:
            analysis = server.analyzer.trace(filename, as_script)
            loop.call_soon_threadsafe(server.record, TRACED, analysis)
            loop.call_soon_threadsafe(server.tell, analysis.summary)
        except Exception as error:
            loop.call_soon_threadsafe(server.tell, str(error), types.MessageType.Error)
        finally:
            _tracing.release()

    threading.Thread(target=work, daemon=True).start()


@server.command("pallint.trace")
def trace(uri: str) -> None:
    _trace(False, uri)


@server.command("pallint.run")
def run(uri: str) -> None:
    _trace(True, uri)


def serve() -> None:
    server.analyzer.worker.start()
    # Only the protocol may use the real streams, whatever a child process reads or prints.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    try:
        server.start_io(requests, replies)
    finally:
        server.analyzer.worker.stop()
