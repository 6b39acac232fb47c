"""Binding a value to a name, an item, an attribute or a pattern of them."""

from collections.abc import Sequence
from dataclasses import replace

import libcst as cst

from pallint.model.choices import choose
from pallint.model.escape import escape, escape_contents
from pallint.model.evaluate.attributes import set_attribute
from pallint.model.evaluate.machine import Machine
from pallint.model.evaluate.subscripts import elements, set_item
from pallint.model.graph import Array, Ref
from pallint.model.values import Choice, Const, Item, Number, Seq, Slice, Unknown, Value, int_of
from pallint.source.site import Site


def bind_name(machine: Machine, node: cst.Name, item: Item) -> None:
    name, frame, value = node.value, machine.frame, item.value
    before = frame.variables.get(name)
    if type(before) is Ref and type(value) is Array:
        machine.note("rebind", machine.site(node), Item(before))
    if name in frame.outer_names and frame.parent and (owner := frame.parent.owner_of(name)):
        if (
            type(value) is Array
            and value.traced
            and item.site
            and type(item.site.node) is not cst.Name
        ):
            value = _confined(machine, value, machine.site(node))
        if machine.doubts_since(owner.entered_in):
            value = choose(object(), value, owner.variables[name])
        frame = owner
    if name in machine.frame.outer_names and (frame is machine.frame or frame.parent is None):
        escape(value)  # whoever reads the global gets an unknown value
    frame.bind(name, value, machine.chunk)


def assume_equal(machine: Machine, test: cst.CSTNode, outcome: Value, op: str) -> None:
    """Makes the variable that constant, since the code goes on only if `size == 128`."""
    if type(test) is not cst.Comparison or outcome.term is None or outcome.term.op != op:
        return
    sides, variables = (test.left, test.comparisons[0].comparator), machine.frame.variables
    for side, other in zip(sides, outcome.term.operands[::-1], strict=True):
        name = side.value if type(side) is cst.Name else ""
        if type(variables.get(name)) is Number and int_of(other) is not None:
            variables[name] = other


def _confined(machine: Machine, array: Array, site: Site) -> Array:
    """`array`, marked with the traced body that it was made in and cannot outlive."""
    outside = machine.frame.function.made_in.guards if machine.frame.function else ()
    bodies = [guard for guard in machine.context.tracing_guards if guard not in outside]
    return replace(array, confined_to=(bodies[-1], site)) if bodies else array


def assign(machine: Machine, target: cst.CSTNode, item: Item) -> None:
    if type(target) is cst.Name:
        bind_name(machine, target, item)
    elif type(target) is cst.Subscript:
        owner, index = subscript_operands(machine, target)
        set_item(machine, owner, index, item, machine.site(target))
    elif type(target) is cst.Attribute:
        set_attribute(machine, machine.operand(target.value), target.attr.value, item.value)
    elif isinstance(target, cst.Tuple | cst.List):
        parts = _unpack(machine, item.value, target.elements)
        for element, part in zip(target.elements, parts, strict=True):
            assign(machine, element.value, Item(part.value, part.site or item.site))


def _unpack(machine: Machine, value: Value, targets: Sequence[cst.BaseElement]) -> list[Item]:
    if type(value) is Choice:
        sides = [_unpack(machine, side, targets) for side in (value.if_true, value.if_false)]
        return [Item(choose(value.key, a.value, b.value)) for a, b in zip(*sides, strict=True)]
    count = len(targets)
    star = next((at for at, one in enumerate(targets) if type(one) is cst.StarredElement), None)
    if type(value) is Unknown and star is None:
        if value.is_shape and machine.context.certain and not machine.context.traced_guards("for"):
            value.fix_length(count)
        return [Item(value.part(at)) for at in range(count)]
    items = elements(machine, value)
    if items is not None and star is None and len(items) == count:
        return items
    if items is not None and star is not None and len(items) >= count - 1:
        end = len(items) - (count - 1 - star)
        middle = Seq(items[star:end], is_list=True, made_in=machine.context)
        return [*items[:star], Item(middle), *items[end:]]
    known = (
        value.items[: count if star is None else star] if type(value) is Seq and not items else []
    )
    escape_contents(value)
    return [*known, *(Item(Unknown()) for _ in range(count - len(known)))]


def subscript_operands(machine: Machine, node: cst.Subscript) -> tuple[Item, Item]:
    """The container and the index of `container[index]`."""
    owner = machine.plain_item(node.value)
    parts = [_index_part(machine, element.slice) for element in node.slice]
    if len(parts) == 1 and type(node.slice[0].comma) is not cst.Comma:
        return owner, parts[0]
    return owner, Item(Seq(parts), machine.site(node))


def _index_part(machine: Machine, node: cst.BaseSlice) -> Item:
    if type(node) is cst.Slice:
        bounds = (node.lower, node.upper, node.step)
        parts = [machine.operand(bound) if bound else Const(None) for bound in bounds]
        return Item(Slice(*parts), machine.site(node))
    assert isinstance(node, cst.Index)
    value = machine.operand(node.value)
    return Item(Unknown() if node.star else value, machine.site(node.value))
