"""Small pieces from which the rules build their fixes."""

import libcst as cst

from pallint.checks.grading import graded
from pallint.findings import Edit, Fix, Position, Span
from pallint.model.graph import Call, Surroundings
from pallint.model.values import Item
from pallint.names.api_uses import resolve
from pallint.names.imports import spell
from pallint.source.site import Site

ATOMS = (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.Integer, cst.Float, cst.List)
JNP = "jax.numpy"


def operand_text(site: Site) -> str:
    """The expression, in brackets unless it can stand beside any operator."""
    return site.text if isinstance(site.node, ATOMS) else f"({site.text})"


def wrap(site: Site, before: str, after: str) -> list[Edit]:
    return [site.prepend(before), site.append(after)]


def suffix(site: Site, text: str) -> list[Edit]:
    """Edits that put `.method()` or `[index]` after the whole expression."""
    is_closed = isinstance(site.node, ATOMS) or site.span != site.outer_span
    return [site.append(text)] if is_closed else wrap(site, "(", f"){text}")


def wrap_in_call(site: Site, function: str, rest: str = "") -> list[Edit]:
    """Edits for `function(site, rest)`, with the import that it needs. Empty if there is none."""
    name, imports = spell(site, function) or ("", ())
    return [*imports, *wrap(site, f"{name}(", f"{rest})")] if name else []


def add_argument(call: Site, text: str) -> list[Edit]:
    node = call.node
    if not isinstance(node, cst.Call) or not node.args:
        return []
    last = node.args[-1].value
    return [] if type(last) is cst.GeneratorExp else [call.at(last).append(f", {text}")]


def insert_at(
    subscript: Site | None, context: Surroundings, *, is_guess: bool = False
) -> Fix | None:
    """`ref[i]` to `ref.at[i]`."""
    if subscript is None or not isinstance(subscript.node, cst.Subscript):
        return None
    ref, title = subscript.at(subscript.node.value), "Take a view with `.at`"
    return graded(title, ref, [ref.append(".at")], is_guess=is_guess, traced=[ref], context=context)


def load_ref(ref: Site, context: Surroundings) -> Fix:
    """`ref` to `ref[...]`, where it is an operand. Another function may want the ref itself."""
    parent = ref.parent
    call = parent.parent if parent and type(parent.node) is cst.Arg else None
    callee = [ref.at(call.node.func)] if call and type(call.node) is cst.Call else []
    is_guess = not all(map(resolve, callee))
    edits = suffix(ref, "[...]")
    return graded("Load the ref", ref, edits, is_guess=is_guess, traced=[ref], context=context)


def put_in_list(message: str, site: Site) -> Fix:
    return graded(message, site, wrap(site, "[", "]"), written=[site], changed=[site])


def own_line(site: Site) -> Site | None:
    """The statement around `site`, if it is a simple one with its lines to itself."""
    statement: Site | None = site
    while statement and not isinstance(statement.node, cst.BaseSmallStatement):
        if isinstance(statement.node, cst.Lambda | cst.BaseCompoundStatement | cst.BaseComp):
            return None
        statement = statement.parent
    line = statement.parent if statement else None
    is_alone = line and type(line.node) is cst.SimpleStatementLine and len(line.node.body) == 1
    return statement if is_alone else None


def line_before(statement: Site, text: str) -> Edit:
    start = Position(statement.span.start.row, 1)
    return Edit(Span(start, start), f"{statement.indent}{text}{statement.source.newline}")


def line_after(statement: Site, text: str) -> Edit:
    source, row = statement.source, statement.span.end.row
    end = Position(row, len(source.line(row)) + 1)
    return Edit(Span(end, end), f"{source.newline}{statement.indent}{text}")


def lies_in(site: Site | None, outer: Site) -> bool:
    if site is None or site.chunk is not outer.chunk:
        return False
    return outer.span.start <= site.span.start and site.span.end <= outer.span.end


def callee_text(call: Call) -> str:
    node = call.site.node
    return call.site.at(node.func).text if isinstance(node, cst.Call) else call.name


def written_in(call: Call, item: Item | None) -> Site | None:
    """The argument's site, if it is written in the call itself and not passed on to it."""
    node = call.site.node
    if item is None or item.site is None or not isinstance(node, cst.Call):
        return None
    return item.site if any(arg.value is item.site.node for arg in node.args) else None
