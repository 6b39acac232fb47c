"""Whether a value reaches the backend. JAX drops one that no store depends on."""

import libcst as cst

from pallint.names.bindings import enclosing, scopes_of
from pallint.source.site import Site
from pallint.source.walk import called_word

METADATA = ("shape", "dtype", "ndim", "size")
_ABOUT_TYPES = (*METADATA, "len", "result_type", "typeof", "finfo", "iinfo")
_DEPTH = 6


def is_dead(site: Site, depth: int = 0) -> bool:
    """Whether the text shows that only the type of an expression is used, or nothing of it."""
    parent = site.parent
    if parent is None or depth > _DEPTH:
        return False
    node = parent.node
    if isinstance(node, cst.Expr | cst.AssignTarget) or enclosing(site, cst.Del):
        return True
    if type(node) is cst.Attribute:
        if node.attr.value == "astype" and parent.parent:
            return is_dead(parent.parent, depth + 1)
        return node.attr.value in METADATA
    if isinstance(node, cst.BinaryOperation | cst.UnaryOperation):
        return is_dead(parent, depth + 1)
    if type(node) is cst.Arg and parent.parent and type(call := parent.parent.node) is cst.Call:
        return called_word(call) in _ABOUT_TYPES
    uses = variable_uses(site)
    return uses is not None and all(is_dead(use, depth + 1) for use in uses)


def variable_uses(value: Site) -> list[Site] | None:
    """Where the variable that `value` is assigned to is used. None if there is no such variable."""
    parent = value.parent
    if parent is None or type(parent.node) is not cst.Assign or len(parent.node.targets) != 1:
        return None
    return _uses(parent.at(parent.node.targets[0].target))


def is_used(variable: Site) -> bool:
    """Whether the value that a parameter or a target gets may reach the backend."""
    uses = _uses(variable)
    return uses is not None and variable.text != "_" and not all(map(is_dead, uses))


def _uses(name: Site) -> list[Site] | None:
    scopes, parent = scopes_of(name.chunk.tree), name.parent
    if type(name.node) is not cst.Name:
        return None
    owner = enclosing(name, cst.FunctionDef, cst.Lambda)
    is_parameter = parent is not None and type(parent.node) is cst.Param
    table = scopes.table(owner) if owner and is_parameter else {}
    bindings = table.get(name.node.value) or scopes.lookup(name, name.node.value)
    return list(scopes.references(bindings[0])) if bindings else None
