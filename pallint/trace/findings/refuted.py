"""Drops what reading claims will not lower, where tracing has lowered those very lines."""

import ast
from collections.abc import Collection, Iterable, Iterator

from pallint.catalog.rules import rule
from pallint.findings import Finding, Place
from pallint.trace.files import Code, Files, Function
from pallint.worker.protocol import Location


def unrefuted(
    findings: Iterable[Finding], lowered: Iterable[Location], filenames: Collection[str]
) -> list[Finding]:
    """`lowered` are the lines of the launches that lowered; `filenames` may hold other callers."""
    lines = _LoweredLines(lowered, filenames)
    return [
        each
        for each in findings
        if each.evidence != "static"
        or rule(each.name).fails != "to lower"
        or not all(map(lines.cover, each.places))
    ]


def outside(tests: Collection[Location], findings: Iterable[Finding]) -> list[Finding]:
    """Reading cannot tell that a test skips this chip, or makes a launch to see it fail."""

    def is_inside(place: Place) -> bool:
        row = place.span.start.row
        return any(t.filename == place.filename and t.row <= row <= (t.end_row or 0) for t in tests)

    return [
        each
        for each in findings
        if each.evidence != "static" or not any(map(is_inside, each.places))
    ]


class _LoweredLines:
    def __init__(self, lowered: Iterable[Location], filenames: Collection[str]) -> None:
        self._files, self._filenames = Files(), filenames
        self._rows: dict[str, set[int]] = {}
        for location in lowered:
            self._rows.setdefault(location.filename, set()).add(location.row)

    def cover(self, place: Place) -> bool:
        """Whether it ran, and so did each mention of the functions that lead to it.

        A call that was not made may be the one whose arguments reading objects to.
        """
        code = self._files.code_in(place) if place.filename in self._rows else None
        if code is None or not (self._has_run(code) or _statement(code) in code.file.tree.body):
            return False
        reached = [code]
        for each in reached:
            for function in [each.node, *each.file.scopes(each.node)]:
                mentions = self._mentions(function.name) if isinstance(function, Function) else ()
                reached += [mention for mention in mentions if mention not in reached]
        return all(map(self._has_run, reached[1:]))

    def _has_run(self, code: Code) -> bool:
        """Python has run a statement if it went on to a traced line of the same block."""
        if any(isinstance(n, ast.IfExp | ast.BoolOp) for n in code.file.ancestors(code.node)):
            return False
        statement = _statement(code)
        fields = (value for _, value in ast.iter_fields(code.file.parents[statement]))
        block = next(each for each in fields if isinstance(each, list) and statement in each)
        rows = self._rows.get(code.file.source.filename, ())
        return any(statement.lineno <= row <= block[-1].end_lineno for row in rows)

    def _mentions(self, name: str) -> Iterator[Code]:
        for file in map(self._files.__getitem__, self._filenames):
            for node in file.parents if name in file.source.text else ():
                match node:
                    case ast.Name(word, ast.Load()) | ast.Attribute(_, word) if word == name:
                        yield Code(file, node)


def _statement(code: Code) -> ast.stmt:
    around = [code.node, *code.file.ancestors(code.node)]
    return next(node for node in around if isinstance(node, ast.stmt))
