"""Turns the dicts that `compiler_params=` once took into the backends' dataclasses."""

from keyword import iskeyword

import libcst as cst

from pallint.catalog.history import history, is_available, newest_name
from pallint.catalog.pallas import backend_of, module_of
from pallint.catalog.surface import surface
from pallint.checks.helpers.comments import ArgumentText, listed
from pallint.checks.helpers.upgrade.editing import Draft, NoFixError
from pallint.names.api_uses import assigned_value, pallas_name
from pallint.names.bindings import is_builtin
from pallint.source.site import Site
from pallint.target import BACKENDS, Backend, Version

BACKEND_KEYS: dict[str, Backend] = {
    "mosaic": "tpu",
    "mosaic_tpu": "tpu",
    "triton": "triton",
    "mosaic_gpu": "mosaic-gpu",
}
Entries = dict[str, cst.BaseExpression]


def is_dict(site: Site) -> bool:
    node = site.node
    is_call = type(node) is cst.Call and is_builtin(site.at(node.func), "dict")
    return is_call or type(node) is cst.Dict


def entries(site: Site) -> Entries | None:
    """The items of a dict whose keys are all written out as words."""
    node = site.node
    pairs: list[tuple[object, cst.BaseExpression]] = []
    if type(node) is cst.Dict:
        for item in node.elements:
            key = item.key if type(item) is cst.DictElement else None
            pairs.append((type(key) is cst.SimpleString and key.evaluated_value, item.value))
    elif type(node) is cst.Call and is_dict(site):
        pairs += ((a.keyword and a.keyword.value, a.value) for a in node.args)
    else:
        return None
    found = {k: v for k, v in pairs if isinstance(k, str) and k.isidentifier() and not iskeyword(k)}
    return found if len(found) == len(pairs) else None


def params_backend(site: Site) -> Backend | None:
    """The backend whose `CompilerParams` an expression builds."""
    value = assigned_value(site)
    name = pallas_name(value.at(value.node.func)) if type(value.node) is cst.Call else None
    name = newest_name(name or "")
    return backend_of(name) if name.endswith(".CompilerParams") else None


def holds_options(site: Site) -> bool:
    """Whether a dict certainly holds plain options, not `CompilerParams` by backend."""
    return any(
        key not in BACKEND_KEYS or key == "mosaic" or is_dict(assigned_value(site.at(value)))
        for key, value in (entries(site) or {}).items()
    )


def rewrite_dict(draft: Draft, backend: Backend | None) -> str:
    node = draft.site.node
    items = entries(draft.site)
    if items is None:
        raise NoFixError
    if not items:
        draft.replace(node, "None")
        return "Pass None"
    keyed = {BACKEND_KEYS[key]: value for key, value in items.items() if key in BACKEND_KEYS}
    if not keyed:
        fitting = [b for b in BACKENDS if _accepts(b, items, draft.version)]
        chosen = backend if backend in fitting else next(iter(fitting), None)
        if chosen is None:
            raise NoFixError
        draft.is_guess |= chosen != backend and len(fitting) > 1
        return rewrite_options(draft, node, node, chosen)
    chosen = next(iter(keyed)) if len(items) == 1 else backend
    if chosen is None or chosen not in keyed:
        raise NoFixError
    draft.is_guess |= len(items) > 1
    value = keyed[chosen]
    if holds_options(draft.site):
        return rewrite_options(draft, node, value, chosen)
    draft.is_guess |= params_backend(draft.site.at(value)) != chosen
    draft.replace(node, draft.standalone(value))
    return "Pass the `CompilerParams` itself"


def rewrite_options(draft: Draft, old: cst.CSTNode, options: cst.CSTNode, backend: Backend) -> str:
    """Replaces `old` with the backend's dataclass, built from the dict `options`."""
    name = params_class(draft, backend)
    items = entries(draft.site.at(options))
    if items is None:
        arguments = f"**{draft.text(options)}"
    else:
        texts = [(f"{key}={draft.text(v)}", _entry(draft, v)) for key, v in items.items()]
        arguments = listed(texts, draft.site.at(old).indent)
        draft.is_guess |= not _accepts(backend, items, draft.version)
    draft.replace(old, f"{name}({arguments})")
    return f"Use `{name}`"


def _entry(draft: Draft, value: cst.BaseExpression) -> ArgumentText:
    item = draft.site.chunk.parent(value)
    assert isinstance(item, cst.Arg | cst.DictElement)
    return draft.argument(item.key if isinstance(item, cst.DictElement) else item, value)


def params_class(draft: Draft, backend: Backend) -> str:
    return draft.name(_class_name(backend, draft.version))


def _class_name(backend: Backend, version: Version) -> str:
    name = f"{module_of(backend)}.CompilerParams"
    if is_available(name, version):
        return name
    return next(change.old for change in history().names.values() if change.new == name)


def _accepts(backend: Backend, items: Entries, version: Version) -> bool:
    name = _class_name(backend, version)
    # Just after a renaming, only the next sample shows the class under its new name.
    samples = (version, *(release for release in surface().releases if release > version))
    accepted = next(filter(None, (surface().keywords(name, sample) for sample in samples)), ())
    return items.keys() <= set(accepted)
