"""Outdated ways of using Pallas that no single name or keyword shows."""

from collections.abc import Callable, Iterator
from functools import partial

import libcst as cst

from pallint.catalog.history import Change, history
from pallint.checks.helpers.upgrade.compiler_params import (
    holds_options,
    is_dict,
    params_backend,
    rewrite_dict,
)
from pallint.checks.helpers.upgrade.editing import Draft, NoFixError
from pallint.checks.helpers.upgrade.survey import TPU_PIPELINES, Survey
from pallint.findings import Fix
from pallint.names.api_uses import ApiCall, assigned_value, defined_function, pallas_name
from pallint.names.bindings import enclosing, scopes_of
from pallint.names.guards import is_guarded
from pallint.source.site import Site
from pallint.source.walk import dotted_name, walk

Practice = tuple[Site, str, Change, Callable[[], Fix | None]]


def practices(found: Survey) -> Iterator[Practice]:
    """Each with its site, the subject of its message, its change, and how to get its fix."""
    launches = [(use.site, call) for use, call in found.calls if use.name == "pl.pallas_call"]
    every = [*_once_per_module(found), *_implicit_indices(found)]
    for site, call in launches:
        if _has_gpu_arguments(call) or (
            found.api.backends == {"mosaic-gpu"} and _has_gpu_kernel(call)
        ):
            subject = "support for Mosaic GPU in `pl.pallas_call`"
            every.append(_without_fix(site, subject, "mosaic-gpu-pallas-call"))
        if (params := call.keyword("compiler_params")) and not is_guarded(call.site):
            every += _dicts(found, call.site.at(params.value))
    return (practice for practice in every if practice[2].status(found.version))


def _without_fix(site: Site, subject: str, name: str) -> Practice:
    return site, subject, history().practices[name], lambda: None


def _once_per_module(found: Survey) -> Iterator[Practice]:
    is_mosaic = found.api.backends == {"mosaic-gpu"} and "pl.pallas_call" not in found.api.mentioned
    if is_mosaic and (site := found.api.first("pl.program_id")):
        yield _without_fix(site, "`pl.program_id` on Mosaic GPU", "mosaic-gpu-program-id")


def _implicit_indices(found: Survey) -> Iterator[Practice]:
    for use, call in found.calls:
        is_open = call.is_partial or any(each.star for each in call.arguments)
        if use.name in TPU_PIPELINES and not (is_open or call.keyword("_explicit_indices")):
            subject = f"`{use.name}` without `_explicit_indices=True`"
            yield _without_fix(use.site, subject, "implicit-pipeline-indices")


def _has_gpu_arguments(call: ApiCall) -> bool:
    """Whether a `pallas_call` has arguments that only Mosaic GPU understands."""
    for argument in call.arguments:
        keyword = argument.keyword.value if argument.keyword else None
        value = assigned_value(call.site.at(argument.value))
        if (
            (keyword == "compiler_params" and params_backend(value) == "mosaic-gpu")
            or (keyword == "backend" and "mosaic_gpu" in getattr(value.node, "raw_value", ""))
            or (keyword in ("in_specs", "out_specs", "scratch_shapes") and _builds_for_gpu(value))
        ):
            return True
    return False


def _has_gpu_kernel(call: ApiCall) -> bool:
    """Whether nothing chooses a backend, and the kernel always calls into `pallas.mosaic_gpu`."""
    kernel = call.keyword("kernel") or call.positional(0)
    if not kernel or call.keyword("compiler_params") or any(a.star for a in call.arguments):
        return False
    function = defined_function(call.site.at(kernel.value))
    return function is not None and any(
        _builds_for_gpu(site) and not enclosing(site, cst.If, cst.IfExp)
        for site in map(function.at, walk(function.node))
        if type(site.node) is cst.Call
    )


def _builds_for_gpu(value: Site) -> bool:
    """Whether the value, or an item of it, is made by `pallas.mosaic_gpu` whatever happens."""
    node = value.node
    if isinstance(node, cst.List | cst.Tuple):
        items = (assigned_value(value.at(element.value)) for element in node.elements)
        return any(type(item.node) is cst.Call and _builds_for_gpu(item) for item in items)
    return type(node) is cst.Call and (pallas_name(value.at(node.func)) or "").startswith("plgpu.")


def _dicts(found: Survey, params: Site) -> Iterator[Practice]:
    """The dicts that the value of `compiler_params=` may be."""
    values, can_change = [params], True
    if type(params.node) is cst.Name:
        scopes = scopes_of(params.chunk.tree)
        bindings = scopes.lookup(params, params.node.value)
        values = [binding.site.at(binding.value) for binding in bindings if binding.value]
        if not any(is_dict(side) for value in values for side in _branches(value)):
            return
        # After `params = {...}` may come `params = CompilerParams(**params)`.
        uses = set(scopes.references(bindings[0])) - {binding.site for binding in bindings}
        can_change = all(map(_is_passed_as_params, uses))
        if not can_change and len(bindings) > 1:
            return
    for site in (side for value in values for side in _branches(value) if is_dict(side)):
        if holds_options(site):
            name, subject = "options-dict", "support for a dict of options as `compiler_params`"
        else:
            name, subject = "backend-mapping", "support for a dict as `compiler_params`"
        migrate = partial(_migrate_dict, found, site) if can_change else lambda: None
        yield site, subject, history().practices[name], migrate


def _branches(value: Site) -> list[Site]:
    node = value.node
    return [value.at(node.body), value.at(node.orelse)] if type(node) is cst.IfExp else [value]


def _is_passed_as_params(name: Site) -> bool:
    parent = name.chunk.parent(name.node)
    return type(parent) is cst.Arg and dotted_name(parent.keyword or parent) == "compiler_params"


def _migrate_dict(found: Survey, site: Site) -> Fix | None:
    draft = Draft(site, found.version)
    draft.changed.append(site)
    try:
        return draft.finish(rewrite_dict(draft, found.backend))
    except NoFixError:
        return None
