"""How a fix writes a library's name at some place, and the import that this may take."""

from collections.abc import Iterator, Sequence

import libcst as cst

from pallint.catalog.history import history
from pallint.catalog.pallas import MODULES, PALLAS, SHORT_PALLAS, is_within, long_path, short_name
from pallint.findings import Edit, Position, Span
from pallint.names.bindings import STAR, Binding, Scopes, ancestors, enclosing, scopes_of
from pallint.source.site import Site
from pallint.source.walk import dotted_name

# The names that a new import gives each module, in order of preference.
_ALIASES = {
    **{module.path: (short, module.second_name) for short, module in MODULES.items()},
    "jax.numpy": ("jnp", "jax_numpy"),
    "jax.lax": ("lax", "jax_lax"),
    "numpy": ("np", "numpy"),
}
_LOADED_WITH_JAX = ("jax.numpy", "jax.lax")


def spell(site: Site, qualified: str) -> tuple[str, tuple[Edit, ...]] | None:
    """The text for a name such as `jax.numpy.int32` at `site`, and the edit that imports it.

    None if no import in scope reaches the name and none can be added safely.
    """
    qualified = long_path(qualified)
    scopes = scopes_of(site.chunk.tree)
    imports = [found for found in scopes.visible_imports(site) if _has_run(found.site, site)]
    if _lacks_short_path(qualified):
        imports = [
            found for found in imports if not written_path(found.site).startswith(SHORT_PALLAS)
        ]
    known = [module for module in _ALIASES if is_within(qualified, module)]
    module = max(known, key=len, default=qualified.rpartition(".")[0] or qualified)
    spellings = [
        text
        for found in imports
        if (text := _through(found, module, qualified)) and _is_unambiguous(scopes, site, found)
    ]
    if spellings:
        return min(spellings, key=lambda text: (text.count("."), len(text))), ()
    aliases = _ALIASES.get(module, (module.rpartition(".")[2],))
    alias = next((name for name in aliases if is_free(scopes, site, name)), None)
    edit = alias and _new_import(imports, module, alias, site)
    return (f"{alias}{qualified.removeprefix(module)}", (edit,)) if edit else None


def _through(binding: Binding, module: str, qualified: str) -> str | None:
    """`qualified`, written with the name that an import binds."""
    bound, alias = binding.imported, binding.site.node
    if not bound or type(alias) is not cst.ImportAlias or not is_within(qualified, bound):
        return None
    if is_within(bound, module) or (bound == "jax" and module in _LOADED_WITH_JAX):
        return binding.name + qualified.removeprefix(bound)
    # A submodule is an attribute of its package only once something has imported it.
    written = written_path(binding.site)
    if alias.asname or not is_within(long_path(written), module):
        return None
    return _in_style_of(written, qualified)


def _lacks_short_path(qualified: str) -> bool:
    name = short_name(qualified)
    change = name and history().names.get(".".join(name.split(".")[:2]))
    return bool(change and change.experimental_only)


def written_path(site: Site) -> str:
    """The whole path that an import names, as the file spells it."""
    alias = site.node
    statement = site.chunk.parent(alias)
    path = dotted_name(alias.name) if isinstance(alias, cst.ImportAlias) else STAR
    if isinstance(statement, cst.ImportFrom) and statement.module:
        return f"{dotted_name(statement.module)}.{path}"
    return path or ""


def _in_style_of(written: str, qualified: str) -> str:
    if is_within(written, SHORT_PALLAS) and not is_within(qualified, f"{PALLAS}.triton"):
        return qualified.replace(PALLAS, SHORT_PALLAS)
    return qualified


def _is_unambiguous(scopes: Scopes, site: Site, binding: Binding) -> bool:
    bindings = scopes.lookup(site, binding.name)
    return {other.imported for other in bindings if not other.is_placeholder} == {binding.imported}


def is_free(scopes: Scopes, site: Site, name: str) -> bool:
    """Whether a new import may take `name` without changing what it means at `site`."""
    if scopes.lookup(site, name):
        return False
    may_be_imported = scopes.global_bindings(STAR)
    return not (may_be_imported and any(name in chunk.words for chunk in scopes.tree.chunks))


def _has_run(imported: Site, site: Site) -> bool:
    """Whether an import is made before the code at `site` runs."""
    around = {parent for _, parent in ancestors(site)}
    for child, parent in ancestors(imported):
        if child in around:
            break
        is_tried = type(parent) is cst.Try and child is not parent.finalbody
        if isinstance(parent, cst.BaseCompoundStatement) and not is_tried:
            return False
    function = enclosing(site, cst.FunctionDef)
    if function and not enclosing(imported, cst.FunctionDef):
        return True
    return imported.span.end <= site.span.start


def _new_import(imports: Sequence[Binding], module: str, alias: str, site: Site) -> Edit | None:
    """Adds a line after the first run of related imports, which is the same for every site."""
    for package in (_family(module), module.partition(".")[0], ""):
        related = [
            found
            for found in imports
            if found.imported and (not package or is_within(found.imported, package))
        ]
        lines = [enclosing(found.site, cst.SimpleStatementLine) for found in related]
        if run := list(_first_run([line for line in lines if line])):
            last = run[-1]
            row = last.span.end.row
            if last.span.start.row <= site.span.start.row <= row:
                return None
            end = Position(row, len(last.source.line(row)) + 1)
            text = _import_text(related, module, alias)
            return Edit(Span(end, end), f"{last.source.newline}{last.indent}{text}")
    return None


def _family(module: str) -> str:
    return PALLAS if is_within(module, PALLAS) else module


def _first_run(lines: Sequence[Site]) -> Iterator[Site]:
    """The first of these import lines, and those of them that follow it in the same block."""
    block = lines[0].parent if lines else None
    if block is None or not isinstance(block.node, cst.Module | cst.IndentedBlock):
        return
    wanted = {line.node for line in lines}
    body = list(block.node.body)
    for line in body[[id(line) for line in body].index(id(lines[0].node)) :]:
        if line in wanted:
            yield block.at(line)
        elif not only_imports(line):
            return


def only_imports(line: cst.CSTNode) -> bool:
    return isinstance(line, cst.SimpleStatementLine) and all(
        isinstance(statement, cst.Import | cst.ImportFrom) for statement in line.body
    )


def _import_text(related: Sequence[Binding], module: str, alias: str) -> str:
    """`from a import b as c` or `import a.b as c`, as the file writes its own."""
    model = next((found for found in related if found.imported in _ALIASES), None)
    statement = model and model.site.chunk.parent(model.site.node)
    if model:
        module = _in_style_of(written_path(model.site), module)
    package, _, last = module.rpartition(".")
    if package and (
        last == alias
        or (_family(long_path(module)) == PALLAS and type(statement) is not cst.Import)
    ):
        return f"from {package} import {last}" + ("" if last == alias else f" as {alias}")
    return f"import {module}" + ("" if module == alias else f" as {alias}")
