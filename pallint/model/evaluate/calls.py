"""A call expression: what is called, and with which arguments."""

from collections.abc import Sequence

import libcst as cst

from pallint.model.definitions import forced
from pallint.model.escape import escape
from pallint.model.evaluate.attributes import get_attribute
from pallint.model.evaluate.machine import EXPRESSIONS, Machine
from pallint.model.evaluate.modules import lookup, module_attribute
from pallint.model.evaluate.subscripts import elements
from pallint.model.graph import Module
from pallint.model.values import (
    Arguments,
    Dict,
    Seq,
    Value,
)


@EXPRESSIONS.on(cst.Call)
def _call(machine: Machine, node: cst.Call) -> Value:
    callee, site = _callee(machine, node.func), machine.site(node)
    result = machine.call(callee, _arguments(machine, node.args), site)
    result.origin = result.origin or site
    return result


def _callee(machine: Machine, node: cst.BaseExpression) -> Value:
    """What is called. A definition that the call would not follow is not even parsed."""
    if machine.context.home:
        return machine.evaluate(node)
    if type(node) is cst.Name:
        found = lookup(machine, node.value)
    elif type(node) is cst.Attribute:
        owner, name = machine.item(node.value), node.attr.value
        if type(owner.value) is not Module:
            return get_attribute(machine, owner, name, machine.site(node))
        found = module_attribute(machine, owner.value, name)
    else:
        return machine.evaluate(node)
    return forced(found, unless=machine.is_bystander)


def _arguments(machine: Machine, nodes: Sequence[cst.Arg]) -> Arguments:
    arguments = Arguments()
    for node in nodes:
        item = machine.item(node.value)
        if node.keyword:
            arguments.keywords[node.keyword.value] = item
        elif node.star == "**":
            _spread_keywords(arguments, machine.plain(item.value))
        elif arguments.more_positional:
            escape(item.value)
        elif node.star == "*":
            _spread_positional(machine, arguments, machine.plain(item.value))
        else:
            arguments.positional.append(item)
    return arguments


def _spread_positional(machine: Machine, arguments: Arguments, value: Value) -> None:
    items = elements(machine, value)
    if items is None:
        items = value.items if type(value) is Seq else []
        arguments.more_positional = True
        for later in [item.value for item, _ in value.later] if type(value) is Seq else [value]:
            escape(later)
    arguments.positional += items


def _spread_keywords(arguments: Arguments, value: Value) -> None:
    if type(value) is Dict:
        arguments.keywords |= {str(key): item for key, item in value.entries.items()}
        arguments.more_keywords |= not value.exact
    else:
        arguments.more_keywords = True
        escape(value)
