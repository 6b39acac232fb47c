"""A node together with its file: everything needed to point at code or to edit it."""

from typing import NamedTuple

import libcst as cst

from pallint.findings import Edit, Place, Span
from pallint.source.syntax import Chunk
from pallint.source.text import Source


class Site(NamedTuple):
    """Cheap to make. Positions are computed when first asked for."""

    node: cst.CSTNode
    chunk: Chunk

    def at(self, node: cst.CSTNode) -> "Site":
        """Another node of the same top-level statement."""
        return Site(node, self.chunk)

    @property
    def source(self) -> Source:
        return self.chunk.tree.source

    @property
    def span(self) -> Span:
        """Returns its span, with a tuple's own brackets but without those that only group."""
        return self.outer_span if type(self.node) is cst.Tuple else self.chunk.span(self.node)

    @property
    def outer_span(self) -> Span:
        """Returns its span with every bracket around the expression."""
        node = self.node
        if isinstance(node, cst.BaseExpression) and node.lpar:
            return Span(self.chunk.span(node.lpar[0]).start, self.chunk.span(node.rpar[-1]).end)
        return self.chunk.span(self.node)

    @property
    def place(self) -> Place:
        return self.source.place(self.span)

    @property
    def text(self) -> str:
        return self.source.slice(self.span)

    @property
    def brief(self) -> str:
        """The text on one short line, for a message."""
        text = " ".join(self.text.split())
        return text if len(text) <= 48 else text[:45] + "..."

    @property
    def parent(self) -> "Site | None":
        node = self.chunk.parent(self.node)
        return None if node is None else Site(node, self.chunk)

    @property
    def indent(self) -> str:
        """The white space that starts the node's first line."""
        line = self.source.line(self.span.start.row)
        return line[: len(line) - len(line.lstrip())]

    def replace(self, content: str) -> Edit:
        return Edit(self.span, content)

    def prepend(self, content: str) -> Edit:
        start = self.outer_span.start
        return Edit(Span(start, start), content)

    def append(self, content: str) -> Edit:
        end = self.outer_span.end
        return Edit(Span(end, end), content)
