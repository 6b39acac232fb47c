"""Migrations of keywords that were not simply renamed. Each returns its fix's title."""

from collections.abc import Callable

import libcst as cst

from pallint.catalog.history import history
from pallint.checks.helpers.comments import listed
from pallint.checks.helpers.upgrade.compiler_params import (
    BACKEND_KEYS,
    params_class,
    rewrite_options,
)
from pallint.checks.helpers.upgrade.editing import Draft, NoFixError, constant, is_none, subscript
from pallint.names.api_uses import ApiCall, pallas_name

KeywordRewrite = Callable[[Draft, ApiCall, cst.Arg], str]

_TRITON_OPTIONS = ("num_warps", "num_stages")
_BECOME_PARAMS = (
    "compiler_params",
    "mosaic_params",
    "triton_params",
    "num_stages",
    "num_warps",
    "backend",
)


def triton_options(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    """Moves both options at once, so that their two findings share one fix."""
    _require_turn(draft, call, "num_stages")
    moved = [a for a in call.arguments if a.keyword and a.keyword.value in _TRITON_OPTIONS]
    first, *others = moved
    places = [draft.argument(one, one.value) for one in moved]
    texts = [(f"{draft.text(one.keyword or one)}={draft.text(one.value)}") for one in moved]
    options = listed([*zip(texts, places, strict=True)], call.site.at(first).indent)
    params = f"compiler_params={params_class(draft, 'triton')}({options})"
    draft.replace_arguments(first, first, params)
    for comment in places[0].comments if "#" in options else ():
        draft.replace_span(comment, "")
    for other in others:
        passed = call.arguments[call.arguments.index(first) + 1 : call.arguments.index(other)]
        draft.reorder(other.value, (one.value for one in passed))
        draft.drop(call, other)
    return "Move into `compiler_params`"


def backend_options(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    assert argument.keyword is not None
    _require_turn(draft, call, argument.keyword.value)
    draft.replace(argument.keyword, "compiler_params")
    backend = BACKEND_KEYS[argument.keyword.value.removesuffix("_params")]
    return rewrite_options(draft, argument.value, argument.value, backend)


def backend(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    params = call.keyword("compiler_params")
    if params or is_none(argument.value):
        draft.drop(call, argument)
        if params and not is_none(argument.value):  # None would leave the choice to the default
            draft.written.append(call.site.at(params.value))
            draft.is_guess |= draft.may_be_none(params.value)
        return "Remove `backend`"
    _require_turn(draft, call, "backend")
    chosen = BACKEND_KEYS.get(str(constant(argument.value)))
    is_gone = history().practices["mosaic-gpu-pallas-call"].status(draft.version) == "removed"
    if chosen is None or (chosen == "mosaic-gpu" and is_gone):
        raise NoFixError
    draft.replace_arguments(argument, argument, f"compiler_params={params_class(draft, chosen)}()")
    return "Choose the backend with `compiler_params`"


def indexing_mode(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    mode = argument.value
    name = pallas_name(call.site.at(mode.func if type(mode) is cst.Call else mode))
    draft.drop(call, argument)
    if name in ("pl.Blocked", "pl.blocked"):
        return "Remove `indexing_mode`"
    shape = call.keyword("block_shape") or call.positional(0)
    if name not in ("pl.Unblocked", "pl.unblocked") or shape is None:
        raise NoFixError
    sizes = _items(shape.value)
    padding = mode.args[0].value if type(mode) is cst.Call and mode.args else None
    pads = [None] * len(sizes) if padding is None or is_none(padding) else _items(padding)
    if len(pads) != len(sizes):
        raise NoFixError
    element = draft.name("pl.Element")
    for size, pad in zip(sizes, pads, strict=True):
        if not is_none(size):
            draft.is_guess |= draft.may_be_none(size)
            rest = f", {draft.text(pad)}" if pad else ""
            draft.replace(size, f"{element}({call.site.at(size).text}{rest})")
        elif pad and "".join(draft.text(pad).split()) != "(0,0)":
            raise NoFixError
    return f"Use `{element}` sizes"


def delay_release(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    draft.drop(call, argument)
    if draft.text(argument.value) == "0":
        return "Remove `delay_release`"
    specs = call.keyword("in_specs")
    if specs is None:
        raise NoFixError
    draft.reorder(argument.value, [specs.value])
    for spec in _items(specs.value):
        if type(spec) is not cst.Call or not spec.args:
            raise NoFixError
        if pallas_name(call.site.at(spec.func)) not in ("pl.BlockSpec", "plgpu.BlockSpec"):
            raise NoFixError
        draft.replace(spec.func, draft.name("plgpu.BlockSpec"))
        option = f", delay_release={draft.text(argument.value)}"
        draft.edits.append(call.site.at(spec.args[-1].value).append(option))
    return "Move `delay_release` to the input specs"


def partitioned_axis(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    if is_none(argument.value):
        draft.drop(call, argument)
        return "Remove `partitioned_axis`"
    if call.keyword("leader_tracked"):
        raise NoFixError
    partition = f"{draft.name('plgpu.CopyPartition')}.PARTITIONED({draft.text(argument.value)})"
    draft.replace_arguments(argument, argument, f"leader_tracked={partition}")
    draft.written.append(call.site.at(argument.value))  # None meant no partition
    draft.is_guess |= draft.may_be_none(argument.value)
    return "Use `leader_tracked`"


def indexed_view(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    ref = call.keyword("src") or call.positional(0)
    if ref is None:
        raise NoFixError
    index = subscript(draft, argument.value)
    if index != "...":
        draft.replace_span(
            call.site.at(ref.value).outer_span, f"{draft.atom(ref.value)}.at[{index}]"
        )
    draft.drop(call, argument)
    return "Index the ref with `.at`"


def device_id_type(draft: Draft, call: ApiCall, argument: cst.Arg) -> str:
    if not (pallas_name(call.site.at(argument.value)) or "").endswith(".DeviceIdType.MESH"):
        raise NoFixError
    draft.drop(call, argument)
    return "Remove `device_id_type`, whose default is the same"


def _require_turn(draft: Draft, call: ApiCall, keyword: str) -> None:
    """Lets only one fix add `compiler_params=` to a call."""
    if any(map(call.keyword, _BECOME_PARAMS[: _BECOME_PARAMS.index(keyword)])):
        raise NoFixError
    draft.is_guess |= any(other.star == "**" for other in call.arguments)  # it may hold one too


def _items(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    if not isinstance(node, cst.Tuple | cst.List):
        raise NoFixError
    if any(type(element) is cst.StarredElement for element in node.elements):
        raise NoFixError
    return [element.value for element in node.elements]
