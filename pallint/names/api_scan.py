"""A guess from the text alone at the Pallas names in a module, which spares most chunks a parse.

It ignores scopes and reads comments too, so it finds every use and some that are none.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import libcst as cst

from pallint.catalog.pallas import PALLAS, is_within, long_path, short_name
from pallint.catalog.surface import surface
from pallint.names.bindings import STAR, import_bindings
from pallint.source.site import Site
from pallint.source.syntax import Chunk, SyntaxTree
from pallint.source.walk import children

_CHAIN = r"(?:[\s\\]*+\.\s*+\w++)*+"
_ALIAS = re.compile(r"^[ \t]*+(\w++)[ \t]*+(?::[^=\n]*+)?=[\s(]*+([\w.]++)[\s)]*?(?:#.*)?$", re.M)
_IMPORT = re.compile(r"(?:from|import(?:[\w. \t]++,)*+)[ \t\\\n]*+jax\b")
_PARTIAL = re.compile(r"\(\s*(?:#.*\s*)*$")
_OPENS_CALL = re.compile(r"\s*\(")
_ASSIGNED = re.compile(r"\s*=(?!=)")
_IN_CALL = re.compile(
    r"""\#[^\n]*|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
    r"|(?P<open>[(\[{])|(?P<close>[)\]}])|\b(?P<keyword>\w++)(?=\s*+=(?!=))"
    r"|(?P<comma>,)(?!\s*+\))"
)


class Mention(NamedTuple):
    name: str  # short, as `pltpu.MemorySpace.ANY`
    keywords: frozenset[str]
    positionals: int  # at most
    is_assigned: bool


class Scan:
    def __init__(self, tree: SyntaxTree) -> None:
        # The variables that may lead to Pallas, each with what it may stand for.
        self.roots: dict[str, set[str]] = {}
        self.imports: list[Site] = []
        for chunk in tree.chunks:
            if "import" in chunk.text and _IMPORT.search(chunk.text):
                self._read_imports(chunk)
        if self.roots:
            for chunk in tree.chunks:
                self._read_aliases(chunk)
        names = "|".join(map(re.escape, sorted(self.roots)))
        self._pattern = re.compile(rf"(?:{names})\b{_CHAIN}")

    def mentions(self, chunk: Chunk) -> Iterator[Mention]:
        text = chunk.text
        for match in self._pattern.finditer(text) if self.roots else ():
            before = text[match.start() - 1 : match.start()]
            if before.isalnum() or before == "_":
                continue
            for name in self.guesses("".join(match[0].replace("\\", "").split())):
                is_assigned = "." in match[0] and _ASSIGNED.match(text, match.end()) is not None
                yield Mention(name, *_arguments(text, match), is_assigned)

    def guesses(self, written: str) -> Sequence[str]:
        """The Pallas names that a chain such as `pl.load` may stand for."""
        root, dot, rest = written.partition(".")
        if root not in self.roots:
            return ()
        return [name for path in self.roots[root] if (name := _short(path + dot + rest))]

    def _read_imports(self, chunk: Chunk) -> None:
        for statement in _import_statements(chunk.module):
            for binding in import_bindings(Site(statement, chunk)):
                path = binding.imported
                if not path or not (is_within(path, PALLAS) or is_within(PALLAS, path)):
                    continue
                self.imports.append(binding.site)
                if binding.name != STAR:
                    self.roots.setdefault(binding.name, set()).add(path)
                    continue
                for member in surface().members(short_name(path) or ""):
                    self.roots.setdefault(member, set()).add(f"{path}.{member}")

    def _read_aliases(self, chunk: Chunk) -> None:
        for name, value in _ALIAS.findall(chunk.text):
            root, dot, rest = value.partition(".")
            if root != name and root in self.roots:
                paths = {long_path(path + dot + rest) for path in self.roots[root]}
                self.roots.setdefault(name, set()).update(filter(short_name, paths))


_short = lru_cache(maxsize=2048)(short_name)


def _import_statements(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    for child in children(node):
        if type(child) is cst.Import or type(child) is cst.ImportFrom:
            yield child
        elif not isinstance(child, cst.BaseExpression | cst.BaseSmallStatement):
            yield from _import_statements(child)


def _arguments(text: str, callee: re.Match[str]) -> tuple[frozenset[str], int]:
    """The keywords and the positional count of a call of `callee`, or of a `partial` of it."""
    if opening := _OPENS_CALL.match(text, callee.end()):
        start = opening.end()
    elif _PARTIAL.search(text, max(callee.start() - 200, 0), callee.start()):
        start = callee.end()
    else:
        return frozenset(), 0
    found, commas, depth = set(), 0, 0
    for token in _IN_CALL.finditer(text, start):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if depth < 0:
            break
        if depth == 0 and token.lastgroup == "keyword":
            found.add(token[0])
        commas += depth == 0 and token.lastgroup == "comma"
    return frozenset(found), commas + 1 - len(found)
