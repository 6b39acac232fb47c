"""Finds where an anchor stands: by the model, else by the worker's stamps, else by its line."""

import ast
from collections.abc import Iterator

from pallint.findings import Related
from pallint.trace.files import Code, names_in, own_nodes
from pallint.trace.findings.locate.names import Names, set_here
from pallint.trace.plan.outlines import Outlines
from pallint.worker.protocol import (
    Anchor,
    Argument,
    Context,
    Location,
    Named,
    Parameter,
    Positional,
    Rebinding,
    Returned,
)

# The arguments of a launch that hold more of its arguments; None stands for `**`.
_HOLDERS = ("grid_spec", "compiler_params", "mesh", "in_specs", "out_specs", None)


class Locator:
    """For one launch, or for an error outside of any."""

    def __init__(
        self, outlines: Outlines, context: Context | None, trail: tuple[Location, ...] = ()
    ) -> None:
        self.files, self._outlines, self._context = outlines.files, outlines, context
        frames = [*trail, *(context.callers if context else ())]
        self.names = Names(filter(None, map(self.files.code_at, frames)))

    def resolve(self, label: str, anchor: Anchor) -> list[Related]:
        """Its place, then the assignments that it comes from. Nothing if the text lacks it."""
        if isinstance(anchor, Location):
            return [Related(label, self.files.place(anchor))]
        found = self.code_of(anchor)
        is_expression = not isinstance(anchor, Named | Parameter | Rebinding)
        sources = [note for code in found if is_expression for note in self.sources(code)]
        return [*(code.note(label) for code in found), *dict.fromkeys(sources)]

    def code_of(self, anchor: Anchor) -> list[Code]:
        match anchor:
            case Location():
                return list(filter(None, [self.files.code_at(anchor)]))
            case Argument():
                return list(self._argument(anchor))[:1]
            case Positional(call, position):
                calls = self.code_of(call)
                arguments = [c.at(each) for c in calls for each in getattr(c.node, "args", ())]
                return arguments[position : position + 1]
            case Named(access):
                values = (v for c in self.code_of(access) for _, v in self.names.assignments(c))
                return [each for each in values if _is_view(each.node)]
            case Returned(function):
                return [
                    result
                    for each in self.code_of(function)
                    for result in (
                        [each] if isinstance(each.node, ast.Lambda) else results_of(each)
                    )
                ]
            case Parameter(function, name):
                return [
                    each.at(node)
                    for each in self.code_of(function)
                    for node in own_nodes(each.node)
                    if isinstance(node, ast.arg) and node.arg == name
                ]
            case Rebinding(function, name):
                return [
                    each.at(node)
                    for each in self.code_of(function)
                    for node in names_in(each.node)
                    if node.id == name and isinstance(node.ctx, ast.Store)
                ]

    def arguments(self, call: Location) -> dict[str, Code]:
        """What sets up a launch or a pipeline, by keyword, with its grid spec and parameters."""
        found: dict[str, Code] = {}
        pending = self.code_of(call)
        for code in pending:
            for keyword, value in self._held_by(code):
                if keyword:
                    found.setdefault(keyword, value)
                if keyword in _HOLDERS and value not in pending:
                    pending.append(value)
        own = {name: code for name, code in found.items() if pending[0].holds(code)}
        return found | dict(self._modelled(call)) | own

    def _held_by(self, code: Code) -> Iterator[tuple[str | None, Code]]:
        code = self.names.seen_through(code)
        match code.node:
            case ast.Call(function, _, keywords):
                yield from ((each.arg, code.at(each.value)) for each in keywords)
                yield None, code.at(function)  # as in `emit_pipeline(...)(refs)`
            case ast.List(items) | ast.Tuple(items):
                yield from ((None, code.at(each)) for each in items)

    def _modelled(self, call: Location) -> Iterator[tuple[str, Code]]:
        """A helper may launch for several callers: then the one that was running counts."""
        context = self._context
        launch = self._outlines.launch_at(call) if context and call == context.site else None
        if launch is None or context is None:
            return
        running = [code for at in context.callers for code in self.code_of(at)]
        for keyword, places in launch.arguments.items():
            found = list(filter(None, map(self.files.code_in, places)))
            if len(found) > 1:
                found = [c for c in found if any(each.holds(c) for each in running)]
            yield from ((keyword, code) for code in found[:1])

    def _argument(self, anchor: Argument) -> Iterator[Code]:
        """The best answer first."""
        given = self.arguments(anchor.call)
        values = [given[keyword] for keyword in anchor.keywords if keyword in given]
        if anchor.item is not None:
            for listed in map(self.names.seen_through, values):
                items = _items(listed.node)
                if not any(isinstance(each, ast.Starred) for each in items):
                    yield from map(listed.at, items[anchor.item : anchor.item + 1])
            context = self._context
            for part in context.parts if context and anchor.call == context.site else ():
                if part.keyword in anchor.keywords and part.item == anchor.item:
                    yield from self.code_of(part.location)
        yield from values

    def sources(self, code: Code) -> list[Related]:
        """The assignments that an expression comes from, and the sizes behind them."""
        assigned = self.names.assignments(code)
        behind = [code, *(value for _, value in assigned)]
        return set_here([*assigned, *(size for each in behind for size in self.names.sizes(each))])


def _items(node: ast.AST) -> list[ast.expr]:
    """Returns those of a list, or the values of a dict in the order in which JAX flattens it."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]):
            keys, values = [each.arg for each in node.keywords], [e.value for e in node.keywords]
        case ast.Dict():
            keys, values = [getattr(each, "value", None) for each in node.keys], node.values
        case _:
            return getattr(node, "elts", [])
    named = {key: value for key, value in zip(keys, values, strict=True) if isinstance(key, str)}
    return [named[key] for key in sorted(named)] if len(named) == len(keys) else []


def _is_view(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Attribute) and each.attr == "at" for each in ast.walk(node))


def results_of(function: Code) -> list[Code]:
    if isinstance(function.node, ast.Lambda):
        return [function.at(function.node.body)]
    returns = (node for node in own_nodes(function.node) if isinstance(node, ast.Return))
    return [function.at(each.value) for each in returns if each.value]
