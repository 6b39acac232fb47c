"""Migrations of import statements that name something old."""

import re

import libcst as cst

from pallint.catalog.history import Change, is_available
from pallint.catalog.pallas import qualified_name
from pallint.checks.helpers.upgrade.editing import Draft, NoFixError
from pallint.findings import Position, Span
from pallint.names.api_uses import Use
from pallint.names.bindings import Binding, enclosing, import_bindings, scopes_of
from pallint.names.imports import is_free, only_imports, written_path
from pallint.source.site import Site
from pallint.source.walk import dotted_name


def references_to(alias: Site) -> list[Site] | None:
    """Every use of an imported name. None if it is also rebound, or exported in a string."""
    binding, scopes = _binding(alias), scopes_of(alias.chunk.tree)
    is_quoted = re.search(rf"""["']{re.escape(binding.name)}["'.\[]""", alias.source.text)
    if is_quoted or scopes.lookup(alias, binding.name) != [binding]:
        return None
    references = list(scopes.references(binding))
    is_reexport = (
        not references
        and not enclosing(alias, cst.FunctionDef)
        and (alias.source.filename.endswith("__init__.py") or " as " in alias.text)
    )
    return None if is_reexport else references


def rename_import(draft: Draft, use: Use, change: Change) -> str:
    old, new = qualified_name(change.old), qualified_name(change.new or "")
    alias, statement = draft.site.node, draft.site.chunk.parent(draft.site.node)
    if not is_available(change.new or "", draft.version):
        raise NoFixError
    if change.new_type:
        references = references_to(draft.site)
        draft.changed += references or ()
        draft.is_guess |= not references
    if isinstance(statement, cst.ImportFrom) and statement.module and use.name != change.old:
        draft.replace(statement.module, (dotted_name(statement.module) or "").replace(old, new))
    elif isinstance(alias, cst.ImportAlias) and isinstance(statement, cst.Import):
        draft.replace(alias.name, written_path(draft.site).replace(old, new))
    elif isinstance(alias, cst.ImportAlias):
        _import_from(draft, alias, old, new)
    return f"Import `{new}`"


def drop_import(draft: Draft, successor: str | None = None) -> None:
    """Removes the imported name at the draft's site. `successor` is a statement to add."""
    statement = draft.site.parent
    assert statement and isinstance(statement.node, cst.ImportFrom)
    line = enclosing(statement, cst.SimpleStatementLine)
    if line is None or not isinstance(line.node, cst.SimpleStatementLine) or line.node.body[1:]:
        raise NoFixError
    source, span = statement.source, statement.span
    end = Position(span.end.row, len(source.line(span.end.row)) + 1)
    # Imports that the fix adds after this line join its one edit, as do all changes to the
    # statement: two fixes must not each remove one of its last two names.
    added = [edit for edit in dict.fromkeys(draft.edits) if edit.span == Span(end, end)]
    draft.edits = [edit for edit in draft.edits if edit not in added]
    comment = source.slice(Span(span.end, end))
    lines = [rest + comment] if (rest := _without(statement, draft.site)) else []
    lines += [successor + ("" if rest else comment)] if successor else []
    lines += [edit.content.strip() for edit in added]
    if not lines and _is_alone(line):
        lines = ["pass"]
    after = source.position(source.offset(Position(end.row + 1, 1)))
    text = "".join(f"{line.indent}{text}{source.newline}" for text in lines)
    draft.replace_span(Span(Position(span.start.row, 1), after), text)


def _import_from(draft: Draft, alias: cst.ImportAlias, old: str, new: str) -> None:
    module, _, name = new.rpartition(".")
    bound, scopes = _binding(draft.site).name, scopes_of(draft.site.chunk.tree)
    # Other modules may use the old name through this one.
    is_notebook = draft.site.source.filename.endswith(".ipynb")
    is_private = is_notebook or enclosing(draft.site, cst.FunctionDef)
    references = references_to(draft.site) if is_private and not alias.asname else None
    if references and all(is_free(scopes, site, name) for site in (draft.site, *references)):
        for reference in references:
            draft.replace_span(reference.span, name)
        bound = name
    text = name if bound == name else f"{name} as {bound}"
    if module == old.rpartition(".")[0]:
        draft.replace_span(Span(draft.site.span.start, _end(draft.site, alias)), text)
    else:
        drop_import(draft, f"from {module} import {text}")


def _binding(alias: Site) -> Binding:
    statement = alias.parent
    assert statement is not None
    return next(binding for binding in import_bindings(statement) if binding.site == alias)


def _without(statement: Site, alias: Site) -> str | None:
    """The text of an import statement without one name. None if that was its only one."""
    assert isinstance(statement.node, cst.ImportFrom)
    assert not isinstance(statement.node.names, cst.ImportStar)
    names = statement.node.names
    if len(names) == 1:
        return None
    index = [name is alias.node for name in names].index(True)
    if index + 1 < len(names):
        gap = Span(alias.span.start, alias.at(names[index + 1]).span.start)
    else:
        gap = Span(_end(alias, names[index - 1]), _end(alias, names[index]))
    source, whole = statement.source, statement.span
    return source.slice(Span(whole.start, gap.start)) + source.slice(Span(gap.end, whole.end))


def _end(site: Site, alias: cst.ImportAlias) -> Position:
    return site.at(alias.asname.name if alias.asname else alias.name).span.end


def _is_alone(line: Site) -> bool:
    """Whether the block would be empty without its imports, which other fixes may remove."""
    block = line.chunk.parent(line.node)
    return isinstance(block, cst.IndentedBlock) and all(map(only_imports, block.body))
