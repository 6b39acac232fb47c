"""Chooses the fix for an old name or keyword."""

import libcst as cst

from pallint.catalog.history import Change, is_available, name_change
from pallint.catalog.pallas import qualified_name
from pallint.checks.helpers.upgrade import call_rewrites, keyword_rewrites
from pallint.checks.helpers.upgrade.editing import Draft, NoFixError
from pallint.checks.helpers.upgrade.import_rewrites import drop_import, references_to, rename_import
from pallint.checks.helpers.upgrade.survey import Survey
from pallint.findings import Fix
from pallint.names.api_uses import ApiCall, Use, call_of
from pallint.names.bindings import enclosing
from pallint.source.site import Site
from pallint.source.walk import dotted_name

CALL_REWRITES: dict[str, call_rewrites.CallRewrite] = {
    "atomic": call_rewrites.atomic,
    "debug-checks": call_rewrites.debug_checks,
    "dot": call_rewrites.dot,
    "load": call_rewrites.load,
    "named-scope": call_rewrites.named_scope,
    "repeat": call_rewrites.repeat,
    "store": call_rewrites.store,
    "swap": call_rewrites.swap,
    "tensorcore-mesh": call_rewrites.tensorcore_mesh,
    "transpose": call_rewrites.transpose,
}
KEYWORD_REWRITES: dict[str, keyword_rewrites.KeywordRewrite] = {
    "backend": keyword_rewrites.backend,
    "backend-options": keyword_rewrites.backend_options,
    "delay-release": keyword_rewrites.delay_release,
    "device-id-type": keyword_rewrites.device_id_type,
    "indexed-view": keyword_rewrites.indexed_view,
    "indexing-mode": keyword_rewrites.indexing_mode,
    "partitioned-axis": keyword_rewrites.partitioned_axis,
    "triton-options": keyword_rewrites.triton_options,
}


def migrate_name(
    found: Survey, use: Use, site: Site, change: Change, *, is_guess: bool = False
) -> Fix | None:
    draft = Draft(site, found.version)
    draft.is_guess = is_guess
    try:
        if not _is_renamed(found, change):
            rewrite = _rewrite_references if use.is_import else _rewrite_call
            return draft.finish(rewrite(found, draft, change))
        rename = rename_import if use.is_import else _rename
        return draft.finish(rename(draft, use, change))
    except NoFixError:
        return None


def migrate_keyword(found: Survey, call: ApiCall, argument: cst.Arg, change: Change) -> Fix | None:
    draft = Draft(call.site, found.version)
    try:
        if change.rewrite:
            return draft.finish(KEYWORD_REWRITES[change.rewrite](draft, call, argument))
    except NoFixError:
        return None
    if change.new is None or call.keyword(change.new):
        return None
    if argument.keyword:
        draft.replace(argument.keyword, change.new)
    elif call.positional(call.arguments.index(argument) + 1) or any(
        a.star == "*" for a in call.arguments
    ):
        return None
    else:
        draft.edits.append(call.site.at(argument.value).prepend(f"{change.new}="))
    return draft.finish(f"Use `{change.new}=`")


def _is_renamed(found: Survey, change: Change) -> bool:
    """A change with both a new name and a rewrite moved to Triton; other backends need more."""
    if change.new is None or change.rewrite is None:
        return change.new is not None
    return found.backend == "triton" or (change.rewrite == "atomic" and not found.backend)


def _rename(draft: Draft, use: Use, change: Change) -> str:
    old, new, site = change.old, change.new or "", draft.site
    # `pltpu.TPUMemorySpace.ANY` must not stop at `pltpu.MemorySpace.ANY`, which is gone too.
    while later := name_change(new + use.name.removeprefix(old), draft.version):
        longer = old + later.old.removeprefix(new)
        if later.new is None or later.rewrite or not (whole := use.part(longer)):
            break
        old, new, site, change = longer, later.new, whole, later
    if change.new_type and (call := call_of(site)) and not change.is_callable:
        return call_rewrites.memory_ref(draft, call, change, None)
    if change.new_type and not call_of(site):
        draft.changed.append(site)
    owner, _, last = qualified_name(new).rpartition(".")
    is_sibling = owner == qualified_name(old).rpartition(".")[0]
    if is_sibling and type(site.node) is cst.Attribute and is_available(new, draft.version):
        draft.replace(site.node.attr, last)
        return f"Use `{dotted_name(site.node.value)}.{last}`"
    text = draft.name(new)
    draft.replace(site.node, text)
    return f"Use `{text}`"


def _rewrite_call(found: Survey, draft: Draft, change: Change) -> str:
    call = call_of(draft.site)
    if call is None or change.rewrite is None:
        raise NoFixError
    return CALL_REWRITES[change.rewrite](draft, call, change, found.backend)


def _rewrite_references(found: Survey, draft: Draft, change: Change) -> str:
    """For `from ...pallas import load`: rewrites every call, then drops the import."""
    references = references_to(draft.site) if change.rewrite else None
    if references is None:
        raise NoFixError
    for reference in references:
        inner = Draft(reference, draft.version)
        title = _rewrite_call(found, inner, change)
        draft.include(inner)
    # Other modules are what an import that its own module never uses may be for.
    draft.is_guess |= not references and not enclosing(draft.site, cst.FunctionDef)
    drop_import(draft)
    return f"{title}, and remove the import" if references else "Remove the import"
