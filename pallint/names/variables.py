"""The variables that a piece of code binds and reads."""

from collections.abc import Iterator

import libcst as cst

from pallint.source.site import Site
from pallint.source.walk import children, walk

_SEQUENCES = {cst.Tuple, cst.List, cst.Element, cst.StarredElement, cst.AssignTarget}
_BINDERS = (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For)


def target_nodes(target: cst.CSTNode | None) -> Iterator[cst.Name]:
    if type(target) is cst.Name:
        yield target
    elif target is not None and type(target) in _SEQUENCES:
        for child in children(target):
            yield from target_nodes(child)


def target_names(target: cst.CSTNode) -> Iterator[str]:
    return (name.value for name in target_nodes(target))


def assigned_names(block: cst.CSTNode) -> set[str]:
    """The names that the statements of `block` bind, leaving out nested functions' own."""
    names: set[str] = set()
    todo = [block]
    while todo:
        node = todo.pop()
        if type(node) in _BINDERS:
            names.update(target_names(node.target))  # type: ignore[attr-defined]
        if type(node) is cst.FunctionDef:
            names.add(node.name.value)
        elif type(node) is cst.Assign:
            todo += node.targets
        elif not hasattr(type(node), "lpar"):  # expressions hold no statements
            todo += children(node)
    return names


def walrus_names(site: Site) -> set[str]:
    """The names that `:=` binds under a node."""
    nodes = walk(site.node) if ":=" in site.chunk.text else ()
    targets = (node.target for node in nodes if type(node) is cst.NamedExpr)
    return {name for target in targets for name in target_names(target)}


def name_uses(node: cst.CSTNode) -> list[cst.Name]:
    """Every variable that is named under `node`: not attributes, keywords or parameters."""
    labels: set[cst.CSTNode | None] = set()
    uses = []
    for found in walk(node):
        if type(found) is cst.Attribute:
            labels.add(found.attr)
        elif type(found) is cst.Arg:
            labels.add(found.keyword)
        elif type(found) is cst.Param:
            labels.add(found.name)
        elif type(found) is cst.Name and found not in labels:
            uses.append(found)
    return uses
