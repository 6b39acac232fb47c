"""Explains a failed `inline_mgpu`: what its body returned, against what it declared.

JAX words this in eight ways, some with "expected" and "got" swapped, and finds a wrong dtype only
in a later pass. So the two are compared here, as the body returns.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from ..compat import fragments
from ..process.state import STATE, Call, Mismatch
from ..protocol import Failure
from .origins import origin


def explain(failure: Failure, call: Call) -> Failure:
    """The failure in plain words if a body returned the wrong thing, else as it was."""
    if call.mismatch is None:
        return failure
    text, declared, correction = call.mismatch
    return replace(
        failure,
        rule="inline-mgpu-return-mismatch",
        text=text,
        trail=(declared,) if declared else failure.trail,
        related=tuple(("it is called here", at) for at in failure.trail[:1]),
        correction=correction if declared else None,
    )


def watched(inline_mgpu: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(inline_mgpu)
    def declare(**options: Any) -> Callable[..., Any]:
        decorate = inline_mgpu(**options)
        declared = jax.tree.leaves(options.get("return_type"))
        return lambda body: decorate(_comparing(body, declared))

    return declare


def _comparing(body: Callable[..., Any], declared: list[object]) -> Callable[..., Any]:
    def compared(*args: Any) -> Any:
        result = body(*args)
        if (call := STATE.thread.call) is not None and call.mismatch is None:
            returned = jax.tree.leaves(result, fragments.is_fragmented_array)
            call.mismatch = _mismatch(declared, returned)
        return result

    return compared


def _mismatch(declared: list[object], returned: list[object]) -> Mismatch | None:
    if len(declared) != len(returned):
        count = f"{len(returned)} value{'s' * (len(returned) != 1)}"
        text = f"the body returns {count}, but `return_type` declares {len(declared)}"
        return Mismatch(text, origin(declared[0]) if declared else None)
    for wanted, value in zip(declared, returned, strict=True):
        if difference := fragments.difference(wanted, value):
            argument, actual, stated, source = difference
            text = f"the body returns {argument} {actual}, but `return_type` declares {stated}"
            return Mismatch(text, origin(wanted), (argument, source) if source else None)
    return None
