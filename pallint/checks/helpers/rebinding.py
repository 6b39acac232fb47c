"""Finds `o_ref = x` where `o_ref[...] = x` was meant."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.helpers.liveness import METADATA
from pallint.model.graph import Launch
from pallint.model.parameters import signature_of
from pallint.names.variables import assigned_names, name_uses
from pallint.source.site import Site
from pallint.source.walk import called_word, statements, walk


def rebindings(launch: Launch) -> Iterator[tuple[Site, Site]]:
    """Each parameter with an assignment to it, in a scope that never touches its contents."""
    signature = signature_of(launch.value("kernel"))
    if signature is None:
        return
    site, body = signature.function.site, signature.function.node.body
    # One with a default may get no ref.
    names = [one.name for one in signature.open_parameters if not one.default]
    for scope in (body, *_when_bodies(body)):
        assigned = assigned_names(scope)
        for name in names:
            is_suspect = name.value in assigned and name.value.strip("_")
            if is_suspect and (target := _only_assigned(name.value, scope)):
                yield site.at(name), site.at(target)


def _when_bodies(body: cst.CSTNode) -> Iterator[cst.CSTNode]:
    for node in statements(body):
        if type(node) is cst.FunctionDef and any(
            called_word(mark.decorator).endswith("when") for mark in node.decorators[:1]
        ):
            yield node.body


def _only_assigned(name: str, scope: cst.CSTNode) -> cst.Name | None:
    """The first assignment to `name`, if it is otherwise used for its shape or dtype at most."""
    targets, harmless = set(), set()
    for node in walk(scope):
        if type(node) is cst.Assign and len(node.targets) == 1:
            targets.add(node.targets[0].target)
        elif type(node) is cst.Attribute and node.attr.value in METADATA:
            harmless.add(node.value)
        elif type(node) is cst.Call and called_word(node).endswith("_like"):
            harmless.update(argument.value for argument in node.args[:1])
    uses = [use for use in name_uses(scope) if use.value == name and use not in harmless]
    return uses[0] if uses and all(use in targets for use in uses) else None
