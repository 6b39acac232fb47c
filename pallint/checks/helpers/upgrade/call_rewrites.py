"""Migrations of calls whose replacement takes other arguments. Each returns its fix's title."""

import re
from collections.abc import Callable

import libcst as cst

from pallint.catalog.history import Change
from pallint.checks.helpers.upgrade.editing import (
    Draft,
    NoFixError,
    bind,
    constant,
    is_none,
    subscript,
)
from pallint.checks.helpers.upgrade.effects import commute
from pallint.names.api_uses import ApiCall, assigned_value, resolve
from pallint.source.site import Site
from pallint.target import Backend

CallRewrite = Callable[[Draft, ApiCall, Change, Backend | None], str]
Arguments = dict[str, cst.Arg]

_REF = "x_ref_or_view"
_LOAD_OPTIONS = ("mask", "other", "cache_modifier", "eviction_policy", "volatile")
_STORE_OPTIONS = ("mask", "eviction_policy")
_INTEGER_TYPE = re.compile(r"u?int(?:4|8|16|32)")
_FLOAT_TYPE = re.compile(r"b?float(?:8_\w+|16|32)")


def load(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, (_REF, "idx"), _LOAD_OPTIONS)
    if _options(given):
        return _backend_access(draft, call, given, "load", backend)
    draft.replace(call.site.node, _indexed(draft, given))
    return "Index the ref"


def store(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, (_REF, "idx", "val"), _STORE_OPTIONS)
    if _options(given):
        return _backend_access(draft, call, given, "store", backend)
    value = given["val"].value
    # An assignment evaluates its value before its target.
    target = (call.site.at(given[name].value) for name in (_REF, "idx"))
    if (statement := _statement(call)) and all(commute(t, call.site.at(value)) for t in target):
        draft.replace(statement, f"{_indexed(draft, given)} = {draft.standalone(value)}")
    else:
        draft.replace(call.site.node, f"{_view(draft, given)}.set({draft.text(value)})")
    return "Assign to the ref"


def swap(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, (_REF, "idx", "val"), _STORE_OPTIONS)
    if _statement(call):
        return store(draft, call, change, backend)
    if _options(given):
        raise NoFixError
    view = f"{draft.atom(given[_REF].value)}.at[{subscript(draft, given['idx'].value)}]"
    draft.replace(call.site.node, f"{view}.swap({draft.text(given['val'].value)})")
    return "Call the ref's `swap`"


def atomic(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    """For Mosaic GPU, whose atomics take a view and return nothing."""
    given = bind(draft, call, (_REF, "idx", "val"))
    if backend != "mosaic-gpu" or not _statement(call):
        raise NoFixError
    function = draft.name(change.old.replace("pl.", "plgpu."))
    value = draft.text(given["val"].value)
    draft.replace(call.site.node, f"{function}({_view(draft, given)}, {value})")
    draft.is_guess = True
    return f"Use `{function}`"


def dot(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, ("a", "b"), ("trans_a", "trans_b", "allow_tf32", "precision"))
    flags = {name: constant(given[name].value) for name in given.keys() - {"a", "b", "precision"}}
    parts = [draft.text(given[name].value) for name in "ab"]
    function = "jax.numpy.dot"
    if flags.get("trans_a") or flags.get("trans_b"):
        left, right = 0 if flags.get("trans_a") else 1, 1 if flags.get("trans_b") else 0
        function = "jax.lax.dot_general"
        parts.append(f"((({left},), ({right},)), ((), ()))")
    if "precision" in given:
        parts.append(f"precision={draft.text(given['precision'].value)}")
    elif flags.get("allow_tf32") is not None:
        level = "HIGH" if flags["allow_tf32"] else "HIGHEST"
        parts.append(f"precision={draft.name(f'jax.lax.Precision.{level}')}")
    accumulator = _accumulator(call, [given[name].value for name in "ab"])
    draft.is_guess |= accumulator is None
    accumulator = accumulator or "float32"
    parts.append(f"preferred_element_type={draft.name(f'jax.numpy.{accumulator}')}")
    draft.replace(call.site.node, f"{(name := draft.name(function))}({', '.join(parts)})")
    return f"Use `{name}`, accumulating in {accumulator}"


def _accumulator(call: ApiCall, operands: list[cst.BaseExpression]) -> str | None:
    """What `pl.dot` returned, if casts show it. Another caller may pass integers or floats."""
    dtypes = [_cast_type(call.site.at(operand)) for operand in operands]
    if all(map(_INTEGER_TYPE.fullmatch, dtypes)):
        return "int32"
    may_be_wide = "float64" in dtypes or "x64" in call.site.source.text
    return "float32" if any(map(_FLOAT_TYPE.fullmatch, dtypes)) and not may_be_wide else None


def _cast_type(operand: Site) -> str:
    """`int8` for `x.astype(jnp.int8)`, also through variables."""
    value = assigned_value(operand)
    cast = value.node
    if type(cast) is not cst.Call or type(cast.func) is not cst.Attribute or not cast.args:
        return ""
    dtype = resolve(value.at(cast.args[0].value)) or ""
    return dtype.rpartition(".")[2] if cast.func.attr.value == "astype" else ""


def repeat(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, ("x", "repeats", "axis"))
    array, count, axis = (given[name].value for name in ("x", "repeats", "axis"))
    if draft.text(axis) == "-1":
        name, arguments = "jax.numpy.tile", f"{draft.text(array)}, {draft.text(count)}"
    else:  # `tile` would need the array's rank
        name = "jax.numpy.concatenate"
        arguments = f"[{draft.text(array)}] * {draft.atom(count)}, axis={draft.text(axis)}"
    function = draft.name(name)
    draft.replace(call.site.node, f"{function}({arguments})")
    return f"Use `{function}`"


def debug_checks(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    bind(draft, call, ())
    flag = f"{draft.name('pl.enable_debug_checks')}.value"
    draft.replace(call.site.node, flag)
    return f"Read `{flag}`"


def named_scope(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, ("message",), ("level",))
    draft.is_guess |= "level" in given  # a scope has none
    function = draft.name("jax.named_scope")
    draft.replace(call.site.node, f"{function}({draft.text(given['message'].value)})")
    return f"Use `{function}`"


def tensorcore_mesh(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, ("axis_name",), ("devices", "num_cores"))
    given = {name: argument for name, argument in given.items() if not is_none(argument.value)}
    mesh = draft.name("pltpu.TensorCoreMesh")
    parts = [f"{name}={draft.text(given[name].value)}" for name in given if name != "devices"]
    if "devices" in given:
        if "num_cores" in given:
            raise NoFixError
        parts.append(f"num_cores={draft.atom(given['devices'].value)}[0].num_cores")
    # None used to stand for the default.
    draft.written += [call.site.at(given[name].value) for name in given.keys() & {"num_cores"}]
    draft.is_guess |= "devices" in given and draft.may_be_none(given["devices"].value)
    draft.replace(call.site.node, f"{mesh}({', '.join(parts)})")
    return f"Use `{mesh}`"


def transpose(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    given = bind(draft, call, ("ref", "permutation"))
    ref, permutation = draft.atom(given["ref"].value), draft.text(given["permutation"].value)
    draft.replace(call.site.node, f"{ref}.transpose({permutation})")
    return "Call the ref's `transpose`"


def memory_ref(draft: Draft, call: ApiCall, change: Change, backend: Backend | None) -> str:
    """For a memory space that can no longer be called."""
    given = bind(draft, call, ("shape", "dtype"))
    shape, dtype = (draft.text(given[name].value) for name in ("shape", "dtype"))
    function, array = draft.name("pl.MemoryRef"), draft.name("jax.core.ShapedArray")
    space = draft.name(change.new or "")
    draft.replace(call.site.node, f"{function}({array}({shape}, {dtype}), {space})")
    return f"Use `{function}`"


def _options(given: Arguments) -> set[str]:
    return {name for name in _LOAD_OPTIONS if name in given and not is_none(given[name].value)}


def _statement(call: ApiCall) -> cst.Expr | None:
    parent = call.site.chunk.parent(call.site.node)
    return parent if isinstance(parent, cst.Expr) else None


def _indexed(draft: Draft, given: Arguments) -> str:
    return f"{draft.atom(given[_REF].value)}[{subscript(draft, given['idx'].value)}]"


def _view(draft: Draft, given: Arguments) -> str:
    ref, index = draft.atom(given[_REF].value), subscript(draft, given["idx"].value)
    return ref if index == "..." else f"{ref}.at[{index}]"


def _backend_access(
    draft: Draft, call: ApiCall, given: Arguments, verb: str, backend: Backend | None
) -> str:
    """Both backends hand these arguments on to what `pl.load` and `pl.store` were."""
    assert isinstance(call.site.node, cst.Call)
    if {given[_REF], given["idx"]} != set(call.arguments[:2]):
        raise NoFixError
    is_tpu = backend == "tpu" and given.keys() & _LOAD_OPTIONS == {"mask"}
    function = draft.name(f"pltpu.{verb}" if is_tpu else f"pltriton.{verb}")
    draft.is_guess |= not is_tpu and backend not in ("triton", None)
    draft.replace(call.site.node.func, function)
    draft.replace_arguments(call.arguments[0], call.arguments[1], _view(draft, given))
    return f"Use `{function}`"
