"""The small text operations that the migrations are made of."""

from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise

import libcst as cst

from pallint.catalog.history import is_available
from pallint.catalog.pallas import qualified_name
from pallint.checks.grading import graded
from pallint.checks.helpers.comments import ArgumentText
from pallint.checks.helpers.edits import ATOMS
from pallint.checks.helpers.upgrade.effects import commute
from pallint.findings import Edit, Fix, Position, Span
from pallint.names.api_uses import ApiCall
from pallint.names.bindings import is_builtin, scopes_of
from pallint.names.imports import spell
from pallint.source.site import Site
from pallint.source.walk import dotted_name, walk
from pallint.target import Version


class NoFixError(Exception):
    """This use has no migration that can be trusted."""


class Draft:
    """A fix in the making: it gathers the imports that its text needs, and what it relies on."""

    def __init__(self, site: Site, version: Version) -> None:
        self.site, self.version = site, version
        self.edits: list[Edit] = []
        self.is_guess = False
        self.written: list[Site] = []  # these two are as for `graded`
        self.changed: list[Site] = []

    def name(self, name: str) -> str:
        """How to write `pl.ANY` or `jax.numpy.dot` here."""
        is_usable = name.startswith("jax.") or is_available(name, self.version)
        spelled = spell(self.site, qualified_name(name)) if is_usable else None
        if spelled is None:
            raise NoFixError
        self.edits += spelled[1]
        return spelled[0]

    def text(self, node: cst.CSTNode) -> str:
        return self.site.source.slice(self.site.at(node).outer_span)

    def atom(self, node: cst.BaseExpression) -> str:
        """The text of `node`, fit to have `.name` or `[index]` appended."""
        return (
            self.standalone(node)
            if isinstance(node, ATOMS) or node.lpar
            else f"({self.text(node)})"
        )

    def standalone(self, node: cst.BaseExpression) -> str:
        """The text of `node`, fit to stand outside the brackets of the call that held it."""
        text = self.text(node)
        needs_brackets = type(node) is cst.NamedExpr or _breaks_outside_brackets(text)
        return f"({text})" if needs_brackets and not node.lpar else text

    def may_be_none(self, node: cst.BaseExpression) -> bool:
        """Whether the text shows that `node` can be None, as a parameter with that default."""
        parts = [node]
        if type(node) is cst.Name:
            for binding in scopes_of(self.site.chunk.tree).lookup(self.site, node.value):
                owner = binding.site.chunk.parent(binding.site.node)
                value = owner.default if type(owner) is cst.Param else binding.value
                parts += [value] if value else []
        parts += [
            side for part in parts if type(part) is cst.IfExp for side in (part.body, part.orelse)
        ]
        return any(map(is_none, parts))

    def replace(self, node: cst.CSTNode, content: str) -> None:
        self.replace_span(self.site.at(node).span, content)

    def replace_span(self, span: Span, content: str) -> None:
        self.edits.append(Edit(span, content))

    def replace_arguments(self, first: cst.Arg, last: cst.Arg, content: str) -> None:
        self.replace_span(Span(self._start(first), self._end(last)), content)

    def argument(self, first: cst.CSTNode, value: cst.CSTNode) -> ArgumentText:
        """The text from a keyword or a key to the end of its value."""
        start, end = self.site.at(first).outer_span.start, self.site.at(value).outer_span.end
        return ArgumentText(self.site.source, Span(start, end))

    def reorder(self, node: cst.CSTNode, others: Iterable[cst.CSTNode]) -> None:
        """Notes that `node` will no longer be evaluated when it was, relative to `others`."""
        at = self.site.at
        self.is_guess |= not all(commute(at(node), at(one)) for one in others if one is not node)

    def drop(self, call: ApiCall, argument: cst.Arg) -> None:
        """Removes an argument with its comma, and its lines and comments if they are its own."""
        assert isinstance(call.site.node, cst.Call)
        arguments = call.site.node.args
        index = arguments.index(argument)
        start, end = self._start(argument), self._end(argument)
        if lines := self.argument(argument, argument.value).lines:
            span = lines
        elif index:
            span = Span(self._end(arguments[index - 1]), end)
        elif len(arguments) > 1:
            span = Span(start, self._start(arguments[1]))
        else:
            raise NoFixError
        self.replace_span(span, "")

    def include(self, other: "Draft") -> None:
        self.edits += other.edits
        self.is_guess |= other.is_guess
        self.written += other.written
        self.changed += other.changed

    def finish(self, message: str) -> Fix:
        fix = graded(
            message,
            self.site,
            dict.fromkeys(self.edits),
            is_guess=self.is_guess,
            written=self.written,
            changed=self.changed,
        )
        if any(left.span.end > right.span.start for left, right in pairwise(fix.edits)):
            raise NoFixError
        return fix

    def _start(self, argument: cst.Arg) -> Position:
        return self.site.at(argument).span.start

    def _end(self, argument: cst.Arg) -> Position:
        return self.site.at(argument.value).outer_span.end


def bind(
    draft: Draft, call: ApiCall, positional: Sequence[str], optional: Iterable[str] = ()
) -> dict[str, cst.Arg]:
    """The arguments by parameter. All of `positional` must be there, and nothing unknown."""
    names = [*positional, *optional]
    if call.is_partial or len(call.arguments) > len(names):
        raise NoFixError
    bound = {
        argument.keyword.value if argument.keyword else name: argument
        for name, argument in zip(names, call.arguments, strict=False)
    }
    is_plain = len(bound) == len(call.arguments) and not any(a.star for a in call.arguments)
    if not is_plain or not set(positional) <= set(bound) <= set(names):
        raise NoFixError
    for (name, argument), (later, other) in combinations(bound.items(), 2):
        if names.index(name) > names.index(later):
            draft.reorder(argument.value, [other.value])
    return bound


def constant(node: cst.CSTNode) -> object:
    """The value of a literal. Raises NoFixError for anything else."""
    if isinstance(node, cst.Integer | cst.SimpleString):
        return node.evaluated_value
    literals = {"None": None, "True": True, "False": False}
    if (name := dotted_name(node)) in literals:
        return literals[name]
    raise NoFixError


def is_none(node: cst.CSTNode) -> bool:
    return dotted_name(node) == "None"


def subscript(draft: Draft, index: cst.BaseExpression) -> str:
    """An index argument as the text between square brackets."""
    if is_none(index) or (type(index) is cst.Tuple and not index.elements):
        return "..."
    if type(index) is not cst.Tuple:
        draft.is_guess |= draft.may_be_none(index)  # None meant all, and now adds an axis
        return _dimension(draft, index)
    has_star = any(type(element) is cst.StarredElement for element in index.elements)
    if has_star or "#" in draft.text(index):
        return draft.text(index)
    return ", ".join(_dimension(draft, element.value) for element in index.elements)


def _dimension(draft: Draft, node: cst.BaseExpression) -> str:
    """`a:b` for `slice(a, b)`."""
    if type(node) is not cst.Call or not is_builtin(draft.site.at(node.func), "slice"):
        return draft.text(node)
    is_odd = any(isinstance(part, cst.NamedExpr | cst.Lambda) for part in walk(node))
    if is_odd or not 1 <= len(node.args) <= 3 or any(a.star or a.keyword for a in node.args):
        return draft.text(node)
    bounds = ["" if is_none(a.value) else draft.text(a.value) for a in node.args]
    return ":".join(["", *bounds] if len(bounds) == 1 else bounds)


def _breaks_outside_brackets(text: str) -> bool:
    if "\n" not in text and "\r" not in text:
        return False
    try:
        cst.parse_statement(f"_ = {text}")
    except cst.ParserSyntaxError:
        return True
    return False
