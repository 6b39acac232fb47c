"""Where a module uses the names of Pallas, found from its imports without evaluating it."""

from collections.abc import Iterator, Set
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from pallint.catalog.pallas import SHORT_PALLAS, backend_of, is_within, long_path, short_name
from pallint.catalog.surface import surface
from pallint.names.api_scan import Scan
from pallint.names.bindings import STAR, Binding, reads, scopes_of
from pallint.names.imports import written_path
from pallint.source.site import Site
from pallint.source.syntax import Chunk, SyntaxTree
from pallint.source.walk import dotted_name
from pallint.target import Backend

PARTIALS = ("functools.partial", "jax.tree_util.Partial")
_ALIAS_DEPTH = 8


class ApiCall(NamedTuple):
    """A call of a Pallas name, or a `partial` of it."""

    site: Site
    arguments: tuple[cst.Arg, ...]
    is_partial: bool

    def keyword(self, name: str) -> cst.Arg | None:
        return next((a for a in self.arguments if a.keyword and a.keyword.value == name), None)

    def positional(self, index: int) -> cst.Arg | None:
        leading = self.arguments[: index + 1]
        is_plain = len(leading) > index and not any(a.keyword or a.star for a in leading)
        return leading[index] if is_plain else None


class Use(NamedTuple):
    name: str  # short, as `pltpu.MemorySpace.ANY`
    site: Site  # the whole chain of attributes, or an ImportAlias
    is_short: bool = False  # reached through `jax.pallas`
    is_starred: bool = False  # its first word comes from a star import

    @property
    def is_import(self) -> bool:
        return type(self.site.node) in (cst.ImportAlias, cst.ImportStar)

    def part(self, prefix: str) -> Site | None:
        """The text that spells `prefix`. None if an import or an assignment elsewhere does."""
        node = self.site.node
        if self.is_import:
            return self.site
        for _ in range(self.name.count(".") - prefix.count(".")):
            if type(node) is not cst.Attribute:
                return None
            node = node.value
        return self.site.at(node) if type(node) is cst.Attribute or self.is_starred else None


def call_of(callee: Site) -> ApiCall | None:
    """The call whose function, or the `partial` whose first argument, is `callee`."""
    parent = callee.parent
    if parent and type(parent.node) is cst.Call:
        return ApiCall(parent, tuple(parent.node.args), False)
    outer = parent.parent if parent and type(parent.node) is cst.Arg else None
    if not outer or type(call := outer.node) is not cst.Call:
        return None
    is_partial = call.args[0].value is callee.node and resolve(outer.at(call.func)) in PARTIALS
    return ApiCall(outer, tuple(call.args[1:]), True) if is_partial else None


def resolve(site: Site, depth: int = 0) -> str | None:
    """The imported name that an expression certainly stands for, by the path that the file took."""
    root, dot, rest = (dotted_name(site.node) or "").partition(".")
    if not root or depth > _ALIAS_DEPTH:
        return None
    scopes = scopes_of(site.chunk.tree)
    if bindings := scopes.lookup(site, root):
        paths = [_path(binding, depth) for binding in bindings if not binding.is_placeholder]
    else:
        paths = [_starred(star, root) for star in scopes.global_bindings(STAR)]
        paths = [path for path in paths if path != ""]
    if not paths or None in paths or len({long_path(path or "") for path in paths}) > 1:
        return None
    return f"{paths[-1]}{dot}{rest}"


def pallas_name(site: Site) -> str | None:
    """The short name of the Pallas object that an expression stands for."""
    return short_name(resolve(site) or "")


def assigned_value(site: Site) -> Site:
    """The expression itself or, for a variable that is assigned once, its value."""
    for _ in range(_ALIAS_DEPTH):
        if type(site.node) is not cst.Name:
            break
        bindings = scopes_of(site.chunk.tree).lookup(site, site.node.value)
        if len(bindings) != 1 or bindings[0].value is None:
            break
        site = bindings[0].site.at(bindings[0].value)
    return site


def defined_function(site: Site) -> Site | None:
    """The `def` that an expression names, also through a `partial`."""
    site = assigned_value(site)
    if (
        type(call := site.node) is cst.Call
        and call.args
        and resolve(site.at(call.func)) in PARTIALS
    ):
        site = site.at(call.args[0].value)
    if type(site.node) is not cst.Name:
        return None
    bindings = scopes_of(site.chunk.tree).lookup(site, site.node.value)
    owner = bindings[0].site.parent if len(bindings) == 1 else None
    return owner if owner and type(owner.node) is cst.FunctionDef else None


def _path(binding: Binding, depth: int) -> str | None:
    if binding.value is not None:
        return resolve(binding.site.at(binding.value), depth + 1)
    if not binding.imported:
        return None
    written = written_path(binding.site)
    return written if long_path(written) == binding.imported else binding.imported


def _starred(star: Binding, name: str) -> str | None:
    """What a star import binds to `name`: "" if nothing, None if that is not known."""
    module = short_name(star.imported or "")
    if module is None:
        return None
    return f"{star.imported}.{name}" if name in surface().members(module) else ""


class ApiUses:
    """The uses in one module. Its mentions come from the text; `confirm` parses their chunk."""

    def __init__(self, tree: SyntaxTree) -> None:
        self._scan = Scan(tree)
        self.mentions = {chunk: set(self._scan.mentions(chunk)) for chunk in tree.chunks}
        self.imports = [use for site in self._scan.imports if (use := _imported(site))]

    @cached_property
    def mentioned(self) -> set[str]:
        return {mention.name for found in self.mentions.values() for mention in found}

    @cached_property
    def patched(self) -> set[str]:
        """The names that the module itself assigns to, as a shim for other releases."""
        every = (mention for found in self.mentions.values() for mention in found)
        return {mention.name for mention in every if mention.is_assigned}

    @cached_property
    def backends(self) -> set[Backend]:
        """Those whose modules are imported or named."""
        names = [*(use.name for use in self.imports), *self.mentioned]
        return set(filter(None, map(backend_of, names)))

    def first(self, name: str) -> Site | None:
        chunks = (c for c, found in self.mentions.items() if any(m.name == name for m in found))
        return next((use.site for chunk in chunks for use in self.confirm(chunk, {name})), None)

    def confirm(self, chunk: Chunk, names: Set[str]) -> Iterator[Use]:
        """The real uses of these names in one chunk."""
        for node in reads(chunk.module):
            written = dotted_name(node) or ""
            if not names.isdisjoint(self._scan.guesses(written)):
                yield from _named(Site(node, chunk), written)


def _named(site: Site, written: str) -> Iterator[Use]:
    path = resolve(site)
    if path and (name := short_name(path)):
        is_starred = not scopes_of(site.chunk.tree).lookup(site, written.partition(".")[0])
        yield Use(name, site, is_within(path, SHORT_PALLAS), is_starred)


def _imported(alias: Site) -> Use | None:
    path = written_path(alias)
    name = short_name(path)
    return Use(name, alias, is_within(path, SHORT_PALLAS)) if name else None
