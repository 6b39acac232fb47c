"""Whether two expressions can be evaluated in the other order."""

import libcst as cst

from pallint.checks.helpers.provenance import is_rebound_from_within
from pallint.names.api_uses import pallas_name, resolve
from pallint.names.bindings import is_builtin
from pallint.source.site import Site
from pallint.source.walk import walk

_PURE_BUILTINS = ("slice", "len", "int", "float", "min", "max", "abs", "tuple", "dict")
_PURE_METHODS = ("astype", "reshape", "transpose", "squeeze", "sum", "mean", "max", "min", "dot")
_PURE_PALLAS = (
    *("pl.ds", "pl.dslice", "pl.Slice", "pl.multiple_of", "pl.cdiv"),
    *("pl.program_id", "pl.num_programs", "pl.load", "pl.dot"),
)
_PURE_MODULES = ("jax.numpy.", "jax.nn.", "numpy.", "math.")


def commute(first: Site, second: Site) -> bool:
    pairs = ((first, second), (second, first))
    return not any(_binds(one) or (_acts(one) and _observes(other)) for one, other in pairs)


def _binds(site: Site) -> bool:
    return any(isinstance(node, cst.NamedExpr | cst.Await | cst.Yield) for node in walk(site.node))


def _acts(site: Site) -> bool:
    """Whether it calls something that may change a ref, an object or a variable."""
    calls = (node for node in walk(site.node) if type(node) is cst.Call)
    return not all(_is_pure(site.at(call.func)) for call in calls)


def _is_pure(callee: Site) -> bool:
    if name := resolve(callee):
        return name.startswith(_PURE_MODULES) or pallas_name(callee) in _PURE_PALLAS
    if type(callee.node) is cst.Attribute:
        return callee.node.attr.value in _PURE_METHODS
    return any(is_builtin(callee, name) for name in _PURE_BUILTINS)


def _observes(site: Site) -> bool:
    """Whether its value can depend on such a change."""
    return _acts(site) or any(
        type(part.node) is cst.Subscript
        or (type(part.node) is cst.Attribute and not resolve(part))
        or (type(part.node) is cst.Call and pallas_name(part.at(part.node.func)) == "pl.load")
        or (type(part.node) is cst.Name and is_rebound_from_within(part))
        for part in map(site.at, walk(site.node))
    )
