"""The real server, driven over standard input and output by a real client."""

import asyncio
import contextlib

import pytest
from lsprotocol import types
from pytest_lsp import ClientServerConfig

from tests.cli.test_run import MODULE
from tests.command_line import BAD, BAD_LINE, COMMAND, GOOD, HEADER, Folder, clean_environment
from tests.lint.test_importers import KERNEL, PRINTING, launching

pytestmark = pytest.mark.asyncio
EMOJI = f"{HEADER}\f\ns = '😀'; {BAD_LINE}\n"
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}


class Editor:
    def __init__(self, client, path, encoding):
        self.client, self.uri, self.encoding = client, path.as_uri(), encoding
        self.document = types.TextDocumentIdentifier(self.uri)
        self.text, self.version = "", 0

    async def type(self, text, changes=None):
        """Open the file or change it, and give the diagnostics that follow."""
        self.text, self.version = text, self.version + 1
        if self.version == 1:
            item = types.TextDocumentItem(self.uri, "python", 1, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        else:
            document = types.VersionedTextDocumentIdentifier(self.version, self.uri)
            changes = changes or [types.TextDocumentContentChangeWholeDocument(text)]
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(document, changes)
            )
        return await self.next_diagnostics()

    async def next_diagnostics(self):
        published = self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        return list((await asyncio.wait_for(published, 60)).diagnostics)

    async def actions(self, where, only=None):
        params = types.CodeActionParams(self.document, where, types.CodeActionContext([], only))
        return await self.client.text_document_code_action_async(params)

    def after(self, action):
        """The text with an action's edits, counted as an editor counts."""
        (codec, unit), lines = CODECS[self.encoding], self.text.split("\n")

        def offset(position):
            before = lines[position.line].encode(codec)[: position.character * unit].decode(codec)
            return sum(len(line) + 1 for line in lines[: position.line]) + len(before)

        text = self.text
        for edit in reversed(action.edit.changes[self.uri]):
            text = text[: offset(edit.range.start)] + edit.new_text + text[offset(edit.range.end) :]
        return text


@contextlib.asynccontextmanager
async def editing(path, encoding="utf-16"):
    client = await ClientServerConfig([*COMMAND, "server"], server_env=clean_environment()).start()
    general = types.GeneralClientCapabilities(position_encodings=[encoding])
    watching = types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
    workspace = types.WorkspaceClientCapabilities(did_change_watched_files=watching)
    capabilities = types.ClientCapabilities(general=general, workspace=workspace)
    client.registrations = []

    @client.feature(types.CLIENT_REGISTER_CAPABILITY)
    def register(params):
        client.registrations += params.registrations

    try:
        await client.initialize_session(
            types.InitializeParams(capabilities, root_uri=path.parent.as_uri())
        )
        yield Editor(client, path, encoding)
    finally:
        await client.shutdown_session()
        await client.stop()


@pytest.mark.parametrize(("encoding", "column"), [("utf-16", 51), ("utf-8", 53)])
async def test_open_edit_diagnose_fix_and_be_clean(tmp_path, encoding, column):
    async with editing(tmp_path / "un saved.py", encoding) as editor:
        assert await editor.type(GOOD) == []
        [diagnostic] = await editor.type(EMOJI)
        assert (diagnostic.code, diagnostic.range.start) == ("PAL101", types.Position(2, column))

        hover = types.HoverParams(editor.document, diagnostic.range.start)
        assert "## Remedy" in (await editor.client.text_document_hover_async(hover)).contents.value

        fix, ignore, fix_all = map(editor.after, await editor.actions(diagnostic.range))
        assert fix == fix_all == EMOJI.replace("/", "//")
        assert ignore == EMOJI.rstrip() + "  # pallint: ignore[index-map-non-integer]\n"
        assert await editor.type(ignore) == await editor.type(ignore) == []

        assert await editor.type(EMOJI) == [diagnostic]
        typed = types.TextDocumentContentChangePartial(diagnostic.range, "i // 2")
        assert await editor.type(fix, [typed]) == []


async def test_half_typed_code_and_bad_settings_do_not_stop_it(tmp_path):
    folder = Folder(tmp_path)
    async with editing(tmp_path / "k.py") as editor:
        for text in (BAD + "def f(", BAD + "'''", BAD + "\0", BAD + "[" * 5000):
            assert len(await editor.type(text)) == 1

        folder.write("pyproject.toml", "[tool.pallint]\nselct = []\n")
        assert await editor.type(BAD) == await editor.type(BAD + "\n") == []
        assert ["selct" in shown.message for shown in editor.client.messages] == [True]

        folder.write("pyproject.toml", "[tool.pallint]\n")
        editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.document))
        assert len(await editor.next_diagnostics()) == 1

        assert len(await editor.type(f"{BAD}\n{BAD_LINE}")) == 2
        top = types.Range(types.Position(0, 0), types.Position(0, 0))
        [fix_all] = await editor.actions(top, only=["source.fixAll"])
        assert editor.after(fix_all) == editor.text.replace("/", "//")

        editor.client.text_document_did_close(types.DidCloseTextDocumentParams(editor.document))
        assert await editor.next_diagnostics() == []


async def test_tracing_waits_for_its_command_and_does_not_block_typing(tmp_path):
    wait_for_go = "import os, time\nwhile not os.path.exists(__file__ + '.go'): time.sleep(0.05)\n"
    text = f"{MODULE}{wait_for_go}launch(jnp.ones((16, 128)))\n"
    folder = Folder(tmp_path, {"k.py": text})
    async with editing(tmp_path / "k.py") as editor:
        assert await editor.type(text) == []
        command = types.ExecuteCommandParams("pallint.run", [editor.uri])
        await editor.client.workspace_execute_command_async(command)
        assert len(await editor.type(text + "(")) == 1
        assert await editor.type(text) == []

        folder.write("k.py.go", "")
        [traced] = await editor.next_diagnostics()
        assert (traced.code, traced.range.start.line) == ("PAL101", 8)
        assert traced.related_information
        assert await editor.type("\n" + text) == []


async def test_a_kernel_is_checked_with_the_launch_in_a_watched_file(tmp_path):
    folder = Folder(
        tmp_path, {"kernels.py": KERNEL, "ops.py": launching("from kernels import add")}
    )
    async with editing(tmp_path / "kernels.py") as editor:
        assert await editor.type(KERNEL) == []
        [diagnostic] = await editor.type(PRINTING)
        assert diagnostic.range.start.line == 4

        [registration] = editor.client.registrations
        assert {"globPattern": "**/*.py"} in registration.register_options["watchers"]
        event = types.FileEvent(folder.write("ops.py", "").as_uri(), types.FileChangeType.Changed)
        editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
        assert await editor.next_diagnostics() == []
