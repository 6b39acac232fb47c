"""Which statements bind a name, by Python's scope rules. Nothing is evaluated."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from pallint.catalog.pallas import long_path
from pallint.names.variables import target_nodes
from pallint.source.site import Site
from pallint.source.syntax import Chunk, SyntaxTree, once_per_tree
from pallint.source.walk import children, dotted_name

STAR = "*"

_FUNCTIONS = {cst.FunctionDef, cst.Lambda}
_COMPREHENSIONS = {cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp}
_SCOPES = {cst.ClassDef, *_FUNCTIONS, *_COMPREHENSIONS}
_TARGET_FIELDS: dict[type, str] = {
    **dict.fromkeys((cst.AssignTarget, cst.AnnAssign, cst.AugAssign, cst.NamedExpr), "target"),
    **dict.fromkeys((cst.For, cst.CompFor), "target"),
    **dict.fromkeys((cst.AsName, cst.MatchAs, cst.MatchStar, cst.Param, cst.TypeAlias), "name"),
    **dict.fromkeys((cst.FunctionDef, cst.ClassDef), "name"),
}


class Binding(NamedTuple):
    name: str
    site: Site  # for an import, its ImportAlias or ImportStar
    imported: str | None = None  # the dotted name that an import binds; "" if it is relative
    value: cst.BaseExpression | None = None  # of a plain assignment

    @property
    def is_placeholder(self) -> bool:
        """Returns whether it is `pl = None`, as written after an import that may fail."""
        return type(self.value) is cst.Name and self.value.value == "None"


Table = dict[str, list[Binding]]


def ancestors(site: Site) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
    """Each (child, parent) on the way from a node up to the module."""
    child = site.node
    while (parent := site.chunk.parent(child)) is not None:
        yield child, parent
        child = parent


def enclosing(site: Site, *kinds: type) -> Site | None:
    """The nearest ancestor of one of these kinds."""
    return next((site.at(node) for _, node in ancestors(site) if type(node) in kinds), None)


def reads(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Each variable under `node` with the attributes that follow it, outside import statements."""
    stack = [node]
    while stack:
        node = stack.pop()
        if type(node) is cst.Name or (type(node) is cst.Attribute and dotted_name(node)):
            yield node
        elif type(node) is cst.Attribute or type(node) is cst.Arg:
            stack.append(node.value)
        elif type(node) is not cst.Import and type(node) is not cst.ImportFrom:
            stack += reversed(children(node))


class Scopes:
    """The bindings of one module. A chunk is parsed only if it may bind the name asked for."""

    def __init__(self, tree: SyntaxTree) -> None:
        self.tree = tree
        self._tables: dict[tuple[cst.CSTNode, Chunk], Table] = {}
        self._globals: Table = {}

    def lookup(self, site: Site, name: str) -> list[Binding]:
        """Every binding of the variable that `name` means at `site`."""
        for table in self.local_tables(site):
            if name in table:
                return table[name]
        return self.global_bindings(name)

    def global_bindings(self, name: str) -> list[Binding]:
        if name not in self._globals:
            found = self._globals[name] = []
            for chunk in self.tree.chunks:
                if chunk.name == name or (chunk.name is None and name in chunk.text):
                    found += self.table(Site(chunk.module, chunk)).get(name, ())
        return self._globals[name]

    def local_tables(self, site: Site) -> Iterator[Table]:
        """The tables of the scopes that are visible from `site`, the innermost first."""
        is_innermost = True
        for child, parent in ancestors(site):
            if type(parent) not in _SCOPES or child is not getattr(parent, "body", child):
                continue
            if is_innermost or type(parent) is not cst.ClassDef:
                yield self.table(site.at(parent))
            is_innermost = False

    def visible_imports(self, site: Site) -> list[Binding]:
        """The imports of the module and of the scopes around `site`, the outermost first."""
        tables = [
            self.table(Site(chunk.module, chunk))
            for chunk in self.tree.chunks
            if chunk.name is None and "import" in chunk.text
        ]
        tables += reversed(list(self.local_tables(site)))
        every = (binding for table in tables for bindings in table.values() for binding in bindings)
        return [binding for binding in every if binding.imported is not None]

    def references(self, binding: Binding) -> Iterator[Site]:
        """The names that read the variable of `binding`, or bind it again."""
        for chunk in self.tree.chunks:
            if binding.name not in chunk.text or binding.name not in chunk.words:
                continue
            for node in reads(chunk.module):
                while type(node) is cst.Attribute:
                    node = node.value
                if type(node) is cst.Name and node.value == binding.name:
                    site = Site(node, chunk)
                    if site != binding.site and binding in self.lookup(site, binding.name):
                        yield site

    def table(self, scope: Site) -> Table:
        if scope not in self._tables:
            self._tables[scope] = _collect(scope)
        return self._tables[scope]


@once_per_tree
def scopes_of(tree: SyntaxTree) -> Scopes:
    return Scopes(tree)


def is_builtin(site: Site, name: str) -> bool:
    """Whether the expression is the builtin of that name, which the module does not shadow."""
    return dotted_name(site.node) == name and not scopes_of(site.chunk.tree).lookup(site, name)


def import_bindings(statement: Site) -> Iterator[Binding]:
    node = statement.node
    assert isinstance(node, cst.Import | cst.ImportFrom)
    is_relative = isinstance(node, cst.ImportFrom) and bool(node.relative)
    module = dotted_name(node.module) if isinstance(node, cst.ImportFrom) and node.module else None
    if isinstance(node.names, cst.ImportStar):
        imported = "" if is_relative else long_path(module or "")
        yield Binding(STAR, statement.at(node.names), imported)
        return
    for alias in node.names:
        path = dotted_name(alias.name) or ""
        name = (alias.asname and dotted_name(alias.asname.name)) or path.partition(".")[0]
        imported = f"{module}.{path}" if module else path if alias.asname else name
        yield Binding(name, statement.at(alias), "" if is_relative else long_path(imported))


def _collect(scope: Site) -> Table:
    table: Table = {}
    outer: set[str] = set()
    values: dict[cst.CSTNode, cst.BaseExpression | None] = {}
    stack = children(scope.node)[::-1]
    while stack:
        node = stack.pop()
        found: list[Binding] = []
        if type(node) is cst.Import or type(node) is cst.ImportFrom:
            found += import_bindings(scope.at(node))
        elif type(node) is cst.Global or type(node) is cst.Nonlocal:
            outer.update(item.name.value for item in node.names)
        else:
            if type(node) is cst.Assign:
                values.update((target.target, node.value) for target in node.targets)
            elif type(node) is cst.AnnAssign:
                values[node.target] = node.value
            if field := _TARGET_FIELDS.get(type(node)):
                names = target_nodes(getattr(node, field))
                found += (Binding(n.value, scope.at(n), None, values.get(n)) for n in names)
            if type(node) not in _SCOPES:
                stack += reversed(children(node))
        for binding in found:
            table.setdefault(binding.name, []).append(binding)
    if type(scope.node) is cst.Module:
        return table
    # `global pl` followed by an import is how optional dependencies are loaded late.
    return {
        name: bindings
        for name, bindings in table.items()
        if name not in outer or any(binding.imported for binding in bindings)
    }
