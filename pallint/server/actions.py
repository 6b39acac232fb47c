"""Code actions: quick fixes, suppressions, fix-all and the commands that trace."""

import asyncio
from collections.abc import Iterator, Sequence

from lsprotocol import types

from pallint.findings import Edit, Finding
from pallint.fix.ignores import can_ignore, ignore_edit
from pallint.lint.comments import Layout
from pallint.server.convert import line_edits
from pallint.server.state import Server

FIX_ALL = "source.fixAll.pallint"
SOURCE = "source.pallint"
KINDS = [types.CodeActionKind.QuickFix.value, FIX_ALL, SOURCE]
TRACE_COMMANDS = {
    "pallint.trace": "Trace this file's launches (imports it)",
    "pallint.run": "Run this file as a script and check its launches",
}


async def code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    filename = server.filename_of(params.text_document.uri)
    await server.refresh(filename)
    only = [getattr(kind, "value", kind) for kind in params.context.only or ()]

    def is_wanted(kind: str) -> bool:
        return not only or any(f"{kind}.".startswith(f"{prefix}.") for prefix in only)

    findings = server.findings_in(filename)
    first, last = params.range.start.line + 1, params.range.end.line + 1
    here = [f for f in findings if f.place.span.start.row <= last and first <= f.place.span.end.row]
    actions = list(_quick_fixes(server, filename, here)) if is_wanted("quickfix") else []
    # Editors ask at every move of the cursor, and fix-all costs a few checks.
    fixes = (finding.fix for finding in (findings if only else here))
    if is_wanted(FIX_ALL) and any(fix and fix.applicability == "safe" for fix in fixes):
        actions += await _fix_all(server, filename)
    if only and is_wanted(SOURCE):
        for name, title in TRACE_COMMANDS.items():
            command = types.Command(title, name, arguments=[params.text_document.uri])
            actions.append(types.CodeAction(f"pallint: {title}", SOURCE, command=command))
    return actions


def _quick_fixes(
    server: Server, filename: str, findings: Sequence[Finding]
) -> Iterator[types.CodeAction]:
    converter = server.converter()

    def action(
        title: str, finding: Finding, edits: Sequence[Edit], is_preferred: bool = False
    ) -> types.CodeAction:
        return types.CodeAction(
            f"pallint: {title}",
            types.CodeActionKind.QuickFix,
            diagnostics=[converter.diagnostic(finding)],
            is_preferred=is_preferred,
            edit=converter.workspace_edit(filename, edits),
        )

    for finding in findings:
        if fix := finding.fix:
            is_safe = fix.applicability == "safe"
            yield action(
                fix.message + ("" if is_safe else " (unsafe)"), finding, fix.edits, is_safe
            )
    ignorable = {(f.name, f.place.span.start.row): f for f in findings if can_ignore(f)}
    if ignorable:
        source = server.source_of(filename)
        layout = Layout(source)
        for (name, row), finding in ignorable.items():
            edit = ignore_edit(source, layout, row, [name])
            yield action(f"Ignore {name} on this line", finding, [edit])


async def _fix_all(server: Server, filename: str) -> list[types.CodeAction]:
    source = server.source_of(filename)
    edits = line_edits(source, await asyncio.to_thread(server.analyzer.fix_all, source))
    if not edits or server.source_of(filename).text != source.text:
        return []
    edit = server.converter().workspace_edit(filename, edits)
    return [types.CodeAction("pallint: Fix all that is safe to fix", FIX_ALL, edit=edit)]
